"""A training corpus: checked once, and then read in any order from a temporary file."""

import hashlib
import logging
import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, replace
from os.path import abspath
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.formats.indexed_lines import IndexedLines
from onmt_modular.formats.lines import Pair, read_lines, read_pairs
from onmt_modular.formats.memories import (
    UNKNOWN,
    Languages,
    as_strings,
    describe,
    one_side,
    pair_files,
)
from onmt_modular.text.normalizing import NO_BREAK_SPACES, clean, normalize_characters

logger = logging.getLogger("onmt")

VALID = "valid"  # the name of the corpus that is scored, and never trained on


@dataclass(frozen=True)
class CorpusFiles:
    """Where a corpus is, and how to read it. Checkpoints store these fields by name."""

    name: str
    source: str | list[str]
    target: str | list[str] | None  # None for text to denoise, which is its own target
    weight: int = 1
    encoding: str = "utf-8"
    language: str | None = None  # of text to denoise
    languages: Languages = UNKNOWN  # to take from a translation memory

    @classmethod
    def of_entry(
        cls, name: str, entry: Mapping[str, Any], config: Mapping[str, Any]
    ) -> "CorpusFiles":
        """Read a corpus's entry in `data`. `config` holds the run's top-level options."""
        weight = entry.get("weight", 1)
        if type(weight) is not int or weight < 1:
            raise ModularError(
                f"The corpus '{name}' has `weight: {weight}`. A weight is a whole number from 1; "
                "for half as much of one corpus, give the others 2."
            )
        return cls(
            name,
            source=as_strings(entry["path_src"]),
            target=entry.get("path_tgt"),
            weight=weight,
            encoding=entry.get("encoding") or config.get("encoding") or "utf-8",
            language=entry.get("lang"),
            languages=(config.get("src_lang") or None, config.get("tgt_lang") or None),
        )

    def absolute(self) -> "CorpusFiles":
        target = _absolute(self.target) if self.target else self.target
        return replace(self, source=_absolute(self.source), target=target)

    def rows(self) -> Iterator[tuple[str, ...]]:
        """Yield each source with its target, or alone if it is text to denoise."""
        if self.target is None:
            text = one_side(self.source, 0, (self.language, None))
            return zip(read_lines(text, self.encoding))
        source, target = pair_files(self.source, self.target, self.languages)
        return read_pairs(source, target, self.encoding)

    def empty_error(self) -> ModularError:
        source = describe(self.source)
        if self.target is None:
            reason = f"{source} holds no text"
        elif self.target == self.source:
            reason = f"{source} holds no pair with text on both sides"
        else:
            reason = f"{source} and {self.target} hold no pair with text on both sides"
        return ModularError(f"The corpus '{self.name}' is empty: {reason}.")


def _absolute(paths: str | list[str]) -> str | list[str]:
    return abspath(paths) if isinstance(paths, str) else [abspath(path) for path in paths]


class Corpus:
    """The cleaned pairs that have text on both sides, by number. The text stays on disk."""

    def __init__(self, files: CorpusFiles, pairs: Iterable[Pair] | None = None) -> None:
        """If `pairs` are given, the files are not read."""
        self.files = files
        # For each pair that is left out, how many are kept before it.
        self._kept_before: list[int] = []
        self.empty_pairs = 0
        self._lines_per_pair = 1 if files.target is None else 2
        digest = hashlib.sha256()
        rows = files.rows() if pairs is None else pairs
        self._lines = IndexedLines.temporary(self._cleaned_lines(rows, digest))
        self.sha256 = digest.hexdigest()
        if not len(self):
            raise files.empty_error()

    def __len__(self) -> int:
        return len(self._lines) // self._lines_per_pair - len(self._kept_before)

    def __getitem__(self, index: int) -> Pair:
        start = (index + bisect_right(self._kept_before, index)) * self._lines_per_pair
        lines = self._lines.strings(range(start, start + self._lines_per_pair))
        return lines[0], lines[-1]

    def __iter__(self) -> Iterator[Pair]:
        return map(self.__getitem__, range(len(self)))

    def without(self, numbers: Iterable[int]) -> "Corpus":
        """Return a view of a whole corpus that skips these pairs. Its hash stays the files'."""
        view = copy(self)
        view._kept_before = [number - rank for rank, number in enumerate(sorted(numbers))]
        return view

    def _cleaned_lines(self, rows: Iterable[tuple[str, ...]], digest: Any) -> Iterator[str]:
        for row in rows:
            lines = [clean(line) for line in row]
            if all(lines):
                digest.update("\n".join(lines).encode())
                yield from map(_with_its_no_break_spaces, row, lines)
            else:
                self.empty_pairs += 1


def _with_its_no_break_spaces(line: str, cleaned: str) -> str:
    """Return the cleaned line with these kept, since a module learns where they go."""
    if not any(space in line for space in NO_BREAK_SPACES):
        return cleaned
    return re.sub(rf"[^\S{NO_BREAK_SPACES}]+", " ", normalize_characters(line)).strip()


def for_training(corpora: Iterable[Corpus]) -> list[Corpus]:
    """Return the corpora other than `valid`."""
    return [corpus for corpus in corpora if corpus.files.name != VALID]


def report_pairs(name: str, pairs: int, empty_pairs: int, skip_empty_level: str) -> None:
    """Log a corpus's size, or refuse its empty pairs if `skip_empty_level` says so."""
    message = f"Corpus '{name}': {pairs:,} pairs"
    if empty_pairs and skip_empty_level != "silent":
        message += f", and {empty_pairs:,} skipped for an empty side"
        if skip_empty_level == "error":
            raise ModularError(f"{message}, which `skip_empty_level: error` forbids.")
    logger.info(f"{message}.")
