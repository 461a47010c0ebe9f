"""Choose the lines that join a domain which is given as running text.

The sample's own lines show how the domain scores, and so where to put the threshold.
"""

import numpy as np

from onmt_modular.filtering.domain.counts import CorpusPartition, NumberedLines
from onmt_modular.filtering.domain.frequency_index import Floats, Mask

MIN_SAMPLE_LINES = 10  # fewer show nothing about how the domain's scores spread

# The first threshold is the lower quartile of the sample's scores, or this part of their median.
_LOWER_QUARTILE = 0.25
_MEDIAN_FRACTION = 0.4

# A corpus is mostly the domain if more than this share of it seems so, and if the sample knows its
# bigrams nearly as well as the sample's own. A smaller sample shares little but function words.
_MOSTLY_DOMAIN_SHARE = 0.5
_MOSTLY_DOMAIN_BIGRAMS = 0.8
_MOSTLY_DOMAIN_SAMPLE_LINES = 100

# A choice is drifting into a neighbouring domain if it grows by this factor, while the share of the
# sample that it misses stays above this part of what it was, or above this level.
_DRIFT_GROWTH = 1.15
_DRIFT_MISS_RATIO = 0.92
_DRIFT_MISS_RATE = 0.27

# No line is chosen that scores this many standard deviations below this quantile of the sample. If
# the corpus has none of the domain, any share would do, and this floor keeps it small.
_FLOOR_DEVIATIONS = 0.25
_FLOOR_QUANTILE = 0.01

_MIN_RECALL = 0.3
_RECALL_STANDARD_ERRORS = 2  # taken off each recall, against a small sample's luck


class SampleSelector:
    """Chooses lines of the corpus by how the sample's own lines score."""

    def __init__(self, sample: NumberedLines, counts: Floats, start: CorpusPartition) -> None:
        self._sample = sample
        self._counts = counts
        self._start = start
        weights = start.weights(counts, leave_out_of_domain=1)
        self._sample_scores = sample.scores(weights, start.length_terms)
        self._last_share = 1.0
        self._last_miss_rate = 1.0

    def first_choice(self, can_train: bool) -> Mask:
        """Return the lines to start from."""
        if len(self._sample) < MIN_SAMPLE_LINES:
            return self._start.leave_one_out_scores(self._counts) > 0
        # A corpus that is mostly the domain is no contrast to it. That shows in how many of its
        # lines the sample's strings cover as well as they do three quarters of the sample.
        coverage = self._start.corpus.coverage(self._counts > 0)
        usual_coverage = np.quantile(self._sample.coverage(self._counts > 1), _LOWER_QUARTILE)
        share = min(1, float(np.mean(coverage > usual_coverage)) / (1 - _LOWER_QUARTILE))
        if not can_train or self._is_mostly_domain(share):
            return (coverage >= np.quantile(coverage, 1 - share)) & (share > 0)
        threshold = min(
            np.quantile(self._sample_scores, _LOWER_QUARTILE),
            _MEDIAN_FRACTION * np.median(self._sample_scores),
        )
        return self._start.leave_one_out_scores(self._counts) > threshold

    def next_choice(self, partition: CorpusPartition, scores: Floats) -> Mask | None:
        """Return the lines for the next round, or None if the last choice was better."""
        # A sample's lines share documents, so here it is held out: only the corpus's counts score.
        counts = partition.chosen_counts
        held_out = self._sample.scores(partition.weights(counts), partition.length_terms)
        share, miss_rate = _best_share(held_out, partition.leave_one_out_scores(counts))
        has_grown = share > _DRIFT_GROWTH * self._last_share
        finds_no_more = miss_rate > min(_DRIFT_MISS_RATIO * self._last_miss_rate, _DRIFT_MISS_RATE)
        if has_grown and finds_no_more:
            return None
        self._last_share = share
        self._last_miss_rate = miss_rate
        lowest = np.quantile(self._sample_scores, _FLOOR_QUANTILE)
        floor = lowest - _FLOOR_DEVIATIONS * np.std(self._sample_scores)
        return (scores >= np.quantile(scores, 1 - share)) & (scores > floor)

    def _is_mostly_domain(self, apparent_share: float) -> bool:
        known_in_corpus = (self._counts > 0)[self._start.corpus.bigram_ids].mean()
        known_in_sample = (self._counts > 1)[self._sample.bigram_ids].mean()
        return bool(
            apparent_share > _MOSTLY_DOMAIN_SHARE
            and known_in_corpus > _MOSTLY_DOMAIN_BIGRAMS * known_in_sample
            and len(self._sample) >= _MOSTLY_DOMAIN_SAMPLE_LINES
        )


def _best_share(domain_scores: Floats, corpus_scores: Floats) -> tuple[float, float]:
    """Return the share of the corpus to keep, and 1 - recall at that share.

    The share maximises recall² / share, which is proportional to precision times recall.
    """
    lines = len(domain_scores)
    recall = 1 - np.arange(lines) / lines
    recall -= _RECALL_STANDARD_ERRORS * np.sqrt(recall * (1 - recall) / lines)
    ranks = np.searchsorted(np.sort(corpus_scores), np.sort(domain_scores))
    share = 1 - ranks / (len(corpus_scores) + 1)
    best = np.argmax(np.where(recall > _MIN_RECALL, recall**2 / share, 0))
    return float(share[best]), float(1 - recall[best])
