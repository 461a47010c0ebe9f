"""Locks between processes, which the system releases when their holder dies."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage.paths import errors_naming

_FOLDER_LOCK = ".onmt_modular.lock"
_SILENT_WAIT_SECONDS = 1


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Create the folder, wait until no other process works in it, and hold it for the block."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise ModularError(f"{folder} is a file. Name a folder to write to.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _FOLDER_LOCK)
    try:
        held = lock.acquire(timeout=_SILENT_WAIT_SECONDS)
    except Timeout:
        print(f"Waiting for another run in {folder} to end.", file=sys.stderr)
        held = lock.acquire()
    with held, errors_naming(folder):
        yield


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Hold a lock if it is free, and yield whether it was.

    On a file system without locks, none is ever free.
    """
    from filelock import FileLock

    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(path, timeout=0, thread_local=False))
            is_held = True
        except (OSError, NotImplementedError):  # Timeout is an OSError
            is_held = False
        yield is_held
