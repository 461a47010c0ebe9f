"""The paper's quality score: translate each side, and compare the result with the other side."""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance.Levenshtein import normalized_similarity

from onmt_modular.filtering.judge import Judge
from onmt_modular.filtering.scores import Reason, Scores, rows
from onmt_modular.formats.lines import Pair

PAPERS_SHARE = 0.97  # it keeps 5,710,080 of 5,899,520 pairs


def similarities(judges: Sequence[Judge], beam: int, pairs: Sequence[Pair]) -> Scores:
    """One less the edit distance in characters over the longer length; the mean of the judges."""
    found = []
    for judge in judges:
        sources, references = zip(*map(judge.facing, pairs), strict=True)
        translations = judge.translate(sources, beam)
        found.append(list(map(normalized_similarity, translations, references)))
    return rows(np.mean(found, 0), Reason.DISSIMILAR, by_model=True)
