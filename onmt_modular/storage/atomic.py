"""Atomic writes: files and folders that appear only when they are complete."""

import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage.drafts import backup_path, draft_of
from onmt_modular.storage.paths import StrPath, is_stream


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block ends without an error."""
    destination = Path(os.path.realpath(path))
    if destination.is_dir():
        raise ModularError(f"{path} is a folder. Name a file to write.")
    if is_stream(path) or (os.path.exists(path) and not os.path.isfile(path)):
        yield Path(path)  # a stream, a pipe or a device cannot be replaced
        return
    with draft_of(destination, Path.touch, shown=path) as draft:
        if destination.exists():
            shutil.copymode(destination, draft)
        yield draft
        sync(draft)
        draft.replace(destination)


@contextmanager
def atomic_writes(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield drafts of files that belong together, and then replace them in quick succession."""
    with ExitStack() as stack:
        # Replacing a file waits until its blocks are freed, unless the file is still open.
        # Windows cannot replace an open file.
        if os.name == "posix":
            for path in filter(Path.is_file, paths):
                stack.enter_context(open(path, "rb"))
        drafts = [stack.enter_context(atomic_write(path)) for path in paths]
        yield drafts
        for draft in drafts:
            sync(draft)


@contextmanager
def atomic_folder(path: StrPath, check: Callable[[Path], object] | None = None) -> Iterator[Path]:
    """Yield a folder to fill. It replaces `path` only if the block ends without an error.

    `check` may refuse to have an existing `path` replaced. It is asked before the block and again
    after it, since files may have been put there meanwhile.
    """
    destination = Path(os.path.realpath(path))
    with draft_of(destination, Path.mkdir, shown=path) as draft:
        if check and destination.exists():
            check(destination)
        yield draft
        for file in draft.rglob("*"):
            sync(file)
        if destination.exists():
            if check:
                check(destination)
            destination.rename(backup_path(draft))
        draft.rename(destination)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """Yield a hidden folder next to `beside`. If this run is killed, the next one deletes it."""
    with draft_of(beside.absolute(), Path.mkdir, shown=beside) as folder:
        yield folder


def remove_folder(folder: Path) -> None:
    """Delete a folder all at once, so that a kill leaves no part of it under its name."""
    if folder.exists():
        with scratch_folder(folder) as scratch:
            folder.rename(scratch / folder.name)


def sync(path: Path) -> None:
    """Flush a file to the disk with fsync. A folder is skipped."""
    if path.is_file():
        with open(path, "rb+") as file:
            os.fsync(file.fileno())
