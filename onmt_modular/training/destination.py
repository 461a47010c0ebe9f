"""Guard a `save_model`: one run at a time, resumed if it is the same, and replaced only if told."""

import logging
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from itertools import count
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from onmt_modular.errors import ModularError
from onmt_modular.storage import atomic_write
from onmt_modular.training.corpus import Corpus
from onmt_modular.training.identity import RunIdentity
from onmt_modular.training.processes import on_first_process
from onmt_modular.training.saved_files import SavedFile, checkpoint_path, saved_files
from onmt_modular.training.start import Start
from onmt_modular.weights.stored.checkpoint import Checkpoint

logger = logging.getLogger("onmt")


@contextmanager
def sole_run(save_model: str) -> Iterator[None]:
    """Refuse a second run with this `save_model`. The system frees the lock of a killed one."""
    stem = Path(f"{save_model}.training.lock")
    lock = stem.with_name(f".{stem.name}")

    def remove() -> None:
        with suppress(OSError):  # Windows cannot delete a file that is open
            lock.unlink()

    def acquire(stack: ExitStack) -> None:
        lock.parent.mkdir(parents=True, exist_ok=True)
        if not os.access(lock.parent, os.W_OK):
            raise ModularError(f"`save_model`: {lock.parent} cannot be written.")
        try:
            stack.enter_context(FileLock(lock, timeout=0))
        except Timeout:
            raise ModularError(
                f"Another run is training with `save_model: {save_model}`. "
                "Wait for it to end, or set another `save_model`."
            ) from None
        stack.callback(remove)  # while the lock is still held

    with ExitStack() as stack:
        on_first_process(acquire, stack)
        yield


class Destination:
    """The files of a `save_model`: which to resume from, to keep and to replace.

    Only the first process writes, so only its view of the files counts.
    """

    def __init__(
        self, save_model: str, overwrite: bool, inputs: Iterable[str], continued_step: int
    ) -> None:
        """`inputs` are files that the run needs, and so never replaces.

        `continued_step` is the step of `train_from` if this `save_model` holds its run, else 0.
        """
        self.save_model, self._overwrite = save_model, overwrite
        self.has_history = continued_step > 0  # whether a stored best step is a file here
        self.own_steps: list[int] = []  # of this run's checkpoints, from before it was stopped
        self._inputs = {Path(path).resolve() for path in inputs}
        self._files = [file for file in saved_files(save_model) if file.step > continued_step]
        self._stale: list[Path] = []  # to delete once the first checkpoint is saved
        self._vocabulary_path = Path(f"{save_model}.spm")
        self._vocabulary = b""  # until it is written
        self._state: dict[str, Any] = {}
        self._digest = ""

    def earlier_seed(self) -> int | None:
        """Return the seed of the run that the same command would resume, or find done."""
        newest = _newest_readable(self._files)
        if not (newest and newest.outline) or (self._overwrite and newest.is_last):
            return None
        return int(newest.outline.record["options"]["seed"])

    def earlier_data(self) -> str | None:
        """Return the text of the `data` section of the newest run here."""
        newest = _newest_readable(self._files)
        identity = newest.state.get("identity") if newest else None
        return identity["options"].get("data") if identity else None

    def refuse_other_run(self, identity: RunIdentity) -> None:
        """Refuse early, if no checkpoint here fits what is known of this run so far."""
        files = self._replaceable()
        may_fit = any(file.outline and not identity.differences(file.outline) for file in files)
        if files and not may_fit and not self._overwrite:
            raise self._used_by(files, identity)

    def claim(
        self, identity: RunIdentity, start: Start, corpora: Sequence[Corpus], vocabulary: bytes
    ) -> Checkpoint | None:
        """Return this run's newest sound checkpoint, if any, and settle what it will replace.

        `vocabulary` is the SentencePiece model that the run has learnt, or empty.
        """
        self._inputs.add(Path(start.module.backbone.name).resolve())
        self._refuse_unwritable(start)
        own = self._own_files(identity, start, corpora)
        latest, checkpoint = _newest_sound(own)
        self._vocabulary, self._digest = vocabulary, identity.digest
        if latest and latest.is_last:
            if not self._vocabulary_path.exists():  # it was killed just before writing that
                self._write_vocabulary()
            return checkpoint
        self._make_room(own, latest, identity)
        started = latest.started if latest else time.time()
        self._state = {"identity": asdict(identity), "started": started}
        return checkpoint

    def save(self, checkpoint: Checkpoint, is_last: bool) -> Path:
        """Write a checkpoint. A replaced run is deleted only once the first one is on disk."""
        path = checkpoint_path(self.save_model, checkpoint.record["step"])
        state = {
            **(checkpoint.state or {}),
            **self._state,
            "save_model": os.path.abspath(self.save_model),
            "unfinished": None if is_last else self._digest,
        }
        _remove_link(path)
        replace(checkpoint, state=state).save(path)
        self._write_vocabulary()
        for stale in self._stale:
            if stale != path:
                stale.unlink(missing_ok=True)
        self._stale = []
        return path

    def _own_files(
        self, identity: RunIdentity, start: Start, corpora: Sequence[Corpus]
    ) -> list[SavedFile]:
        """Return the checkpoints of this run's newest attempt, unless it is to train again."""
        own = [file for file in self._replaceable() if _is_of_run(file, identity, start, corpora)]
        newest = _newest(own)
        if newest is None or (self._overwrite and newest.is_last and _load(newest)):
            return []
        return [file for file in own if file.started == newest.started]

    def _make_room(
        self, own: list[SavedFile], latest: SavedFile | None, identity: RunIdentity
    ) -> None:
        """Deal with the files after `latest`, from which the run goes on, or refuse to."""
        reached = latest.step if latest else 0
        later = [file for file in self._replaceable() if file.step > reached]
        damaged = [file for file in later if latest and (file.is_damaged or file in own)]
        self.own_steps = [file.step for file in own if file.step <= reached]
        if self._overwrite:
            kept = {*self.own_steps, *(file.step for file in damaged)}
            self._stale = [file.path for file in self._replaceable() if file.step not in kept]
        elif in_the_way := [file for file in later if file not in damaged]:
            marked = [replace(file, is_damaged=True) for file in in_the_way if file in own]
            raise self._used_by(marked or in_the_way, identity)
        elif self._replaces_vocabulary():
            raise self._refusal(f"{self._vocabulary_path} holds another vocabulary")
        for file in damaged:
            _set_aside(file.path)

    def _replaceable(self) -> list[SavedFile]:
        return [file for file in self._files if file.path.resolve() not in self._inputs]

    def _refuse_unwritable(self, start: Start) -> None:
        for file in self._files:
            is_input = file.path.resolve() in self._inputs
            if is_input and start.step < file.step <= start.options.train_steps:
                raise ModularError(
                    f"This run would replace {file.path}, which it needs. Set another `save_model`."
                )
            if file.path.is_dir():
                raise ModularError(f"{file.path} is a folder. Set another `save_model`.")

    def _replaces_vocabulary(self) -> bool:
        path = self._vocabulary_path
        return bool(self._vocabulary) and path.exists() and path.read_bytes() != self._vocabulary

    def _write_vocabulary(self) -> None:
        if self._vocabulary:
            _remove_link(self._vocabulary_path)
            with atomic_write(self._vocabulary_path) as draft:
                draft.write_bytes(self._vocabulary)
            self._vocabulary = b""

    def _used_by(self, files: Sequence[SavedFile], identity: RunIdentity) -> ModularError:
        """Return the error that says what the files in the way are."""
        file = _newest_readable(files) or files[-1]
        if file.is_damaged:
            return self._refusal(f"{file.path} is damaged")
        if file.outline is None:
            return self._refusal(f"{file.path} is not a checkpoint that this run wrote")
        kind = "finished" if file.is_last else "stopped"
        differences = ", ".join(identity.differences(file.outline))
        what = f"differs in {differences}" if differences else "had other options, text or weights"
        return self._refusal(f"{file.path} is of a {kind} run that {what}")

    def _refusal(self, reason: str) -> ModularError:
        return ModularError(
            f"`save_model: {self.save_model}` is taken: {reason}. Set another `save_model`, go on "
            "from a run's last checkpoint with `train_from`, or replace it with `overwrite: true`."
        )


def _is_of_run(
    file: SavedFile, identity: RunIdentity, start: Start, corpora: Sequence[Corpus]
) -> bool:
    if file.digest or file.outline is None:
        return file.digest == identity.digest
    return identity.fits_record(file.outline, start, corpora)


def _newest(files: Sequence[SavedFile]) -> SavedFile | None:
    return max(files, key=lambda file: (file.started, file.step), default=None)


def _newest_readable(files: Sequence[SavedFile]) -> SavedFile | None:
    return _newest([file for file in files if file.outline])


def _newest_sound(files: Sequence[SavedFile]) -> tuple[SavedFile | None, Checkpoint | None]:
    """Return the last of the files that loads, with its content."""
    for file in reversed(files):
        if checkpoint := _load(file):
            return file, checkpoint
    return None, None


def _load(file: SavedFile) -> Checkpoint | None:
    """Return the file's checkpoint, or None if it is damaged."""
    try:
        return Checkpoint.load(file.path)
    except ModularError:
        return None


def _set_aside(path: Path) -> None:
    """Rename a damaged checkpoint, so that its name is free and nothing is lost."""
    names = (path.with_name(f"{path.name}.damaged-{number}") for number in count(1))
    moved = path.rename(next(name for name in names if not name.exists()))
    logger.warning(f"{path} is damaged, and was renamed to {moved.name}.")


def _remove_link(path: Path) -> None:
    """Delete a symbolic link, since writing through it would replace a file elsewhere."""
    if path.is_symlink():
        path.unlink()
