"""Translation memories: one TMX, XLIFF, PO or TSV file in place of a pair of text files."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath
from onmt_modular.text.lines import Extract

Languages = tuple[str | None, str | None]  # of the source and the target, as far as known
UNKNOWN: Languages = (None, None)

_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
_READERS = {
    **dict.fromkeys((".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"), "xliff"),
    ".tmx": "tmx",
    ".po": "po",
    ".tsv": "tsv",
}


def is_memory(path: StrPath) -> bool:
    return _suffix(path) in _READERS


def pair_files(
    source: StrPath, target: StrPath | None, languages: Languages = UNKNOWN
) -> tuple[StrPath, StrPath]:
    """What to read each side from. A memory is named alone, or for both sides."""
    if target is None or (is_memory(source) and os.fspath(source) == os.fspath(target)):
        if not is_memory(source):
            raise ModularError(f"{source} is no TMX, XLIFF, PO or TSV file. Name its target too.")
        return _Side(source, 0, languages), _Side(source, 1, languages)
    for path in (source, target):
        if is_memory(path) and _suffix(path) != ".tsv":
            raise ModularError(f"{path} holds both sides. Name it alone.")
    return source, target


def one_side(path: StrPath, side: int, languages: Languages) -> StrPath:
    return _Side(path, side, languages) if is_memory(path) else path


@dataclass(frozen=True)
class _Side(Extract):
    path: StrPath
    side: int
    languages: Languages

    def __fspath__(self) -> str:
        return os.fspath(self.path)

    __str__ = __fspath__

    def lines(self, encoding: str) -> Iterator[str]:
        reader = import_module(f"{__name__}.{_READERS[_suffix(self.path)]}")
        pair = None
        for pair in reader.pairs(self.path, self.languages, encoding):
            yield pair[self.side].replace("\r\n", " ").replace("\n", " ")
        if pair is None:
            raise ModularError(f"{self.path} holds no translated segment.")


def _suffix(path: StrPath) -> str:
    name = Path(os.fspath(path).lower())
    return (name.with_suffix("") if name.suffix in _COMPRESSED else name).suffix
