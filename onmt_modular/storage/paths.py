"""The cache's place, and checks that an output is no input and no other output."""

import os
import stat
import sys
from collections.abc import Iterable
from itertools import combinations
from pathlib import Path
from typing import IO, Any

import platformdirs

from onmt_modular.errors import ModularError

StrPath = str | os.PathLike[str]

STANDARD_STREAM = "-"


def cache_folder() -> Path:
    return Path(os.environ.get("ONMT_MODULAR_CACHE") or platformdirs.user_cache_dir("onmt-modular"))


def without_home(name: str) -> str:
    """Write a path below the home folder with `~`, so that it does not name its user."""
    path, home = Path(name), Path(os.path.realpath(os.path.expanduser("~")))
    if home.name and path.is_relative_to(home):
        return f"~/{path.relative_to(home).as_posix()}"
    return name


def is_stream(path: StrPath) -> bool:
    """Whether the path stands for a file that is already open, and so is never replaced."""
    return path == STANDARD_STREAM or os.fspath(path).startswith(("/dev/std", "/dev/fd/"))


def refuse_overwriting(output: StrPath, inputs: Iterable[StrPath]) -> None:
    """Refuse an output that is one of the inputs, under any name or as a redirected stream."""
    refuse_clashes([output], inputs)


def refuse_clashes(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse outputs that are inputs, or the same file as each other. None is ignored.

    `inputs` is consumed only if an output exists, so it may be a slow generator.
    """
    written = [(path, _identity(path, sys.stdout)) for path in outputs if path]
    for (first, first_file), (second, second_file) in combinations(written, 2):
        if is_stream(first) and is_stream(second):  # `2>&1` loses nothing
            is_same = first == second
        elif first_file or second_file:
            is_same = first_file == second_file
        else:
            is_same = _is_same_new_file(first, second)
        if is_same:
            raise ModularError(f"Two outputs would be written to {second}. Name another file.")
    existing = {file: path for path, file in written if file}
    if not existing:
        return
    for path in filter(None, inputs):
        if (file := _identity(path, sys.stdin)) and (output := existing.get(file)):
            name = "Standard output" if output == STANDARD_STREAM else f"The output {output}"
            alias = "" if os.fspath(path) == os.fspath(output) else f" ({_input_name(path)})"
            raise ModularError(f"{name} is also an input{alias}. Name another file.")


def _identity(path: StrPath, standard: IO[Any]) -> tuple[int, int] | None:
    """Return the device and inode of a regular file."""
    try:
        # Writing resolves `missing/../name` as `realpath` does, where `stat` alone would fail.
        place = standard.fileno() if path == STANDARD_STREAM else os.path.realpath(path)
        status = os.stat(place)
    except (OSError, ValueError, AttributeError):  # a standard stream may be closed or None
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None


def _is_same_new_file(first: StrPath, second: StrPath) -> bool:
    place = os.path.realpath(first)
    return place == os.path.realpath(second) and not os.path.exists(place)


def _input_name(path: StrPath) -> str:
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)
