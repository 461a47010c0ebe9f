"""Translation memories: a file, a folder, a glob or a list in place of a pair of text files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import Pair, VirtualTextFile, read_lines
from onmt_modular.formats.memories.members import (
    FORMAT_NAMES,
    Paths,
    as_strings,
    describe,
    format_of,
    is_memory,
    member_files,
    members_sha256,
)
from onmt_modular.formats.memories.memory import Memory
from onmt_modular.formats.units import UNKNOWN, Languages
from onmt_modular.storage import StrPath

__all__ = [
    "UNKNOWN",
    "Languages",
    "Memory",
    "Paths",
    "as_strings",
    "describe",
    "is_memory",
    "may_be_lines",
    "member_files",
    "members_sha256",
    "one_side",
    "pair_files",
]

_SOURCE = 0
_TARGET = 1


def pair_files(
    source: Paths, target: Paths | None, languages: Languages = UNKNOWN
) -> tuple[StrPath, StrPath]:
    """Return what to read each side from. A memory is named alone, or for both sides."""
    if target is None or (is_memory(source) and as_strings(source) == as_strings(target)):
        if not is_memory(source):
            raise ModularError(f"{source} is no {FORMAT_NAMES} file. Name its target too.")
        memory = Memory(source, languages)
        return _MemorySide(memory, _SOURCE, logs_skips=True), _MemorySide(
            memory, _TARGET, logs_skips=False
        )
    return _text_file(source), _text_file(target)


def one_side(paths: Paths, side: int, languages: Languages) -> StrPath:
    """Return what to read one language from: a memory's source (0) or target (1), or a file."""
    if is_memory(paths):
        return _MonolingualSide(Memory(paths, languages), side, logs_skips=True)
    return _text_file(paths)


def may_be_lines(path: StrPath) -> bool:
    """Return whether a file can be one of two line-aligned files, as a one-column table can."""
    return not is_memory(path) or format_of(path) in ("tsv", "csv")


def _text_file(paths: Paths) -> StrPath:
    if isinstance(paths, str | os.PathLike) and may_be_lines(paths):
        return paths
    raise ModularError(
        f"{describe(paths)} is read as a memory, which holds both sides. Name it alone."
    )


@dataclass(frozen=True)
class _MemorySide(VirtualTextFile):
    """The source or the target segments of a memory, as the lines of a text file."""

    memory: Memory
    side: int
    logs_skips: bool  # of two sides that are read together, one logs what was skipped

    def __fspath__(self) -> str:
        return self.memory.name

    __str__ = __fspath__

    @property
    def files(self) -> list[str]:
        return self.memory.files

    def lines(self, encoding: str) -> Iterator[str]:
        for unit in self.memory.units(encoding):
            yield _one_line(unit.target if self.side == _TARGET else unit.source)
        if self.logs_skips:
            self.memory.log_skipped()

    def skipped_summary(self) -> str:
        return self.memory.skipped_summary()

    def paired_with(self, other: StrPath, encoding: str) -> Iterator[Pair] | None:
        is_partner = (
            isinstance(other, _MemorySide) and other.memory is self.memory and other.side == _TARGET
        )
        return self._pairs(encoding) if is_partner and self.side == _SOURCE else None

    def _pairs(self, encoding: str) -> Iterator[Pair]:
        for unit in self.memory.units(encoding):
            yield _one_line(unit.source), _one_line(unit.target)
        self.memory.log_skipped()


class _MonolingualSide(_MemorySide):
    """A side that is read without the other one."""

    def lines(self, encoding: str) -> Iterator[str]:
        """Stream the segments, or the lines of a CSV file that has just one column."""
        if len(self.files) == 1 and format_of(self.files[0]) == "csv":
            from onmt_modular.formats.csv import is_one_column

            if is_one_column(self.files[0], encoding):
                return read_lines(self.files[0], encoding)
        return super().lines(encoding)


def _one_line(text: str) -> str:
    return text.replace("\r\n", " ").replace("\n", " ").replace("\r", " ")
