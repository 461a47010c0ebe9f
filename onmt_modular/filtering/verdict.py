"""From signals to the log odds that a pair is good, and to its likeliest fault."""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.scores import Reason

FAULTS = (Reason.MISMATCH, Reason.WRONG_LANGUAGE, Reason.CUT_OFF, Reason.GARBLED)
THRESHOLD = 0.5  # above even odds: a bad pair does more harm than a good one does good
WEIGHTS_FILE = Path(__file__).with_name("verdict.json")

Signals = Mapping[str, float]
# For each signal and for "bias", its weight in the log odds of each fault against none.
Weights = Mapping[str, Sequence[float]]

_PLAIN_FAULT = -10.0
_SURELY_FOREIGN = 0.9
# Between these, the cheap signals leave a pair to the model.
_SURELY_BAD, _SURELY_GOOD = -2.0, 2.5


@cache
def stored_weights(stage: str) -> Weights:
    """Made by tools/fit_quality.py."""
    return dict(json.loads(WEIGHTS_FILE.read_bytes())[stage])


def verdicts(
    signals: Sequence[Signals], weights: Weights
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    values = np.array([[each.get(name, 1) for name in weights] for each in signals], float)
    # Not a matrix product, whose rounding would depend on the machine and the other rows.
    odds = (values.reshape(-1, len(weights), 1) * np.array(list(weights.values()))).sum(1)
    scores, reasons = -np.logaddexp.reduce(odds, 1), np.array(FAULTS, np.uint8)[odds.argmax(1)]
    for at, each in enumerate(signals):
        if each["identical"] or each["foreign"] >= _SURELY_FOREIGN:
            scores[at] = min(scores[at], _PLAIN_FAULT)
            reasons[at] = Reason.COPY if each["identical"] else Reason.WRONG_LANGUAGE
    return scores, reasons


def is_doubtful(scores: NDArray[np.float64], trusts_no_pair: bool) -> NDArray[np.bool_]:
    """A corpus that is small, or hardly ever right, teaches the cheap signals too little."""
    if trusts_no_pair:
        return scores > _PLAIN_FAULT
    return (scores > _SURELY_BAD) & (scores < _SURELY_GOOD)
