"""The rows of scores.tsv. They are put together from lookup tables, as formatting is too slow."""

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.scores import HIGHEST, UNITS, Reason, Scores

TSV_HEADER = b"score\tkept\treason\n"

_INTEGERS = HIGHEST // UNITS + 1
# "0." to "99.", and then "-0." to "-99."
_INTEGER_TEXTS = np.array([f"{sign}{n}." for sign in ("", "-") for n in range(_INTEGERS)], "S4")
_FRACTION_TEXTS = np.array([f"{fraction:04}" for fraction in range(UNITS)], "S4")
# One for each reason to drop a pair, and then one for a kept pair.
_DECISION_TEXTS = np.array([*(f"\t0\t{each.name.lower()}\n" for each in Reason), "\t1\t\n"], "S")
_KEPT = len(Reason)
_ROW = np.dtype([("integer", "S4"), ("fraction", "S4"), ("decision", _DECISION_TEXTS.dtype)])


def tsv_rows(scores: Scores, kept: NDArray[np.bool_]) -> bytes:
    """Return the lines of scores.tsv for one shard."""
    integer, fraction = np.divmod(np.abs(scores["score"]), UNITS)
    integer = np.where(scores["score"] < 0, integer + _INTEGERS, integer)
    rows = np.empty(len(scores), _ROW)
    rows["integer"] = _INTEGER_TEXTS.take(integer)
    rows["fraction"] = _FRACTION_TEXTS.take(fraction)
    rows["decision"] = _DECISION_TEXTS.take(np.where(kept, _KEPT, scores["reason"]))
    return rows.tobytes().translate(None, b"\0")  # numpy pads short fields with NULs
