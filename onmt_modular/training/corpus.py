"""A parallel corpus, checked once and then read in any order from a scratch file."""

import hashlib
import mmap
import tempfile
from array import array
from dataclasses import dataclass, replace
from os.path import abspath

from onmt_modular.errors import ModularError
from onmt_modular.text.codec import clean
from onmt_modular.text.lines import read_pairs

Pair = tuple[str, str]


@dataclass(frozen=True)
class CorpusFiles:
    name: str
    source: str
    target: str
    weight: int = 1
    encoding: str = "utf-8"

    def absolute(self) -> "CorpusFiles":
        return replace(self, source=abspath(self.source), target=abspath(self.target))


class Corpus:
    """Memory holds eight bytes a pair; the text stays on disk."""

    def __init__(self, files: CorpusFiles) -> None:
        self.files = files
        self.empty_pairs = 0
        self._ends = array("q", [0])
        digest = hashlib.sha256()
        with tempfile.TemporaryFile() as scratch:
            for lines in read_pairs(files.source, files.target, files.encoding):
                pair = [clean(line) for line in lines]
                if not all(pair):
                    self.empty_pairs += 1
                    continue
                record = "\n".join(pair).encode()
                digest.update(record)
                self._ends.append(self._ends[-1] + scratch.write(record))
            if not len(self):
                raise ModularError(
                    f"The corpus '{files.name}' is empty: {files.source} and {files.target} "
                    "hold no pair with text on both sides."
                )
            scratch.flush()
            self._records = mmap.mmap(scratch.fileno(), 0, access=mmap.ACCESS_READ)
        self.sha256 = digest.hexdigest()

    def __len__(self) -> int:
        return len(self._ends) - 1

    def __getitem__(self, index: int) -> Pair:
        record = self._records[self._ends[index] : self._ends[index + 1]]
        source, target = record.decode().split("\n")
        return source, target
