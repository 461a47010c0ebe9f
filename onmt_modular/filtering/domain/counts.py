"""The string counts that self-training works on, in tables of only the strings that occur."""

import numpy as np

from onmt_modular.filtering.domain.frequency_index import (
    LENGTH_CLASSES,
    STRINGS_PER_WORD,
    Floats,
    Integers,
    Mask,
    damped_string_counts,
    length_classes,
    length_divisors,
    string_weights,
)
from onmt_modular.filtering.domain.ngrams import HashedNgrams

_MIN_LENGTH_SHARE = 0.003  # added to each length class's share, so that none is impossible
_MIN_REST_STRINGS = 20_000  # a smaller rest of the corpus is too little to contrast the domain with


class NumberedLines:
    """Lines whose strings are numbered from 0."""

    def __init__(self, ngrams: HashedNgrams, id_of_slot: Integers) -> None:
        self.ids = id_of_slot.take(ngrams.slots.T.ravel())  # each word, and then its bigram
        self.lengths = ngrams.lengths
        self._length_classes = length_classes(ngrams.lengths)
        self._divisors = length_divisors(ngrams.lengths)
        self._line_starts = STRINGS_PER_WORD * ngrams.line_starts

    def __len__(self) -> int:
        return len(self.lengths)

    @property
    def bigram_ids(self) -> Integers:
        return self.ids[1::STRINGS_PER_WORD]

    def scores(self, weights: Floats, length_terms: Floats, ids: Integers | None = None) -> Floats:
        """Score each line as `FrequencyIndex` does. `ids`, if given, replace the strings' own."""
        sums = np.add.reduceat(weights.take(self.ids if ids is None else ids), self._line_starts)
        scores: Floats = (sums + length_terms[self._length_classes]) / self._divisors
        return scores

    def coverage(self, is_known: Mask) -> Floats:
        """Return the share of each line's strings that are known."""
        counts = np.add.reduceat(is_known.take(self.ids), self._line_starts, dtype=np.int64)
        shares: Floats = counts / damped_string_counts(self.lengths)
        return shares

    def length_shares(self) -> Floats:
        """Return the share of the lines in each length class."""
        counts = np.bincount(self._length_classes, minlength=LENGTH_CLASSES)
        return counts / len(self) + _MIN_LENGTH_SHARE


class CorpusPartition:
    """The corpus's string counts, in the lines chosen as the domain's and in the rest."""

    def __init__(
        self, corpus: NumberedLines, chosen: Mask, vocabulary_size: int, length_terms: Floats
    ) -> None:
        self.corpus = corpus
        self.chosen = chosen
        self.length_terms = length_terms
        # The strings of chosen lines get a second range of ids, so that one pass counts both parts.
        shifts = np.where(chosen, vocabulary_size, 0)
        self._ids = corpus.ids + np.repeat(shifts, STRINGS_PER_WORD * corpus.lengths)
        counts = np.bincount(self._ids, minlength=2 * vocabulary_size).astype(np.float32)
        self.rest_counts, self.chosen_counts = counts.reshape(2, -1)

    def weights(
        self, domain_counts: Floats, leave_out_of_domain: int = 0, leave_out_of_rest: int = 0
    ) -> Floats:
        """Return the strings' weights, with that many of each left out of either count."""
        inside = np.maximum(domain_counts - leave_out_of_domain, 0)
        rest = np.maximum(self.rest_counts - leave_out_of_rest, 0)
        rest_size = float(self.rest_counts.sum())
        # A small rest is filled up with a prior: text that has each string half as often as the
        # domain does, and some strings that the domain lacks.
        prior_size = max(0.0, _MIN_REST_STRINGS - rest_size)
        outside = rest * np.float32(domain_counts.sum() / (rest_size + prior_size))
        if prior_size:
            outside += (inside + 1) * np.float32(prior_size / _MIN_REST_STRINGS / 2)
        return string_weights(inside, outside)

    def leave_one_out_scores(self, domain_counts: Floats) -> Floats:
        """Score each line of the corpus without its own counts, which would confirm its place."""
        for_rest = self.weights(domain_counts, leave_out_of_rest=1)
        for_chosen = self.weights(domain_counts, leave_out_of_domain=1)
        weights = np.concatenate([for_rest, for_chosen])
        return self.corpus.scores(weights, self.length_terms, self._ids)
