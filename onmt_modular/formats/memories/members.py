"""Expand a path, a folder, a glob or a list into the memory files that it names."""

import glob
import hashlib
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import VirtualTextFile
from onmt_modular.storage import StrPath, file_sha256

Paths = StrPath | Sequence[StrPath]

FORMAT_NAMES = "TMX, XLIFF, PO, TSV, CSV or XLSX"
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_FORMATS = {
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), "xliff"),
    ".tmx": "tmx",
    ".po": "po",
    ".tsv": "tsv",
    ".csv": "csv",
    ".xlsx": "xlsx",
}


def format_of(path: StrPath) -> str | None:
    """Return the format that a file's ending names, which is also its reader's module."""
    name = os.fspath(path).lower()
    stem, ending = os.path.splitext(name)
    return _FORMATS.get(os.path.splitext(stem)[1] if ending in _COMPRESSED else ending)


def is_memory(paths: Paths) -> bool:
    """Return whether this is a memory file, a folder, a glob or a list."""
    if not isinstance(paths, str | os.PathLike):
        return True
    return bool(format_of(paths)) or os.path.isdir(paths) or _is_glob(paths)


def member_files(*named: Paths | None) -> list[str]:
    """Return every file that these name, once each. A path that is no memory is kept as it is."""
    files: dict[str, str] = {}
    for paths in named:
        for file in _expand(paths):
            files.setdefault(os.path.realpath(file), file)
    return list(files.values())


def members_sha256(paths: Paths) -> str:
    """Hash all members, with their names, since a catalog's name may give its language."""
    files = member_files(paths)
    if files == [describe(paths)]:
        return file_sha256(files[0])
    return hashlib.sha256(repr([(file, file_sha256(file)) for file in files]).encode()).hexdigest()


def as_strings(paths: Paths) -> str | list[str]:
    """Return the paths as plain strings, which a config or a checkpoint can store."""
    if isinstance(paths, str | os.PathLike):
        return os.fspath(paths)
    if not isinstance(paths, Sequence) or not paths:
        raise ModularError(f"{paths!r} is no path and no list of paths.")
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise ModularError(f"{path!r} is no path. A list holds files, folders and globs.")
    return [os.fspath(path) for path in paths]


def describe(paths: Paths) -> str:
    """Return a short name for messages."""
    names = as_strings(paths)
    if isinstance(names, str):
        return names
    return " and ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1:,} more"


def memories_in(folder: StrPath) -> Iterator[str]:
    """Yield the memory files below a folder, in the same order on every system."""
    for parent, folders, files in os.walk(folder, onerror=_refuse_unreadable):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from filter(_is_member, (os.path.join(parent, name) for name in sorted(files)))


def _expand(paths: Paths | None) -> Iterator[str]:
    if isinstance(paths, VirtualTextFile):
        yield from paths.files
    elif paths is not None:
        names = as_strings(paths)
        for name in [names] if isinstance(names, str) else names:
            if not (os.path.isdir(name) or _is_glob(name)):
                yield name
            elif found := list(_search(name)):
                yield from found
            else:
                raise ModularError(f"There is no {FORMAT_NAMES} file in {name}.")


def _search(name: str) -> Iterator[str]:
    for match in sorted(glob.glob(name, recursive=True)) if _is_glob(name) else [name]:
        if os.path.isdir(match):
            yield from memories_in(match)
        elif _is_member(match):
            yield match


def _is_glob(path: StrPath) -> bool:
    return any(mark in os.fspath(path) for mark in "*?[") and not os.path.lexists(path)


def _is_member(file: str) -> bool:
    """Return whether a file that a search found is a memory.

    Hidden files, Excel's lock files and the scores that a filter wrote are not.
    """
    path = Path(file)
    is_scores = path.name == "scores.tsv" and path.with_name("kept.src").exists()
    return bool(format_of(path)) and not path.name.startswith((".", "~$")) and not is_scores


def _refuse_unreadable(error: OSError) -> None:
    raise ModularError(f"{error.filename}: {error.strerror}.")
