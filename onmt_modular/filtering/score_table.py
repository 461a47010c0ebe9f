"""The rows of scores.tsv, made from tables of text, since a format call a row is too slow."""

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.scores import HIGHEST, UNITS, Reason, Scores

HEADER = b"score\tkept\treason\n"

_WHOLES = HIGHEST // UNITS + 1
_WHOLE = np.array([f"{sign}{whole}." for sign in ("", "-") for whole in range(_WHOLES)], "S4")
_FRACTION = np.array([f"{fraction:04}" for fraction in range(UNITS)], "S4")
_VERDICT = np.array([*(f"\t0\t{reason.name.lower()}\n" for reason in Reason), "\t1\t\n"], "S")
_ROW = np.dtype([("whole", "S4"), ("fraction", "S4"), ("verdict", _VERDICT.dtype)])


def table_rows(scores: Scores, kept: NDArray[np.bool_]) -> bytes:
    whole, fraction = np.divmod(np.abs(scores["score"]), UNITS)
    rows = np.empty(len(scores), _ROW)
    rows["whole"] = _WHOLE.take(whole + _WHOLES * (scores["score"] < 0))
    rows["fraction"] = _FRACTION.take(fraction)
    rows["verdict"] = _VERDICT.take(np.where(kept, len(Reason), scores["reason"]))
    return rows.tobytes().translate(None, b"\0")
