"""Files and folders that appear only when they are whole, and the cache's place."""

import hashlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import platformdirs

from onmt_modular.errors import ModularError

StrPath = str | os.PathLike[str]


def cache_folder() -> Path:
    return Path(os.environ.get("ONMT_MODULAR_CACHE") or platformdirs.user_cache_dir("onmt-modular"))


def file_sha256(path: StrPath) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def refuse_overwriting(output: StrPath, inputs: Iterable[StrPath]) -> None:
    for path in inputs:
        if os.path.isfile(output) and os.path.isfile(path) and os.path.samefile(output, path):
            raise ModularError(f"The output {output} is also an input. Name another file.")


def _draft_beside(destination: Path) -> Path:
    destination.parent.mkdir(parents=True, exist_ok=True)
    # The name keeps its ending, because writers choose a format by it.
    return destination.with_name(f".partial-{os.urandom(4).hex()}-{destination.name}")


@contextmanager
def whole_file(path: StrPath) -> Iterator[Path]:
    """Yield a path to write to. It replaces `path` only if the block ends without an error."""
    if os.path.isdir(path):
        raise ModularError(f"{path} is a folder. Name a file to write.")
    is_stream = os.fspath(path).startswith(("/dev/std", "/dev/fd/"))
    if is_stream or (os.path.exists(path) and not os.path.isfile(path)):
        yield Path(path)
        return
    destination = Path(path).resolve()
    draft = _draft_beside(destination)
    try:
        draft.touch()
        if destination.exists():
            shutil.copymode(destination, draft)
        yield draft
        with open(draft, "rb+") as file:
            os.fsync(file.fileno())
        draft.replace(destination)
    except OSError as error:
        if error.filename in (None, str(draft)):
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: StrPath) -> Iterator[Path]:
    """Yield a folder to fill. It replaces `path` only if the block ends without an error."""
    destination = Path(path).resolve()
    draft, previous = _draft_beside(destination), _draft_beside(destination)
    draft.mkdir()
    try:
        yield draft
        if destination.exists():
            destination.rename(previous)
        draft.rename(destination)
        shutil.rmtree(previous, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    """Wait until no other process works in the folder, and clear the drafts of a killed one."""
    from filelock import FileLock, Timeout

    if folder.exists() and not folder.is_dir():
        raise ModularError(f"{folder} is a file. Name a folder to write to.")
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / ".lock")
    try:
        held = lock.acquire(timeout=1)
    except Timeout:
        print(f"Waiting for another run in {folder} to end.", file=sys.stderr)
        held = lock.acquire()
    with held:
        for draft in folder.glob(".partial-????????-*"):
            if draft.is_file():
                draft.unlink()
        yield
