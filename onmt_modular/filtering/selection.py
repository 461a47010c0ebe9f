"""From scores to decisions."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from onmt_modular.errors import ModularError
from onmt_modular.filtering.scores import HIGHEST, LOWEST, UNITS, Scores


@dataclass(frozen=True)
class Rule:
    """Keep the best `keep` pairs (an int) or that share (a float), or all from a `threshold` up."""

    keep: int | float | None = None
    threshold: float | None = None

    def __post_init__(self) -> None:
        keep = self.keep
        if keep is not None and self.threshold is not None:
            raise ModularError("Give `keep` or `threshold`, not both.")
        if keep is not None and not (keep >= 0 and (isinstance(keep, int) or keep <= 1)):
            raise ModularError(
                f"`keep` is a count such as 5000 or a share such as 0.25; not {keep}."
            )
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise ModularError(f"`threshold` must be a number, not {self.threshold}.")

    def __bool__(self) -> bool:
        return self.keep is not None or self.threshold is not None


def count_or_share(text: str) -> int | float:
    """5000, 0.25 or 25%"""
    try:
        return int(text) if text.isdigit() else float(text.rstrip("%")) / 100 ** text.count("%")
    except ValueError:
        raise ModularError(f"`keep` takes 5000, 0.25 or 25%, for example; not {text}.") from None


class Selection:
    """Memory holds a count for each score, not a score for each pair."""

    def __init__(self, shards: Iterable[Scores], rule: Rule) -> None:
        counts = np.zeros(HIGHEST - LOWEST + 1, np.int64)
        for scores in shards:
            np.add.at(counts, scores["score"] - LOWEST, 1)
        self.pairs = int(counts.sum())
        self.levels = np.flatnonzero(counts[1:])[::-1] + LOWEST + 1  # best first
        self.counts = counts[self.levels - LOWEST]
        if rule.threshold is not None:
            wanted = int(self.counts[self.levels >= round(rule.threshold * UNITS, 6)].sum())
        else:
            wanted = round((rule.keep or 0) * (self.pairs if isinstance(rule.keep, float) else 1))
        self.kept = min(wanted, int(self.counts.sum()))
        self.lowest_kept = self.level_at(self.kept - 1) if self.kept else HIGHEST + 1
        self._ties = self.kept - int(self.counts[self.levels > self.lowest_kept].sum())

    def level_at(self, rank: int) -> int:
        """The score of the pair with this many above it, or of the last one."""
        index = int(np.searchsorted(self.counts.cumsum(), max(0, rank), "right"))
        return int(self.levels[min(index, len(self.levels) - 1)]) if len(self.levels) else LOWEST

    def decide(self, shards: Iterable[Scores]) -> Iterator[tuple[Scores, NDArray[np.bool_]]]:
        """Of pairs that tie at the threshold, the first are kept."""
        ties = self._ties
        for scores in shards:
            kept = scores["score"] > self.lowest_kept
            tied = np.flatnonzero(scores["score"] == self.lowest_kept)[:ties]
            kept[tied], ties = True, ties - len(tied)
            yield scores, kept
