"""Download models from the Hugging Face hub, repair its cache, and explain its errors."""

import hashlib
import logging
import os
from collections.abc import Iterator
from pathlib import Path

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.storage import file_sha256

_LOG_IN = "log in with `hf auth login` or set HF_TOKEN"
_SHA1_LENGTH, _SHA256_LENGTH = 40, 64


class HubError(ModularError):
    """A download from the hub failed. `advice` is the part of the message that says why."""

    def __init__(self, what: str, advice: str = "") -> None:
        super().__init__(f"{what} {advice}".strip())
        self.advice = advice


class MissingModelError(HubError):
    """The hub has no repository of that name, or hides it."""


def explain_hub_error(error: BaseException, repository: str, file: str = "file of a model") -> str:
    """Return sentences that say why the hub's client failed, and what to do."""
    from huggingface_hub import constants, errors

    causes = list(_causes(error))

    def is_caused_by(kind: type[BaseException]) -> bool:
        return any(isinstance(cause, kind) for cause in causes)

    statuses = {getattr(getattr(cause, "response", None), "status_code", 0) for cause in causes}
    if is_caused_by(errors.OfflineModeIsEnabled):
        return "HF_HUB_OFFLINE is set, and the cache has no whole copy. Unset it to download one."
    if is_caused_by(errors.GatedRepoError):
        return f"It is gated. Ask for access at {constants.ENDPOINT}/{repository}, then {_LOG_IN}."
    if is_caused_by(errors.RevisionNotFoundError):
        return "The repository has no such revision. Name one of its branches, tags or commits."
    if is_caused_by(errors.RepositoryNotFoundError):
        # The hub gives the same answer for a missing repository and a private one.
        return (
            "The hub has no repository of that name, or it is private. Check the spelling; "
            f"for a private one, {_LOG_IN}."
        )
    if 401 in statuses:
        return f"The hub refused your token, which may have expired. To renew it, {_LOG_IN}."
    if 403 in statuses:
        return (
            "Access is forbidden (403). Check that your token may read it, and that no proxy or "
            "mirror blocks it."
        )
    if 404 in statuses:
        return f"It has no {file}. See {constants.ENDPOINT}/{repository}."
    reason = str(causes[-1]).strip().partition("\n")[0].rstrip(".")
    return f"Downloading from {constants.ENDPOINT} failed ({reason}). Check that, and try again."


def download_snapshot(name: str, revision: str | None, patterns: list[str]) -> Path:
    """Download a model's files that match the patterns, and return their folder."""
    from huggingface_hub import errors, snapshot_download

    logging.getLogger(snapshot_download.__module__).addFilter(_is_not_about_patterns)
    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub client's errors have no common base across its versions
        shown = f"{name} at revision {revision}" if revision else name
        advice = explain_hub_error(error, name) + _suggest_cached_name(name)
        kinds = set(map(type, _causes(error)))  # not by subclass, since a gated one does exist
        kind = MissingModelError if errors.RepositoryNotFoundError in kinds else HubError
        raise kind(f"The model {shown} is not a folder here.", advice) from None


def _is_not_about_patterns(record: logging.LogRecord) -> bool:
    """Drop the client's warning that a model lacks one format of weights, since we try the next."""
    return not record.getMessage().startswith("No files matched")


def cached_snapshots(name: str) -> list[Path]:
    """List the folders of a model's cached revisions, the latest download first."""
    snapshots = _cache().glob(f"models--{name.replace('/', '--')}/snapshots/*")
    return sorted(snapshots, key=os.path.getmtime, reverse=True)


def repair_snapshot(name: str, snapshot: Path) -> bool:
    """Download a cached model's damaged files again. Return whether there were any."""
    from huggingface_hub import hf_hub_download

    damaged = list(filter(_is_damaged, sorted(snapshot.iterdir())))
    for file in damaged:
        try:
            hf_hub_download(name, file.name, revision=snapshot.name, force_download=True)
        except Exception as error:
            raise HubError(
                f"The cached file {file} is damaged and must be downloaded again.",
                explain_hub_error(error, name),
            ) from None
    return bool(damaged)


def _is_damaged(file: Path) -> bool:
    """Return whether a cached file fails its checksum.

    The file links to a blob whose name is its SHA-256, or its Git hash if it is small. A cache
    without links, as on Windows by default, keeps no checksum, so damage cannot be seen there.
    """
    if not (file.is_symlink() and file.is_file()):
        return False
    expected = file.readlink().name
    if len(expected) == _SHA256_LENGTH:
        return file_sha256(file) != expected
    if len(expected) != _SHA1_LENGTH:  # a mirror may name its files otherwise
        return False
    content = file.read_bytes()
    git_blob = b"blob %d\0%b" % (len(content), content)
    return hashlib.sha1(git_blob, usedforsecurity=False).hexdigest() != expected


def _cache() -> Path:
    from huggingface_hub import constants

    return Path(constants.HF_HUB_CACHE)


def _suggest_cached_name(name: str) -> str:
    """Return a "Did you mean" for a cached model of the same name and another owner."""
    folders = (folder.parent.name for folder in _cache().glob("models--*/snapshots"))
    others = {each.removeprefix("models--").replace("--", "/") for each in folders} - {name}
    # Similar names are not suggested: opus-mt-en-fr is no misspelling of opus-mt-en-de.
    same_model = [each for each in others if Path(each).name.lower() == Path(name).name.lower()]
    return did_you_mean(name, same_model, likeness=0)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__
