"""Files and folders that appear only when they are whole."""

import glob
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage.paths import StrPath, is_stream

_WRITER_LOCK = ".onmt_modular.lock"


@contextmanager
def atomic_write(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block ends without an error."""
    destination = Path(os.path.realpath(path))
    if destination.is_dir():
        raise ModularError(f"{path} is a folder. Name a file to write.")
    if is_stream(path) or (os.path.exists(path) and not os.path.isfile(path)):
        yield Path(path)
        return
    with _draft(destination, Path.touch, shown=path) as draft:
        if destination.exists():
            shutil.copymode(destination, draft)
        yield draft
        sync(draft)
        draft.replace(destination)


@contextmanager
def atomic_writes(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """For files that belong together: all slow work is done before the first is replaced."""
    with ExitStack() as stack:
        # Replacing a file that is not open would wait until its blocks are freed.
        for path in filter(Path.is_file, paths if os.name == "posix" else ()):
            stack.enter_context(open(path, "rb"))
        drafts = [stack.enter_context(atomic_write(path)) for path in paths]
        yield drafts
        for draft in drafts:
            sync(draft)


@contextmanager
def atomic_folder(path: StrPath, check: Callable[[Path], object] = id) -> Iterator[Path]:
    """Yield a folder to fill. It replaces `path` only if the block ends without an error.

    `check` may refuse to have an existing `path` replaced. It is asked before the block and again
    after it, since files may have been put there meanwhile.
    """
    destination = Path(os.path.realpath(path))
    with _draft(destination, Path.mkdir, shown=path) as draft:
        if destination.exists():
            check(destination)
        yield draft
        for file in draft.rglob("*"):
            sync(file)
        if destination.exists():
            check(destination)
            destination.rename(_previous(draft))
        draft.rename(destination)


@contextmanager
def scratch_folder(beside: Path) -> Iterator[Path]:
    """Yield a hidden folder next to `beside`. If this run is killed, the next one deletes it."""
    with _draft(beside.absolute(), Path.mkdir, shown=beside) as folder:
        yield folder


def remove_folder(folder: Path) -> None:
    """Delete a folder all at once, so that a kill leaves no part of it under its name."""
    if folder.exists():
        with scratch_folder(folder) as scratch:
            folder.rename(scratch / folder.name)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Wait until no other process works in the folder."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise ModularError(f"{folder} is a file. Name a folder to write to.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _WRITER_LOCK)
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        print(f"Waiting for another run in {folder} to end.", file=sys.stderr)
        held = lock.acquire()
    with held, errors_naming(folder):
        yield


@contextmanager
def errors_naming(place: StrPath) -> Iterator[None]:
    """Add a place to an error that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = os.fspath(place)
        raise


def sync(path: Path) -> None:
    """Write a file through to the disk."""
    if path.is_file():
        with open(path, "rb+") as file:
            os.fsync(file.fileno())


@contextmanager
def _draft(destination: Path, create: Callable[[Path], None], shown: StrPath) -> Iterator[Path]:
    """Yield a draft of `destination`, in a hidden folder that is locked while it is in use."""
    destination.parent.mkdir(parents=True, exist_ok=True)
    _clear_abandoned(destination)
    holder = destination.with_name(f".partial-{os.urandom(4).hex()}-{destination.name}")
    draft = holder / destination.name
    try:
        holder.mkdir()
        with _locked(draft), errors_naming(holder):
            create(draft)
            yield draft
    except OSError as error:
        if str(error.filename).startswith(str(holder)):
            error.filename = os.fspath(shown)
        raise
    finally:
        _discard(draft, destination)


def _clear_abandoned(destination: Path) -> None:
    """Delete the hidden folders that killed runs left, and none that merely has such a name."""
    pattern = f".partial-{'[0-9a-f]' * 8}-{glob.escape(destination.name)}"
    for holder in destination.parent.glob(pattern):
        draft = holder / destination.name
        with suppress(OSError):  # it is another user's, or its own run has just removed it
            if holder.is_symlink() or set(holder.iterdir()) - {
                draft,
                _previous(draft),
                _lock(draft),
            }:
                continue
            with _locked(draft) as is_abandoned:
                pass
            if is_abandoned:
                _discard(draft, destination)


def _discard(draft: Path, destination: Path) -> None:
    """Delete a draft's folder. An earlier result that was moved aside in vain is put back."""
    if os.path.exists(_previous(draft)) and not os.path.lexists(destination):
        _previous(draft).rename(destination)
    shutil.rmtree(draft.parent, ignore_errors=True)


def _previous(draft: Path) -> Path:
    return draft.with_name(f".previous-{draft.name}")


def _lock(draft: Path) -> Path:
    """A file of its own, because on Windows shares a locked file cannot be written."""
    return draft.with_name(f"{draft.name}.lock")


@contextmanager
def _locked(draft: Path) -> Iterator[bool]:
    """Yield whether the draft's lock was free. Where the file system has none, it never is."""
    from filelock import FileLock

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(_lock(draft), timeout=0, thread_local=False))
            is_held = True
        except (OSError, NotImplementedError):  # Timeout is an OSError
            is_held = False
        yield is_held
