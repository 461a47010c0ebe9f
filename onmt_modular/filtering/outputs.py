"""The four files that a filter writes, and the check that they replace nothing of the user's."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from onmt_modular.errors import ModularError
from onmt_modular.filtering.scores_tsv import TSV_HEADER
from onmt_modular.storage import atomic_writes

_NAMES = ("kept.src", "kept.tgt", "scores.tsv", "report.html")
# Text near the start of a file that shows it to be a filter's.
_SIGNATURES = {"scores.tsv": TSV_HEADER.rstrip(), "report.html": b"--kept: #"}
_SIGNATURE_BYTES = 1000


class OutputFiles(NamedTuple):
    """A filter's files, open for writing."""

    source: IO[bytes]
    target: IO[bytes]
    scores: IO[bytes]
    report: IO[bytes]


def output_paths(folder: Path) -> list[Path]:
    return [folder / name for name in _NAMES]


@contextmanager
def open_outputs(folder: Path) -> Iterator[OutputFiles]:
    """Yield the files to write. They replace the old ones only if the block succeeds."""
    with atomic_writes(output_paths(folder)) as drafts, ExitStack() as stack:
        yield OutputFiles._make(stack.enter_context(open(draft, "wb")) for draft in drafts)


def refuse_foreign_files(folder: Path) -> None:
    """Refuse to replace files that have the names of a filter's, but that no filter wrote."""
    present = [name for name in _NAMES if (folder / name).is_file()]
    signed = [name for name in present if name in _SIGNATURES and _is_signed(folder / name)]
    for name in present:
        # The kept lines have no signature, so the files beside them vouch for them.
        is_own = name in signed if name in _SIGNATURES else bool(signed)
        if not is_own and (folder / name).stat().st_size:
            raise ModularError(
                f"{folder / name} was not written by a filter, and this one would replace it. "
                "Move it, or name another folder."
            )


def _is_signed(path: Path) -> bool:
    with open(path, "rb") as file:
        return _SIGNATURES[path.name] in file.read(_SIGNATURE_BYTES)
