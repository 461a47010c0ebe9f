"""Choose the pairs to keep, from their scores and a count, a share or a threshold."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.scores import HIGHEST, LOWEST, UNITS, Scores

_THRESHOLD_DIGITS = 6  # rounding to these undoes the error of multiplying a float by UNITS


@dataclass(frozen=True)
class KeepRule:
    """Keep the best `keep` pairs (an int) or that share (a float), or all from a `threshold` up."""

    keep: int | float | None = None
    threshold: float | None = None

    @property
    def is_set(self) -> bool:
        return self.keep is not None or self.threshold is not None


class Selection:
    """The pairs that a rule keeps. It holds only a histogram, so its memory is constant."""

    def __init__(self, shards: Iterable[Scores], rule: KeepRule) -> None:
        histogram = np.zeros(HIGHEST - LOWEST + 1, np.int64)
        for scores in shards:
            np.add.at(histogram, scores["score"] - LOWEST, 1)
        self.pairs = int(histogram.sum())
        # The distinct scores of usable pairs, best first, and the number of pairs with each.
        self.scores = np.flatnonzero(histogram[1:])[::-1] + LOWEST + 1
        self.counts = histogram[self.scores - LOWEST]
        self.kept = min(self._wanted(rule), int(self.counts.sum()))
        self.lowest_kept = self.score_at(self.kept - 1) if self.kept else HIGHEST + 1
        self._kept_ties = self.kept - int(self.counts[self.scores > self.lowest_kept].sum())

    def score_at(self, rank: int) -> int:
        """Return the score of the pair that has `rank` pairs above it, or of the last one."""
        if not len(self.scores):
            return LOWEST
        index = int(np.searchsorted(self.counts.cumsum(), max(0, rank), "right"))
        return int(self.scores[min(index, len(self.scores) - 1)])

    def decide(self, shards: Iterable[Scores]) -> Iterator[tuple[Scores, NDArray[np.bool_]]]:
        """Yield each shard's scores and which pairs are kept. Of tied pairs, the first are."""
        ties_left = self._kept_ties
        for scores in shards:
            kept = scores["score"] > self.lowest_kept
            tied = np.flatnonzero(scores["score"] == self.lowest_kept)[:ties_left]
            kept[tied] = True
            ties_left -= len(tied)
            yield scores, kept

    def _wanted(self, rule: KeepRule) -> int:
        if rule.threshold is not None:
            threshold = round(rule.threshold * UNITS, _THRESHOLD_DIGITS)
            return int(self.counts[self.scores >= threshold].sum())
        if isinstance(rule.keep, float):
            return round(rule.keep * self.pairs)
        return round(rule.keep or 0)
