"""A multinomial logistic regression, from a pair's features to the kinds of noise.

For each kind k, z_k = Σ coefficient · feature is its log odds against a good pair. The pair scores
the log odds that it is good, -log Σ exp(z_k), and the largest z_k names the reason to drop it.
"""

import json
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.scores import Reason

FAULTS = (Reason.MISMATCH, Reason.WRONG_LANGUAGE, Reason.CUT_OFF, Reason.GARBLED)
THRESHOLD = 0.5  # above even odds, since a bad pair does more harm than a good one does good
# tools/release/fit_quality.py writes this. Its hash is part of the identity of stored scores.
COEFFICIENTS_FILE = Path(__file__).with_name("classifier.json")

Features = Mapping[str, float]
# For each feature, and for "bias", one coefficient for each of FAULTS.
Coefficients = Mapping[str, Sequence[float]]

_RULE_SCORE = -10.0  # the most that a copy, or a pair in the wrong language, can score
_SURELY_FOREIGN = 0.9  # as a share of a side's text
# Between these scores, the surface features leave a pair to the translation model.
_SURELY_BAD, _SURELY_GOOD = -2.0, 2.5


@cache
def stored_coefficients(stage: str) -> Coefficients:
    """Return those of "cheap" (surface features) or of "full" (with the model's features too)."""
    return dict(json.loads(COEFFICIENTS_FILE.read_bytes())[stage])


def classify(
    pairs: Sequence[Features], coefficients: Coefficients
) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
    """Return each pair's score and its likeliest fault."""
    # "bias" is the only name that the features lack.
    values = np.array([[pair.get(name, 1) for name in coefficients] for pair in pairs], float)
    matrix = np.array(list(coefficients.values()))  # [features, faults]
    # This is not a matrix product, whose rounding would depend on the machine and the other rows.
    log_odds = (values.reshape(-1, len(coefficients), 1) * matrix).sum(1)
    scores = -np.logaddexp.reduce(log_odds, 1)
    reasons = np.array(FAULTS, np.uint8)[log_odds.argmax(1)]
    for at, features in enumerate(pairs):
        if features["identical"] or features["foreign"] >= _SURELY_FOREIGN:
            scores[at] = min(scores[at], _RULE_SCORE)
            reasons[at] = Reason.COPY if features["identical"] else Reason.WRONG_LANGUAGE
    return scores, reasons


def is_doubtful(scores: NDArray[np.float64], distrusts_surface: bool) -> NDArray[np.bool_]:
    """Return which pairs the translation model should see, given their surface scores."""
    if distrusts_surface:
        return scores > _RULE_SCORE
    return (scores > _SURELY_BAD) & (scores < _SURELY_GOOD)
