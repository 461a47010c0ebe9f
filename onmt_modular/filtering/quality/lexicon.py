"""Which words go together in a corpus: across the two sides, and one after the other.

Words are hashed stems, and all counts are in hashed tables. A pair that is being scored may be
among those counted, so every count is taken less one.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from onmt_modular.formats.lines import Pair
from onmt_modular.text.words import words_and_marks

Floats = NDArray[np.float64]
Ids = NDArray[np.int64]

SOURCE, TARGET = 0, 1

_STEM_CHARACTERS = 5
_MAX_WORDS = 120  # of a side, since links grow with the square of its length
_WORD_BITS = 20
_BIGRAM_BITS = 22
_LINK_BITS = 24
_CRC_BITS = 32
_PAIR_MULTIPLIER = np.int64(0x2545F4914F6CDD1D)
_MAX_LINK_COUNT = np.iinfo(np.uint16).max
_LINKS_AT_ONCE = 1 << 19

_VARIANCE_PRIOR = 2.0  # added to a word's variance, so that two or three meetings prove little
_SHARED_WORD_STRENGTH = 0.8  # of a name or a number that both sides have
_PRIOR_DISPLACEMENT = 0.1  # counts as one full link
_BIGRAM_PSEUDOCOUNT = 0.3
_WORD_PSEUDOCOUNT = 0.5
# These limits, in nats, keep one word from deciding a pair.
_BIGRAM_LOG_ODDS_RANGE = (-3, 1.5)
_WORD_LOG_ODDS_RANGE = (-2, 2)


def stem_ids(text: str) -> Ids:
    """Return the hashed stems of a text's words and punctuation marks."""
    found = words_and_marks(text.lower())[:_MAX_WORDS] or [""]
    ids = [crc32(word[:_STEM_CHARACTERS].encode()) >> (_CRC_BITS - _WORD_BITS) for word in found]
    # Two ids are later joined in one number, which numpy's default integer may be too small for.
    return np.array(ids, np.int64)


@dataclass(frozen=True)
class WordAgreement:
    """How well the words of a pair's sides translate each other. Rare words count more."""

    explained: tuple[float, float]  # for each side: how much of it the other side translates
    explicable: tuple[float, float]  # the same, if each word had its best translation there
    displacement: float  # of linked words, as a share of the sentence


class Lexicon:
    """Co-occurrence counts from a sample of the corpus. A link is a source and a target word."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        sides = [[stem_ids(text) for text in side] for side in zip(*pairs, strict=True)]
        distinct = [[np.unique(line) for line in side] for side in sides]
        self._pairs = len(pairs)
        # Each of these lists has an item for the source and one for the target.
        self._line_counts = [_count_slots(side, _WORD_BITS) for side in distinct]
        self._word_counts = [_count_slots(side, _WORD_BITS) for side in sides]
        self._bigram_counts = [
            _count_slots([_bigram_slots(line) for line in side], _BIGRAM_BITS) for side in sides
        ]
        self._total_words = [float(counts.sum()) for counts in self._word_counts]
        self._link_counts = _count_links(distinct[SOURCE], distinct[TARGET])
        self._best_strengths = self._find_best_strengths(distinct[SOURCE], distinct[TARGET])

    def agreement(self, source: Ids, target: Ids) -> WordAgreement:
        """Link each word to its best translation on the other side, and sum the links up."""
        strengths = self._strengths(source[:, None], target)  # [source words, target words]
        is_shared = source[:, None] == target
        np.maximum(strengths, np.where(is_shared, _SHARED_WORD_STRENGTH, 0), out=strengths)
        source_links = strengths.max(1)
        target_links = strengths.max(0)
        source_explained, source_explicable = self._explained(SOURCE, source, source_links)
        target_explained, target_explicable = self._explained(TARGET, target, target_links)

        distances = abs(_relative_positions(source)[:, None] - _relative_positions(target))
        link_distances = np.where(strengths == target_links, distances, 1).min(0)
        weights = target_links**2
        return WordAgreement(
            explained=(source_explained, target_explained),
            explicable=(source_explicable, target_explicable),
            displacement=(weights @ link_distances + _PRIOR_DISPLACEMENT) / (weights.sum() + 1),
        )

    def fluency(self, side: int, ids: Ids) -> float:
        """Return the log odds of this order of words against a random one."""
        seen = np.maximum(self._bigram_counts[side][_bigram_slots(ids)] - 1, 0)
        counts = self._word_counts[side]
        expected = counts[ids[:-1]] * counts[ids[1:]] / self._total_words[side]
        log_odds = np.log((seen + _BIGRAM_PSEUDOCOUNT) / (expected + _BIGRAM_PSEUDOCOUNT))
        return float(log_odds.clip(*_BIGRAM_LOG_ODDS_RANGE).sum())

    def foreignness(self, side: int, ids: Ids) -> float:
        """Return the mean log odds that the words are of the other side's language."""
        log_odds = np.log(self._frequencies(1 - side, ids) / self._frequencies(side, ids))
        return float(log_odds.clip(*_WORD_LOG_ODDS_RANGE).mean())

    def _frequencies(self, side: int, ids: Ids) -> NDArray[np.floating[Any]]:
        counts = np.maximum(self._word_counts[side][ids] - 1, 0)
        return (counts + _WORD_PSEUDOCOUNT) / self._total_words[side]

    def _explained(self, side: int, ids: Ids, links: NDArray[np.float32]) -> tuple[float, float]:
        """Return the weighted sum of a side's squared link strengths, and the most it could be."""
        rarity = 1 - np.sqrt(np.minimum(self._line_counts[side][ids] / (self._pairs + 1), 1))
        best = np.maximum(self._best_strengths[side][ids], links)
        return rarity @ links**2, rarity @ best**2

    def _strengths(self, sources: Ids, targets: Ids) -> NDArray[np.float32]:
        """Return the correlation of source and target words over pairs, from 0 to 1."""
        source_lines = np.maximum(self._line_counts[SOURCE][sources] - 1, 0)
        target_lines = np.maximum(self._line_counts[TARGET][targets] - 1, 0)
        counted = self._link_counts[_pair_slots(sources, targets, _LINK_BITS)].astype(np.float32)
        # Links collide in the table, but two words cannot meet more often than either occurs.
        together = np.minimum(counted - 1, np.minimum(source_lines, target_lines))
        excess = np.maximum(together - source_lines * target_lines / self._pairs, 0)
        source_variance, target_variance = (
            lines * (1 - lines / (self._pairs + 1)) + _VARIANCE_PRIOR
            for lines in (source_lines, target_lines)
        )
        strengths: NDArray[np.float32] = excess / np.sqrt(source_variance * target_variance)
        return strengths

    def _find_best_strengths(
        self, sources: Sequence[Ids], targets: Sequence[Ids]
    ) -> list[NDArray[np.float32]]:
        """Return, for each side, the strength of each word's strongest link."""
        best = [np.zeros(1 << _WORD_BITS, np.float32) for _ in (SOURCE, TARGET)]
        for source_ids, target_ids in _all_links(sources, targets):
            strengths = self._strengths(source_ids, target_ids)
            is_linked = strengths > 0
            np.maximum.at(best[SOURCE], source_ids[is_linked], strengths[is_linked])
            np.maximum.at(best[TARGET], target_ids[is_linked], strengths[is_linked])
        return best


def _relative_positions(ids: Ids) -> Floats:
    return (np.arange(len(ids)) + 0.5) / len(ids)


def _pair_slots(first: Ids, second: Ids, bits: int) -> Ids:
    """Hash pairs of word ids into a table of 2**bits. The product wraps round on purpose."""
    product = ((first << _WORD_BITS) | second) * _PAIR_MULTIPLIER
    return (product >> (64 - bits)) & ((1 << bits) - 1)


def _bigram_slots(ids: Ids) -> Ids:
    return _pair_slots(ids[:-1], ids[1:], _BIGRAM_BITS)


def _count_slots(lines: Sequence[Ids], bits: int) -> NDArray[np.float32]:
    return np.bincount(np.concatenate(lines), minlength=1 << bits).astype(np.float32)


def _count_links(sources: Sequence[Ids], targets: Sequence[Ids]) -> NDArray[np.uint16]:
    table = np.zeros(1 << _LINK_BITS, np.uint16)
    for source_ids, target_ids in _all_links(sources, targets):
        slots, counts = np.unique(
            _pair_slots(source_ids, target_ids, _LINK_BITS), return_counts=True
        )
        table[slots] = np.minimum(table[slots] + counts, _MAX_LINK_COUNT)
    return table


def _all_links(sources: Sequence[Ids], targets: Sequence[Ids]) -> Iterator[tuple[Ids, Ids]]:
    """Yield each word of a source with each word of its target, for some pairs at a time."""
    sizes = [len(source) * len(target) for source, target in zip(sources, targets, strict=True)]
    cuts = np.flatnonzero(np.diff(np.cumsum(sizes, dtype=np.int64) // _LINKS_AT_ONCE)) + 1
    for lines in np.split(np.arange(len(sources)), cuts):
        yield (
            np.concatenate([sources[at].repeat(len(targets[at])) for at in lines]),
            np.concatenate([np.tile(targets[at], len(sources[at])) for at in lines]),
        )
