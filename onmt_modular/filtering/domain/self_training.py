"""Learn a domain's index from little text, by self-training.

A small sample misses most of a domain's words. So the lines of the corpus that score best join it,
round by round, until their share settles. That share is what the filter keeps by default.
"""

from collections import Counter

import numpy as np

from onmt_modular.filtering.domain.counts import CorpusPartition, NumberedLines
from onmt_modular.filtering.domain.frequency_index import (
    LENGTH_CLASSES,
    Floats,
    FrequencyIndex,
    Mask,
)
from onmt_modular.filtering.domain.ngrams import SLOTS, HashedNgrams
from onmt_modular.filtering.domain.sample_selector import MIN_SAMPLE_LINES, SampleSelector
from onmt_modular.filtering.domain.terms import TermSelector

_MIN_CORPUS_LINES = 200  # for self-training
_MAX_ROUNDS = 8
_SETTLED_CHANGE = 0.08  # the relative change in the number of chosen lines that ends the rounds
# A domain with more of the corpus is part of its own contrast at first, and is slow to start
# growing. So it gets at least two rounds.
_LARGE_SHARE = 0.1
_LENGTH_WEIGHT = 2  # of the length term, against the weight of a string


def learn_index(domain: bytes, corpus: bytes, is_terms: bool) -> tuple[FrequencyIndex, float]:
    """Return the index, and the share of the corpus that seems to belong to the domain.

    `domain` and `corpus` are UTF-8 lines.
    """
    # Each line is counted once, so that its copies cannot vouch for it.
    copies = Counter(corpus.split(b"\n")[:-1])
    corpus = b"\n".join([*copies, b""])
    sample, pool, used_slots = _number_strings(domain, corpus)
    vocabulary_size = int(np.count_nonzero(used_slots))
    sample_counts = np.bincount(sample.ids, minlength=vocabulary_size).astype(np.float32)

    can_train = (is_terms or len(sample) >= MIN_SAMPLE_LINES) and len(pool) >= _MIN_CORPUS_LINES
    if can_train and not is_terms:
        length_terms = _LENGTH_WEIGHT * np.log(sample.length_shares() / pool.length_shares())
    else:
        length_terms = np.zeros(LENGTH_CLASSES)
    partition = CorpusPartition(pool, np.zeros(len(pool), bool), vocabulary_size, length_terms)
    selector = (
        TermSelector(domain, corpus)
        if is_terms
        else SampleSelector(sample, sample_counts, partition)
    )
    chosen = selector.first_choice(can_train)
    if can_train:
        partition, chosen = _self_train(selector, partition, chosen, sample_counts)

    weights = partition.weights(
        sample_counts + partition.chosen_counts, leave_out_of_rest=0 if can_train else 1
    )
    share = float(np.average(chosen, weights=list(copies.values())))
    return FrequencyIndex.of(used_slots, weights, length_terms), share


def _number_strings(domain: bytes, corpus: bytes) -> tuple[NumberedLines, NumberedLines, Mask]:
    """Number the strings of both texts together. Also return which slots they use."""
    domain_ngrams = HashedNgrams.of(domain)
    corpus_ngrams = HashedNgrams.of(corpus)
    used_slots = np.zeros(SLOTS, bool)
    used_slots[domain_ngrams.slots] = True
    used_slots[corpus_ngrams.slots] = True
    ids = used_slots.cumsum(dtype=np.int64) - 1
    return NumberedLines(domain_ngrams, ids), NumberedLines(corpus_ngrams, ids), used_slots


def _self_train(
    selector: SampleSelector | TermSelector,
    partition: CorpusPartition,
    chosen: Mask,
    sample_counts: Floats,
) -> tuple[CorpusPartition, Mask]:
    """Count and choose in turn. Return the last partition, and the lines chosen by its scores."""
    pool = partition.corpus
    for round_number in range(_MAX_ROUNDS):
        before = np.count_nonzero(chosen)
        if before in (0, len(pool)):
            break
        trial = CorpusPartition(pool, chosen, len(sample_counts), partition.length_terms)
        scores = trial.leave_one_out_scores(sample_counts + trial.chosen_counts)
        better = selector.next_choice(trial, scores)
        if better is None:
            break
        partition, chosen = trial, better
        may_settle = round_number > 0 or chosen.mean() < _LARGE_SHARE
        if may_settle and abs(np.count_nonzero(chosen) - before) <= _SETTLED_CHANGE * before:
            break
    return partition, chosen
