"""A corpus, checked once and then read in any order from a scratch file."""

import hashlib
import tempfile
import weakref
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from os.path import abspath

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import Pair, read_lines, read_pairs
from onmt_modular.formats.memories import UNKNOWN, Languages, describe, one_side, pair_files
from onmt_modular.storage import errors_naming
from onmt_modular.text.normalizing import clean

VALID = "valid"


@dataclass(frozen=True)
class CorpusFiles:
    name: str
    source: str | list[str]
    target: str | list[str] | None  # None for text to denoise, which is its own target
    weight: int = 1
    encoding: str = "utf-8"
    language: str | None = None  # of text to denoise
    languages: Languages = UNKNOWN  # to take from a translation memory

    def absolute(self) -> "CorpusFiles":
        return replace(
            self, source=_absolute(self.source), target=self.target and _absolute(self.target)
        )

    def rows(self) -> Iterator[tuple[str, ...]]:
        if self.target is None:
            text = one_side(self.source, 0, (self.language, None))
            return zip(read_lines(text, self.encoding))
        return read_pairs(*pair_files(self.source, self.target, self.languages), self.encoding)

    def emptiness(self) -> ModularError:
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
    """Memory holds eight bytes a pair; the text stays on disk."""

    def __init__(self, files: CorpusFiles) -> None:
        self.files = files
        self.empty_pairs = 0
        self._ends = array("q", [0])
        self._records = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._records.raw.close)
        with errors_naming(tempfile.gettempdir()):
            self.sha256 = self._write_records()
        if not len(self):
            raise files.emptiness()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> Pair:
        start = self._records.raw.seek(self._ends[index])
        record = self._records.raw.read(self._ends[index + 1] - start)
        source, _, target = record.decode().partition("\n")
        return source, target or source

    def _write_records(self) -> str:
        digest = hashlib.sha256()
        for lines in self.files.rows():
            pair = [clean(line) for line in lines]
            if not all(pair):
                self.empty_pairs += 1
                continue
            record = "\n".join(pair).encode()
            digest.update(record)
            self._ends.append(self._ends[-1] + self._records.write(record))
        self._records.flush()
        return digest.hexdigest()


def for_training(corpora: Iterable[Corpus]) -> list[Corpus]:
    return [corpus for corpus in corpora if corpus.files.name != VALID]
