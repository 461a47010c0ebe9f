"""Find the cache, name paths in messages, and refuse outputs that would overwrite inputs."""

import os
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import combinations
from pathlib import Path
from typing import IO, Any

import platformdirs

from onmt_modular.errors import ModularError

StrPath = str | os.PathLike[str]

STANDARD_STREAM = "-"
# On POSIX systems these paths stand for files that the process already has open.
_OPEN_FILE_PREFIXES = ("/dev/std", "/dev/fd/")


def cache_folder() -> Path:
    """Return the folder for downloads and composed models."""
    return Path(os.environ.get("ONMT_MODULAR_CACHE") or platformdirs.user_cache_dir("onmt-modular"))


def without_home(name: str) -> str:
    """Return the path with `~` for the home folder, so that it does not name its user."""
    path = Path(name)
    home = Path(os.path.realpath(os.path.expanduser("~")))
    if home.name and path.is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    return name


@contextmanager
def errors_naming(place: StrPath) -> Iterator[None]:
    """Add a place to an error that names no file, such as that of a full disk."""
    try:
        yield
    except OSError as error:
        if error.errno and not error.filename:
            error.filename = os.fspath(place)
        raise


def is_stream(path: StrPath) -> bool:
    """Return whether the path stands for an open file, which must never be replaced."""
    return path == STANDARD_STREAM or os.fspath(path).startswith(_OPEN_FILE_PREFIXES)


def refuse_overwriting(output: StrPath, inputs: Iterable[StrPath]) -> None:
    """Refuse an output that is one of the inputs, under any name or as a redirected stream."""
    refuse_clashes([output], inputs)


def refuse_clashes(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse outputs that are inputs, or the same file as each other. None is ignored.

    `inputs` is consumed only if an output exists, so it may be a slow generator.
    """
    written = [path for path in outputs if path]
    for first, second in combinations(written, 2):
        if _is_same_output(first, second):
            raise ModularError(f"Two outputs would be written to {second}. Name another file.")
    existing = {file: path for path in written if (file := _identity(path, sys.stdout))}
    if not existing:
        return
    for path in filter(None, inputs):
        if (file := _identity(path, sys.stdin)) and (output := existing.get(file)):
            name = "Standard output" if output == STANDARD_STREAM else f"The output {output}"
            alias = "" if os.fspath(path) == os.fspath(output) else f" ({_input_name(path)})"
            raise ModularError(f"{name} is also an input{alias}. Name another file.")


def _identity(path: StrPath, standard: IO[Any]) -> tuple[int, int] | None:
    """Return a regular file's device and inode, or None. `-` stands for `standard`."""
    try:
        # Writing resolves `missing/../name` as `realpath` does, where `stat` alone would fail.
        place = standard.fileno() if path == STANDARD_STREAM else os.path.realpath(path)
        status = os.stat(place)
    except (OSError, ValueError, AttributeError):  # a standard stream may be closed or None
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_same_output(first: StrPath, second: StrPath) -> bool:
    if is_stream(first) and is_stream(second):  # joining them with `2>&1` loses nothing
        return first == second
    first_file = _identity(first, sys.stdout)
    second_file = _identity(second, sys.stdout)
    if first_file or second_file:
        return first_file == second_file
    # Neither is a regular file yet. A device, such as the null device, may take both outputs.
    place = os.path.realpath(first)
    return place == os.path.realpath(second) and not os.path.exists(place)


def _input_name(path: StrPath) -> str:
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)
