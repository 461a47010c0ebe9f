"""Text classification by a string-frequency index: is a line worded like the domain?

Let d be a string's count in the domain, and c its count in the rest of the corpus, scaled to the
domain's size. The index holds each string's weight, and a line of n strings is scored by them:

    r      = log((d + 0.3) / (c + 0.3))
    weight = r |r|^0.3
    score  = (Σ weight + length term) / (n + 6)^0.6

The length term says how usual the line's length is in the domain. The paper names this kind of
classifier but gives no formula, so the formula is ours.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.domain.ngrams import SLOTS, HashedNgrams, cache_sized_blocks
from onmt_modular.formats.indexed_lines import LineBuffer

Floats = NDArray[np.floating[Any]]
Integers = NDArray[np.int64]
Mask = NDArray[np.bool_]

STRINGS_PER_WORD = 2  # a unigram and a bigram
LENGTH_CLASSES = 24

_PSEUDOCOUNT = np.float32(0.3)
_WEIGHT_POWER = 1.3  # above 1, so that a few telling strings outweigh many slight ones
_EXTRA_STRINGS = 6  # added to n, so that a very short line scores near 0
# Between a sum and a mean: a long line is surer, but its strings are not independent.
_LENGTH_POWER = 0.6
_CLASSES_PER_DOUBLING = 3
# Weights are stored in fixed point, and the sum of two must fit 16 bits.
_UNITS_PER_WEIGHT = 256
_MAX_WEIGHT = 60


@dataclass(frozen=True)
class FrequencyIndex:
    """A learnt index, which scores lines."""

    weights: NDArray[np.int16]  # [SLOTS]
    length_terms: Floats  # [LENGTH_CLASSES]

    @classmethod
    def of(cls, used_slots: Mask, weights: Floats, length_terms: Floats) -> "FrequencyIndex":
        """Make an index from the weights of the used slots. All other strings weigh 0."""
        table = np.zeros(SLOTS, np.int16)
        table[used_slots] = np.rint(weights.clip(-_MAX_WEIGHT, _MAX_WEIGHT) * _UNITS_PER_WEIGHT)
        return cls(table, length_terms)

    def scores(self, lines: LineBuffer) -> Floats:
        blocks = map(HashedNgrams.of, cache_sized_blocks(lines))
        sums, lengths = np.hstack([(each.line_sums(self.weights), each.lengths) for each in blocks])
        length_terms = self.length_terms[length_classes(lengths)]
        return (sums / _UNITS_PER_WEIGHT + length_terms) / length_divisors(lengths)


def string_weights(domain_counts: Floats, scaled_rest_counts: Floats) -> Floats:
    """Return the weight of each string, from d and c."""
    ratios = np.log((domain_counts + _PSEUDOCOUNT) / (scaled_rest_counts + _PSEUDOCOUNT))
    # In float32, exp and log are several times as fast as a power.
    weights: Floats = ratios * np.exp(np.log(np.abs(ratios) + 1e-20) * (_WEIGHT_POWER - 1))
    return weights


def damped_string_counts(lengths: Integers) -> Integers:
    """Return n + 6 for lines of these lengths in words."""
    return STRINGS_PER_WORD * lengths + _EXTRA_STRINGS


def length_divisors(lengths: Integers) -> Floats:
    """Return (n + 6)^0.6 for lines of these lengths in words."""
    return damped_string_counts(lengths).astype(np.float64) ** _LENGTH_POWER


def length_classes(lengths: Integers) -> Integers:
    """Return each length's class, on a logarithmic scale."""
    # The small term keeps a power of two from being rounded down into the class below.
    classes: Integers = (_CLASSES_PER_DOUBLING * np.log2(lengths) + 1e-9).astype(np.int64)
    return np.minimum(classes, LENGTH_CLASSES - 1)
