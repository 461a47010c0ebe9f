"""String-frequency-index classification: is a line's wording the domain's, or the corpus's?

The index holds, for each string, how much more frequent it is in the domain than in the rest of
the corpus. A line scores the sum of its strings' weights, damped by its length.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.spool import Lines
from onmt_modular.filtering.strings import SLOTS, Strings

Numbers = NDArray[np.floating[Any]]
Ids = NDArray[np.int64]
Flags = NDArray[np.bool_]

_UNSEEN = 0.3  # added to each count
_EMPHASIS = 1.3  # a few telling strings outweigh many slight ones
_LEVELS = 256  # in a weight of 1
_LENGTH_CLASSES, _RAREST_LENGTH = 24, 0.003
_LEAST_REST = 20_000  # strings


@dataclass(frozen=True)
class FrequencyIndex:
    weights: NDArray[np.int16]  # [SLOTS]
    by_length: Numbers  # [_LENGTH_CLASSES]

    @classmethod
    def of(cls, occurs: Flags, weights: Numbers, by_length: Numbers) -> "FrequencyIndex":
        table = np.zeros(SLOTS, np.int16)
        table[occurs] = np.rint(weights.clip(-60, 60) * _LEVELS)
        return cls(table, by_length)

    def scores(self, lines: Lines) -> Numbers:
        parts = map(Strings.of, Strings.in_parts(lines))
        sums, sizes = np.hstack([(part.sums(self.weights), part.sizes) for part in parts])
        return (sums / _LEVELS + self.by_length[_length_class(sizes)]) / _divisor(sizes)


class Text:
    """Lines whose strings are numbered from 0, so that tables need hold only those that occur."""

    def __init__(self, strings: Strings, numbers: Ids) -> None:
        self.ids = numbers.take(strings.slots.T.ravel())  # each word, then its pair
        self.sizes, self._classes = strings.sizes, _length_class(strings.sizes)
        self._firsts, self._divisors = 2 * strings.firsts, _divisor(strings.sizes)

    def __len__(self) -> int:
        return len(self.sizes)

    def scores(self, table: Numbers, by_length: Numbers, ids: Ids | None = None) -> Numbers:
        sums = np.add.reduceat(table.take(self.ids if ids is None else ids), self._firsts)
        result: Numbers = (sums + by_length[self._classes]) / self._divisors
        return result

    def coverage(self, known: Flags) -> Numbers:
        counts = np.add.reduceat(known.take(self.ids), self._firsts, dtype=np.int64)
        shares: Numbers = counts / (2 * self.sizes + 6)
        return shares

    def length_shares(self) -> Numbers:
        return np.bincount(self._classes, minlength=_LENGTH_CLASSES) / len(self) + _RAREST_LENGTH


class Split:
    """The corpus's counts, in the `lines` that are taken for the domain's and in the rest."""

    def __init__(self, corpus: Text, lines: Flags, strings: int, by_length: Numbers) -> None:
        self.corpus, self.lines, self.by_length = corpus, lines, by_length
        self._ids = corpus.ids + np.repeat(lines * strings, 2 * corpus.sizes)
        counts = np.bincount(self._ids, minlength=2 * strings).astype(np.float32)
        self.rest, self.chosen = counts.reshape(2, -1)

    def weights(self, domain: Numbers, less_domain: int = 0, less_rest: int = 0) -> Numbers:
        inside, rest = np.maximum(domain - less_domain, 0), np.maximum(self.rest - less_rest, 0)
        # A small rest is filled up with imagined text, which has a string half as often as the
        # domain does, and some that the domain lacks.
        size, imagined = float(self.rest.sum()), max(0.0, _LEAST_REST - float(self.rest.sum()))
        outside = rest * np.float32(domain.sum() / (size + imagined))
        if imagined:
            outside += (inside + 1) * np.float32(imagined / _LEAST_REST / 2)
        ratios = np.log((inside + np.float32(_UNSEEN)) / (outside + np.float32(_UNSEEN)))
        result: Numbers = ratios * np.exp(np.log(np.abs(ratios) + 1e-20) * (_EMPHASIS - 1))
        return result

    def corpus_scores(self, domain: Numbers) -> Numbers:
        """Each line without its own counts, or it would only confirm its place."""
        table = np.concatenate([self.weights(domain, less_rest=1), self.weights(domain, 1)])
        return self.corpus.scores(table, self.by_length, self._ids)


def _length_class(sizes: Ids) -> Ids:
    classes: Ids = (3 * np.log2(sizes) + 1e-9).astype(int)
    return np.minimum(classes, _LENGTH_CLASSES - 1)


def _divisor(sizes: Ids) -> Numbers:
    """Between a mean and a sum: a long line is surer, but its strings are not independent."""
    divisors: Numbers = (2.0 * sizes + 6) ** 0.6
    return divisors
