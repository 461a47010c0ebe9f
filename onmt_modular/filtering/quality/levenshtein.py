"""The paper's quality score: translate one side, and compare the result with the other side.

    score = 1 - Levenshtein distance(translation, other side) / the longer one's length

Distance and length count characters. With a model for each direction, the score is their mean.
"""

from collections.abc import Sequence

import numpy as np
from rapidfuzz.distance.Levenshtein import normalized_similarity

from onmt_modular.filtering.quality.scoring_model import ScoringModel
from onmt_modular.filtering.scores import Reason, Scores, pack_scores
from onmt_modular.formats.lines import Pair

PAPERS_SHARE = 0.97  # the paper keeps 5,710,080 of 5,899,520 pairs


def levenshtein_scores(models: Sequence[ScoringModel], beam: int, pairs: Sequence[Pair]) -> Scores:
    """Return each pair's similarity, from 0 to 1."""
    similarities = []
    for model in models:
        sources, references = zip(*map(model.oriented, pairs), strict=True)
        translations = model.translate(sources, beam)
        similarities.append(list(map(normalized_similarity, translations, references)))
    return pack_scores(np.mean(similarities, 0), Reason.DISSIMILAR, by_model=True)
