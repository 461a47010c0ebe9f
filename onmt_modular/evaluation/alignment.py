"""MoNMT's word-alignment analysis (Pang et al., 2024, section 6.4).

If Trans moves a source sentence towards the encoding of its translation, words that translate each
other should correlate better after it. With x_i the vector of source word i, and y_j that of target
word j as the encoder reads the target sentence:

    r(i, j) = cov(x_i, y_j) / (std(x_i) std(y_j))           Pearson's r, over the dimensions
    A       = {(i, argmax_j r(i, j)) for each i}            the predicted links
    AER     = 1 - (|A & S| + |A & P|) / (|A| + |S|)         S: sure gold links; P: possible ones

x_i is the encoder's output in the setting `enc2enc`, and Trans's output in `enc2trans`.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from onmt_modular.errors import ModularError, require
from onmt_modular.limits import check_length
from onmt_modular.storage import StrPath
from onmt_modular.weights.architecture import Array
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import load_module

Links = set[tuple[int, int]]  # a source word and a target word, counted from 0

MAX_WORDS = 5000
_PAIRS_AT_ONCE = 512
_WORD = re.compile(r"[^ \t]+")
_LINK = re.compile(r"([0-9]{1,6})([-p?])([0-9]{1,6})")


@dataclass(frozen=True)
class Correlations:
    """A sentence pair's words, and a [source words, target words] matrix of r for each setting."""

    source: Sequence[str]
    target: Sequence[str]
    matrices: dict[str, Array]


def align(
    model: StrPath,
    pairs: Iterable[tuple[str, str]],
    *,
    backbone: str | None = None,
    zoos: Sequence[StrPath] = (),
) -> Iterator[Correlations]:
    """Yield the word correlations of each pair of lines. Words are separated by spaces."""
    require("torch", "Word alignment")
    from onmt_modular.evaluation.correlation import Correlator

    correlate = Correlator(*load_module(model, ZooCatalog(zoos), backbone))
    words = (_split_words(pair, number) for number, pair in enumerate(pairs, 1))
    while block := list(islice(words, _PAIRS_AT_ONCE)):
        for (source, target), matrices in zip(block, correlate(block), strict=True):
            yield Correlations(source, target, matrices)


def best_links(matrix: Array, mutual: bool = False) -> Links:
    """Link each source word to its best target word; if `mutual`, only where both agree."""
    if not matrix.size:
        return set()
    best_sources = matrix.argmax(0)
    chosen = enumerate(matrix.argmax(1).tolist())
    return {
        (source, target)
        for source, target in chosen
        if not mutual or best_sources[target] == source
    }


def format_pharaoh(links: Links) -> str:
    """Return the links in Pharaoh format, as in `0-0 1-2`."""
    return " ".join(f"{source}-{target}" for source, target in sorted(links))


@dataclass(frozen=True)
class GoldLinks:
    """The reference alignment of one sentence pair."""

    sure: Links
    possible: Links  # includes the sure ones

    @classmethod
    def parse(cls, line: str, pair: Correlations, where: str, reverse: bool = False) -> "GoldLinks":
        """Parse a line in which `3-4` is a sure link, and `3p4` or `3?4` a possible one."""
        gold = cls(set(), set())
        for text in line.split():
            if not (found := _LINK.fullmatch(text)):
                raise ModularError(f"{where}: '{text[:20]}' is not a link such as 3-4 or 3p4.")
            source, target = int(found[1]), int(found[3])
            if reverse:
                source, target = target, source
            if source >= len(pair.source) or target >= len(pair.target):
                raise ModularError(
                    f"{where}: the link {text} lies outside {len(pair.source)} source and "
                    f"{len(pair.target)} target words. Links count from 0, and name the source "
                    "first unless you add --gold-reversed."
                )
            gold.possible.add((source, target))
            if found[2] == "-":
                gold.sure.add((source, target))
        return gold


@dataclass
class ErrorRate:
    """The alignment error rate (Och and Ney, 2000), from counts over a corpus."""

    found: int = 0
    sure: int = 0
    found_sure: int = 0
    found_possible: int = 0

    def add(self, links: Links, gold: GoldLinks) -> None:
        self.found += len(links)
        self.sure += len(gold.sure)
        self.found_sure += len(links & gold.sure)
        self.found_possible += len(links & gold.possible)

    @property
    def aer(self) -> float:
        total = self.found + self.sure
        return 1 - (self.found_sure + self.found_possible) / total if total else 0.0

    def __str__(self) -> str:
        precision = self.found_possible / max(1, self.found)
        recall = self.found_sure / max(1, self.sure)
        return f"AER {self.aer:.1%}, precision {precision:.1%}, recall {recall:.1%}"


def _split_words(pair: tuple[str, str], number: int) -> tuple[list[str], list[str]]:
    check_length(max(pair, key=len), f"Line {number}")
    source, target = (_WORD.findall(line) for line in pair)
    if max(len(source), len(target)) > MAX_WORDS:
        raise ModularError(f"Line {number} has over {MAX_WORDS:,} words, too many to align.")
    return source, target
