"""Word alignments from correlations, in Pharaoh format, and their error rate against gold links."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.correlation import Correlations, Correlator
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


def align(
    model: StrPath,
    pairs: Iterable[tuple[str, str]],
    *,
    backbone: str | None = None,
    zoos: Sequence[StrPath] = (),
) -> Iterator[Correlations]:
    """The correlations of each pair of lines, whose words are what spaces set apart."""
    correlate = Correlator(*load_module(model, ZooCatalog(zoos), backbone))
    words = (_words(pair, number) for number, pair in enumerate(pairs, 1))
    while block := list(islice(words, _PAIRS_AT_ONCE)):
        yield from correlate(block)


def best_links(matrix: Array, mutual: bool = False) -> Links:
    """Each source word's likest target word; if `mutual`, only where that word agrees."""
    if not matrix.size:
        return set()
    back = matrix.argmax(0)
    chosen = enumerate(matrix.argmax(1).tolist())
    return {(source, target) for source, target in chosen if not mutual or back[target] == source}


def pharaoh(links: Links) -> str:
    return " ".join(f"{source}-{target}" for source, target in sorted(links))


@dataclass(frozen=True)
class Gold:
    sure: Links
    possible: Links  # the sure ones too

    @classmethod
    def parse(cls, line: str, pair: Correlations, place: str, reverse: bool = False) -> "Gold":
        """`3-4` is a sure link, and `3p4` or `3?4` a possible one."""
        gold = cls(set(), set())
        for text in line.split():
            if not (found := _LINK.fullmatch(text)):
                raise ModularError(f"{place}: '{text[:20]}' is not a link such as 3-4 or 3p4.")
            source, target = (int(found[at]) for at in ((3, 1) if reverse else (1, 3)))
            if source >= len(pair.source) or target >= len(pair.target):
                raise ModularError(
                    f"{place}: the link {text} lies outside {len(pair.source)} source and "
                    f"{len(pair.target)} target words. Links count from 0, and name the source "
                    "first unless you add --gold-reversed."
                )
            gold.possible.add((source, target))
            if found[2] == "-":
                gold.sure.add((source, target))
        return gold


@dataclass
class ErrorRate:
    """AER (Och and Ney, 2000) over a corpus."""

    found: int = 0
    sure: int = 0
    found_sure: int = 0
    found_possible: int = 0

    def add(self, links: Links, gold: Gold) -> None:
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


def _words(pair: tuple[str, str], number: int) -> tuple[list[str], list[str]]:
    check_length(max(pair, key=len), f"Line {number}")
    source, target = (_WORD.findall(line) for line in pair)
    if max(len(source), len(target)) > MAX_WORDS:
        raise ModularError(f"Line {number} has over {MAX_WORDS:,} words, too many to align.")
    return source, target
