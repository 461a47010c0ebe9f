"""Estimate a translation's chrF without a reference.

The weights were chosen on valid lines of six English-German domains. For other models and
languages, rely on the order of the scores and not on their size.
"""

import math
from collections.abc import Sequence

from onmt_modular.translation.retries import Candidate

_BASE = 14.0
_PER_LOG_SURPRISAL = -22.0
_LEAST_SURPRISAL = 0.02  # nats per piece
# A model is surest of the pieces inside a word, so text in many short pieces is overrated.
_PER_CHARACTER_IN_A_PIECE = 4.0
_PER_SHARE_OF_DIGITS = 30.0
_PER_LENGTH_DEVIATION = -1.0
_IF_FLAGGED = -10.0
_BEST = 100.0


def estimated_chrf(candidates: Sequence[Candidate]) -> float:
    """Return the mean estimate of a line's sentences, weighted by length. Copied text has 100."""
    if not candidates:
        return _BEST
    lengths = [len(candidate.decoded.pieces) + 1 for candidate in candidates]
    total = sum(map(math.prod, zip(map(_estimate, candidates), lengths, strict=True)))
    return round(min(_BEST, max(0.0, total / sum(lengths))), 2)


def _estimate(candidate: Candidate) -> float:
    if candidate.decoded.is_empty:
        return 0.0
    text, checker = candidate.decoded.text, candidate.engine.pipeline.checker
    surprisal = max(0.0, -candidate.hypothesis.score) + _LEAST_SURPRISAL
    return (
        _BASE
        + _PER_LOG_SURPRISAL * math.log(surprisal)
        + _PER_CHARACTER_IN_A_PIECE * len(text) / (len(candidate.decoded.pieces) + 1)
        + _PER_SHARE_OF_DIGITS * sum(map(str.isdigit, text)) / len(text)
        + _PER_LENGTH_DEVIATION
        * abs(checker.length_deviation(candidate.sentence.masked.text, text))
        + (_IF_FLAGGED if candidate.problems else 0.0)
    )
