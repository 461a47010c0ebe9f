"""Learning a domain's index from little text.

A small sample misses most of a domain's words, so the lines of the corpus that score best join it,
round by round, until their share settles. That share is the default threshold.
"""

from collections import Counter

import numpy as np

from onmt_modular.filtering import terms
from onmt_modular.filtering.frequency_index import Flags, FrequencyIndex, Numbers, Split, Text
from onmt_modular.filtering.strings import SLOTS, Strings

_MOST_ROUNDS, _SETTLED, _LARGE_SHARE = 8, 0.08, 0.1
_FEWEST_TO_JUDGE, _FEWEST_TO_LEARN = 10, 200  # lines of the sample, and of the corpus
_TERM_SEED = 0.02  # of the corpus: the lines richest in terms
_LEAST_RECALL = 0.3


def learn_index(domain: bytes, corpus: bytes, is_terms: bool) -> tuple[FrequencyIndex, float]:
    """From lines of each. Also the share of the corpus that seems to belong to the domain."""
    repeats = Counter(corpus.split(b"\n")[:-1])  # a line's copies must not vouch for it
    corpus = b"\n".join([*repeats, b""])
    found, occurs = (Strings.of(domain), Strings.of(corpus)), np.zeros(SLOTS, bool)
    for strings in found:
        occurs[strings.slots] = True
    numbers = occurs.cumsum() - 1
    sample, pool = (Text(strings, numbers) for strings in found)
    given = np.bincount(sample.ids, minlength=np.count_nonzero(occurs)).astype(np.float32)
    can_learn = (is_terms or len(sample) >= _FEWEST_TO_JUDGE) and len(pool) >= _FEWEST_TO_LEARN
    by_length = 2 * np.log(sample.length_shares() / pool.length_shares())
    by_length *= can_learn and not is_terms
    split = Split(pool, np.zeros(len(pool), bool), len(given), by_length)
    guide = _ByTerms(domain, corpus) if is_terms else _BySample(sample, given, split)
    chosen = guide.first_choice(can_learn)
    for number in range(_MOST_ROUNDS * can_learn):
        before = np.count_nonzero(chosen)
        if before in (0, len(pool)):
            break
        trial = Split(pool, chosen, len(given), by_length)
        if (better := guide.choice(trial, trial.corpus_scores(given + trial.chosen))) is None:
            break
        split, chosen = trial, better
        # A large domain is part of its own contrast at first, and is slow to start growing.
        may_settle = number > 0 or chosen.mean() < _LARGE_SHARE
        if may_settle and abs(np.count_nonzero(chosen) - before) <= _SETTLED * before:
            break
    weights = split.weights(given + split.chosen, less_rest=not can_learn)
    share = float(np.average(chosen, weights=list(repeats.values())))
    return FrequencyIndex.of(occurs, weights, by_length), share


class _BySample:
    """Chooses by how the sample's own lines score."""

    def __init__(self, sample: Text, given: Numbers, first: Split) -> None:
        self._sample, self._given, self._first = sample, given, first
        self._own = sample.scores(first.weights(given, 1), first.by_length)
        self._share = self._missed = 1.0

    def first_choice(self, can_learn: bool) -> Flags:
        sample, given, corpus = self._sample, self._given, self._first.corpus
        if len(sample) < _FEWEST_TO_JUDGE:
            return self._first.corpus_scores(given) > 0
        # A corpus that is mostly the domain is no contrast to it. That shows in how many of its
        # lines the sample's strings cover as well as they do three quarters of the sample.
        covered, usual = corpus.coverage(given > 0), np.quantile(sample.coverage(given > 1), 0.25)
        apparent = min(1, float(np.mean(covered > usual)) / 0.75)
        pairs_known = (given > 0)[corpus.ids[1::2]].mean(), (given > 1)[sample.ids[1::2]].mean()
        is_mostly_domain = apparent > 0.5 and pairs_known[0] > 0.8 * pairs_known[1]
        # Fewer than a hundred lines share little but function words.
        if (is_mostly_domain and len(sample) >= 100) or not can_learn:
            return (covered >= np.quantile(covered, 1 - apparent)) & (apparent > 0)
        bar = min(np.quantile(self._own, 0.25), 0.4 * np.median(self._own))
        return self._first.corpus_scores(given) > bar

    def choice(self, split: Split, scores: Numbers) -> Flags | None:
        """None, if the choice before was better."""
        # Lines of one sample share documents, so it is judged by the corpus's counts alone.
        held_out = self._sample.scores(split.weights(split.chosen), split.by_length)
        share, missed = _best_share(held_out, split.corpus_scores(split.chosen))
        # Growth that finds little more of the sample is drifting into a neighbouring domain.
        if share > 1.15 * self._share and missed > min(0.92 * self._missed, 0.27):
            return None
        self._share, self._missed = share, missed
        # If the corpus has none of the domain, any share would do; the floor keeps it small.
        floor = np.quantile(self._own, 0.01) - 0.25 * np.std(self._own)
        return (scores >= np.quantile(scores, 1 - share)) & (scores > floor)


class _ByTerms:
    """Chooses by the gap between the two groups, starting from the lines richest in terms."""

    def __init__(self, listed: bytes, corpus: bytes) -> None:
        self._richness = terms.richness(listed, corpus)

    def first_choice(self, can_learn: bool) -> Flags:
        bar = np.quantile(self._richness, 1 - _TERM_SEED) if can_learn else 0
        return (self._richness >= bar) & (self._richness > 0)

    def choice(self, split: Split, scores: Numbers) -> Flags:
        halfway = 0.55 * np.median(scores[split.lines]) + 0.45 * np.median(scores[~split.lines])
        # Nothing else ties the choice to the terms: at most twice the share of best lines that
        # stands out most by them (Otsu's criterion).
        shares = np.arange(1, len(scores)) / len(scores)
        excess = np.cumsum(self._richness[np.argsort(-scores)] - self._richness.mean())[:-1]
        richest = shares[np.argmax(excess / np.sqrt(shares * (1 - shares)))]
        chosen: Flags = scores > max(halfway, np.quantile(scores, max(0, 1 - 2 * richest)))
        return chosen


def _best_share(domain: Numbers, corpus: Numbers) -> tuple[float, float]:
    """And how much of the domain it misses. Recall² over share goes as precision times recall."""
    recall = 1 - np.arange(len(domain)) / len(domain)
    recall -= 2 * np.sqrt(recall * (1 - recall) / len(domain))  # a small sample's luck
    share = 1 - np.searchsorted(np.sort(corpus), np.sort(domain)) / (len(corpus) + 1)
    best = np.argmax(recall**2 / share * (recall > _LEAST_RECALL))
    return float(share[best]), float(1 - recall[best])
