"""A pair's score, and the reason that is given if the pair is dropped."""

from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onmt_modular.filtering.corpus import Shard
from onmt_modular.formats.lines import TOO_LONG
from onmt_modular.text.normalizing import clean

# Scores are fixed-point numbers, since integers compare the same on every machine.
UNITS = 10_000  # in a score of 1
LOWEST = -99 * UNITS  # marks an unusable pair, which is never kept
HIGHEST = 99 * UNITS
SCORE_ROW = np.dtype([("score", "<i4"), ("reason", "u1"), ("by_model", "?")])
Scores = NDArray[np.void]  # [pairs] of SCORE_ROW

# The bytes that can start, or end, the UTF-8 of white space, an invisible character or TOO_LONG.
_MAY_START_BLANK = np.isin(np.arange(256), [*range(33), 0x7F, 0xC2, 0xE2, 0xE3, 0xEF])
_MAY_END_BLANK = np.isin(
    np.arange(256), [*range(33), *range(0x7F, 0x8C), 0x9F, 0xA0, 0xA8, 0xA9, 0xAD, 0xAF, 0xBF]
)


class Reason(IntEnum):
    """Why a pair is dropped, if it is. The numbers are stored."""

    EMPTY = 0
    TOO_LONG = 1
    OFF_DOMAIN = 2
    MISMATCH = 3
    WRONG_LANGUAGE = 4
    CUT_OFF = 5
    GARBLED = 6
    COPY = 7
    DISSIMILAR = 8


def pack_scores(scores: ArrayLike, reasons: ArrayLike, by_model: ArrayLike = False) -> Scores:
    """Round scores to fixed point, and put them into rows with their reasons."""
    units = np.rint(np.multiply(scores, UNITS)).clip(LOWEST + 1, HIGHEST)
    rows = np.empty(len(units), SCORE_ROW)
    rows["score"] = units
    rows["reason"] = reasons
    rows["by_model"] = by_model
    return rows


def unusable_pairs(shard: Shard) -> dict[int, Reason]:
    """Return the pairs with a side that is blank or too long, by their place in the shard."""
    found = {}
    for side in shard:
        # Decoding every line would be slow, so the first and last bytes pick out a few suspects.
        codes = np.frombuffer(side.text, np.uint8)
        suspects = np.flatnonzero(_MAY_START_BLANK[codes[side.offsets[:-1]]])
        last_bytes = np.maximum(side.offsets[suspects + 1] - 2, side.offsets[suspects])
        for line in suspects[_MAY_END_BLANK[codes[last_bytes]]].tolist():
            if side[line] == TOO_LONG:
                found[line] = Reason.TOO_LONG
            elif not clean(side[line]):
                found.setdefault(line, Reason.EMPTY)
    return found
