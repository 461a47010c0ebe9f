"""Which words go together in a corpus: across the two sides, and one after the other.

A judged pair may be among those counted, so every count is taken less one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from onmt_modular.formats.lines import Pair
from onmt_modular.text.words import words_and_marks

Numbers = NDArray[np.float64]
Ids = NDArray[np.int64]

_WORD_BITS, _LINK_BITS, _BIGRAM_BITS = 20, 24, 22
_STEM = 5  # characters
_MOST_WORDS = 120
_LINKS_AT_ONCE = 1 << 19
_DOUBT = 2.0  # added to a count, so that two or three meetings prove little
_SHARED_WORD = 0.8  # the strength of a name or number that both sides have


def stems(text: str) -> Ids:
    found = words_and_marks(text.lower())[:_MOST_WORDS] or [""]
    return np.array([crc32(word[:_STEM].encode()) >> (32 - _WORD_BITS) for word in found])


@dataclass(frozen=True)
class Agreement:
    """For each side of a pair: how much of it the other side explains, and how much could be."""

    explained: tuple[float, float]
    explicable: tuple[float, float]
    displacement: float  # of linked words, as a share of the sentence


class Lexicon:
    def __init__(self, pairs: Sequence[Pair]) -> None:
        sides = [[stems(text) for text in side] for side in zip(*pairs, strict=True)]
        self._pairs = len(pairs)
        distinct = [[np.unique(line) for line in side] for side in sides]
        self._counts = [_tally(np.concatenate(side), _WORD_BITS) for side in distinct]
        self._words = [_tally(np.concatenate(side), _WORD_BITS) for side in sides]
        self._bigrams = [
            _tally(
                np.concatenate([_joint(*_neighbours(n), _BIGRAM_BITS) for n in side]), _BIGRAM_BITS
            )
            for side in sides
        ]
        self._totals = [float(counts.sum()) for counts in self._words]
        self._links = np.zeros(1 << _LINK_BITS, np.uint16)
        for sources, targets in _all_links(*distinct):
            slots, counts = np.unique(_joint(sources, targets, _LINK_BITS), return_counts=True)
            self._links[slots] = np.minimum(self._links[slots] + counts, 0xFFFF)
        self._best = [np.zeros(1 << _WORD_BITS, np.float32) for _ in sides]
        for linked in _all_links(*distinct):
            strengths = self._strengths(*linked)
            for best, ids in zip(self._best, linked, strict=True):
                np.maximum.at(best, ids[strengths > 0], strengths[strengths > 0])

    def agreement(self, source: Ids, target: Ids) -> Agreement:
        strengths = self._strengths(source[:, None], target)
        rarity = [self._rarity(side, ids) for side, ids in enumerate((source, target))]
        np.maximum(strengths, (source[:, None] == target) * _SHARED_WORD, out=strengths)
        found = strengths.max(1), strengths.max(0)
        possible = [
            np.maximum(self._best[n][ids], found[n]) for n, ids in enumerate((source, target))
        ]
        places = [(np.arange(len(ids)) + 0.5) / len(ids) for ids in (source, target)]
        distances = np.where(strengths == found[1], abs(places[0][:, None] - places[1]), 1).min(0)
        weights = found[1] ** 2
        return Agreement(
            (rarity[0] @ found[0] ** 2, rarity[1] @ weights),
            (rarity[0] @ possible[0] ** 2, rarity[1] @ possible[1] ** 2),
            (weights @ distances + 0.1) / (weights.sum() + 1),
        )

    def fluency(self, side: int, ids: Ids) -> float:
        """The log odds of this order of words against a random one."""
        before, after = _neighbours(ids)
        seen = np.maximum(self._bigrams[side][_joint(before, after, _BIGRAM_BITS)] - 1, 0)
        counts = self._words[side]
        expected = counts[before] * counts[after] / self._totals[side]
        return float(np.log((seen + 0.3) / (expected + 0.3)).clip(-3, 1.5).sum())

    def foreignness(self, side: int, ids: Ids) -> float:
        """How much better the words fit the other side's language than their own."""
        own, other = (
            (np.maximum(self._words[n][ids] - 1, 0) + 0.5) / self._totals[n]
            for n in (side, 1 - side)
        )
        return float(np.log(other / own).clip(-2, 2).mean())

    def _rarity(self, side: int, ids: Ids) -> Numbers:
        rarity: Numbers = 1 - np.sqrt(np.minimum(self._counts[side][ids] / (self._pairs + 1), 1))
        return rarity

    def _strengths(self, sources: Ids, targets: Ids) -> NDArray[np.float32]:
        """The correlation of two words over pairs, from 0 to 1."""
        first, second = (
            np.maximum(counts[ids] - 1, 0)
            for counts, ids in zip(self._counts, (sources, targets), strict=True)
        )
        together = self._links[_joint(sources, targets, _LINK_BITS)].astype(np.float32) - 1
        excess = np.minimum(together, np.minimum(first, second)) - first * second / self._pairs
        spreads = [count * (1 - count / (self._pairs + 1)) + _DOUBT for count in (first, second)]
        result: NDArray[np.float32] = np.maximum(excess, 0) / np.sqrt(spreads[0] * spreads[1])
        return result


def _neighbours(ids: Ids) -> tuple[Ids, Ids]:
    return ids[:-1], ids[1:]


def _joint(first: Ids, second: Ids, bits: int) -> Ids:
    return ((first << _WORD_BITS | second) * 0x2545F4914F6CDD1D >> 64 - bits) & (1 << bits) - 1


def _tally(slots: Ids, bits: int) -> NDArray[np.float32]:
    return np.bincount(slots, minlength=1 << bits).astype(np.float32)


def _all_links(sources: Sequence[Ids], targets: Sequence[Ids]) -> Iterator[tuple[Ids, Ids]]:
    """Each word of a source with each word of its target, for some pairs at a time."""
    sizes = np.cumsum([len(s) * len(t) for s, t in zip(sources, targets, strict=True)])
    cuts = np.flatnonzero(np.diff(sizes // _LINKS_AT_ONCE)) + 1
    for lines in np.split(np.arange(len(sources)), cuts):
        yield (
            np.concatenate([sources[at].repeat(len(targets[at])) for at in lines]),
            np.concatenate([np.tile(targets[at], len(sources[at])) for at in lines]),
        )
