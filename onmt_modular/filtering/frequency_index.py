"""String-frequency-index classification: is a line's wording the domain's, or the corpus's?

The index holds, for each string, how much more frequent it is in the domain than in the rest of
the corpus. A small sample misses most of a domain's words, so the lines that score best join it,
round by round, until their share of the corpus settles. That share is the default threshold.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering import terms
from onmt_modular.filtering.spool import Lines
from onmt_modular.filtering.strings import SLOTS, Strings

Numbers = NDArray[np.floating[Any]]
Chosen = NDArray[np.bool_]  # for each line of the corpus
Choose = Callable[["_Round", Numbers], Chosen | None]  # None ends the rounds before this one

_UNSEEN = 0.3  # added to each count
_EMPHASIS = 1.3  # a few telling strings outweigh many slight ones
_LEVELS = 256  # in a weight of 1
_LENGTH_CLASSES, _RAREST_LENGTH = 24, 0.003
_MOST_ROUNDS, _SETTLED, _LARGE_SHARE = 8, 0.08, 0.1
_LEAST_REST = 20_000  # strings
_FEWEST_TO_JUDGE, _FEWEST_TO_LEARN = 10, 200  # lines of the sample, and of the corpus
_TERM_SEED = 0.02  # of the corpus: the lines richest in terms
_LEAST_RECALL = 0.3


@dataclass(frozen=True)
class FrequencyIndex:
    weights: NDArray[np.int16]  # [SLOTS]
    by_length: Numbers  # [_LENGTH_CLASSES]

    def scores(self, lines: Lines) -> Numbers:
        parts = map(Strings.of, Strings.in_parts(lines))
        sums, sizes = np.hstack([(part.sums(self.weights), part.sizes) for part in parts])
        return (sums / _LEVELS + self.by_length[_length_class(sizes)]) / _divisor(sizes)


class _Text:
    """Lines whose strings are numbered from 0, so that tables need hold only those that occur."""

    def __init__(self, strings: Strings, numbers: NDArray[np.int64]) -> None:
        self.ids = numbers.take(strings.slots.T.ravel())
        self.sizes, self.classes = strings.sizes, _length_class(strings.sizes)
        self._firsts, self._divisors = 2 * strings.firsts, _divisor(strings.sizes)

    def scores(
        self, table: Numbers, by_length: Numbers, ids: NDArray[np.int64] | None = None
    ) -> Numbers:
        sums = np.add.reduceat(table.take(self.ids if ids is None else ids), self._firsts)
        result: Numbers = (sums + by_length[self.classes]) / self._divisors
        return result

    def coverage(self, known: Chosen) -> Numbers:
        counts = np.add.reduceat(known.take(self.ids), self._firsts, dtype=np.int64)
        shares: Numbers = counts / (2 * self.sizes + 6)
        return shares

    def length_shares(self) -> Numbers:
        return (
            np.bincount(self.classes, minlength=_LENGTH_CLASSES) / len(self.sizes) + _RAREST_LENGTH
        )


class _Round:
    """The corpus, split into the lines `chosen` as the domain's and the rest."""

    def __init__(
        self, corpus: _Text, chosen: NDArray[np.bool_], strings: int, by_length: Numbers
    ) -> None:
        self.corpus, self.lines, self.by_length = corpus, chosen, by_length
        self._ids = corpus.ids + np.repeat(chosen * strings, 2 * corpus.sizes)
        counts = np.bincount(self._ids, minlength=2 * strings).astype(np.float32)
        self.rest, self.chosen = counts.reshape(2, -1)

    def weights(self, domain: Numbers, less_domain: int = 0, less_rest: int = 0) -> Numbers:
        inside, rest = np.maximum(domain - less_domain, 0), np.maximum(self.rest - less_rest, 0)
        # A small rest is filled up with imagined text, which has a string half as often as the
        # domain does, and some that the domain lacks.
        size, imagined = float(self.rest.sum()), max(0.0, _LEAST_REST - float(self.rest.sum()))
        outside = rest * np.float32(domain.sum() / (size + imagined))
        if imagined:
            outside += (inside + 1) * np.float32(imagined / _LEAST_REST / 2)
        ratios = np.log((inside + np.float32(_UNSEEN)) / (outside + np.float32(_UNSEEN)))
        result: Numbers = ratios * np.exp(np.log(np.abs(ratios) + 1e-20) * (_EMPHASIS - 1))
        return result

    def corpus_scores(self, domain: Numbers) -> Numbers:
        """Each line without its own counts, or it would only confirm its place."""
        table = np.concatenate([self.weights(domain, less_rest=1), self.weights(domain, 1)])
        return self.corpus.scores(table, self.by_length, self._ids)


def learn_index(domain: bytes, corpus: bytes, is_terms: bool) -> tuple[FrequencyIndex, float]:
    """From lines of each. Also the share of the corpus that seems to belong to the domain."""
    repeats = Counter(corpus.split(b"\n")[:-1])  # a line's copies must not vouch for it
    corpus = b"\n".join([*repeats, b""])
    found = Strings.of(domain), Strings.of(corpus)
    occurs = np.zeros(SLOTS, bool)
    for strings in found:
        occurs[strings.slots] = True
    numbers = occurs.cumsum() - 1
    sample, pool = (_Text(strings, numbers) for strings in found)
    given = np.bincount(sample.ids, minlength=np.count_nonzero(occurs)).astype(np.float32)
    can_judge = not is_terms and len(sample.sizes) >= _FEWEST_TO_JUDGE
    can_learn = (is_terms or can_judge) and len(repeats) >= _FEWEST_TO_LEARN
    by_length = (
        2 * np.log(sample.length_shares() / pool.length_shares()) * (can_judge and can_learn)
    )
    split = _Round(pool, np.zeros(len(repeats), bool), len(given), by_length)
    chosen, choose = (
        _by_terms(terms.richness(domain, corpus), can_learn)
        if is_terms
        else _by_sample(sample, given, split, can_judge, can_learn)
    )
    for number in range(_MOST_ROUNDS * can_learn):
        before = np.count_nonzero(chosen)
        if before in (0, len(chosen)):
            break
        trial = _Round(pool, chosen, len(given), by_length)
        if (better := choose(trial, trial.corpus_scores(given + trial.chosen))) is None:
            break
        split, chosen = trial, better
        # A large domain is part of its own contrast at first, and is slow to start growing.
        may_settle = number > 0 or chosen.mean() < _LARGE_SHARE
        if may_settle and abs(np.count_nonzero(chosen) - before) <= _SETTLED * before:
            break
    final = split.weights(given + split.chosen, less_rest=not can_learn)
    weights = np.zeros(SLOTS, np.int16)
    weights[occurs] = np.rint(final.clip(-60, 60) * _LEVELS)
    return FrequencyIndex(weights, by_length), float(
        np.average(chosen, weights=list(repeats.values()))
    )


def _by_sample(
    sample: _Text, given: Numbers, first: _Round, can_judge: bool, can_learn: bool
) -> tuple[Chosen, Choose]:
    own, scores = (
        sample.scores(first.weights(given, 1), first.by_length),
        first.corpus_scores(given),
    )
    floor = np.quantile(own, 0.01) - 0.25 * np.std(own)
    # A corpus that is mostly the domain is no contrast to it. That shows in how many of its lines
    # are as well covered by the sample's strings as the better three quarters of the sample.
    covered = first.corpus.coverage(given > 0)
    apparent = min(1, np.mean(covered > np.quantile(sample.coverage(given > 1), 0.25)) / 0.75)

    last_share, last_missed = 1.0, 1.0

    def choose(split: _Round, scores: Numbers) -> Chosen | None:
        nonlocal last_share, last_missed
        # Lines of one sample share documents, so it is judged by the corpus's counts alone.
        held_out = sample.scores(split.weights(split.chosen), split.by_length)
        share, missed = _best_share(held_out, split.corpus_scores(split.chosen))
        # Growth that finds little more of the sample is drifting into a neighbouring domain.
        if share > 1.15 * last_share and missed > min(0.92 * last_missed, 0.27):
            return None
        last_share, last_missed = share, missed
        # If the corpus has none of the domain, any share would do; the floor keeps it small.
        return (scores >= np.quantile(scores, 1 - share)) & (scores > floor)

    pairs_known = [
        (given > n).take(t.ids[1::2]).mean() for n, t in enumerate((first.corpus, sample))
    ]
    is_mostly_domain = apparent > 0.5 and pairs_known[0] > 0.8 * pairs_known[1]
    is_mostly_domain &= len(own) >= 100  # fewer lines share little but function words
    if can_judge and (is_mostly_domain or not can_learn):
        return (covered >= np.quantile(covered, 1 - apparent)) & (apparent > 0), choose
    bar = min(np.quantile(own, 0.25), 0.4 * np.median(own))
    return scores > (bar if can_judge else 0), choose


def _by_terms(richness: Numbers, can_learn: bool) -> tuple[Chosen, Choose]:
    def choose(split: _Round, scores: Numbers) -> Chosen:
        halfway = 0.55 * np.median(scores[split.lines]) + 0.45 * np.median(scores[~split.lines])
        # Nothing else ties the chosen lines to the terms.
        most = min(1, 2 * _richest_share(scores, richness))
        return scores > max(halfway, np.quantile(scores, 1 - most))

    return (richness >= np.quantile(richness, 1 - _TERM_SEED) * can_learn) & (richness > 0), choose


def _best_share(domain: Numbers, corpus: Numbers) -> tuple[float, float]:
    """And how much of the domain it misses. Recall² over share goes as precision times recall."""
    recall = 1 - np.arange(len(domain)) / len(domain)
    share = (len(corpus) + 1 - np.searchsorted(np.sort(corpus), np.sort(domain))) / (
        len(corpus) + 1
    )
    recall -= 2 * np.sqrt(recall * (1 - recall) / len(domain))  # a small sample's luck
    best = np.argmax(recall**2 / share * (recall > _LEAST_RECALL))
    return float(share[best]), float(1 - recall[best])


def _richest_share(scores: Numbers, richness: Numbers) -> float:
    """The share of best lines that stands out most by its terms (Otsu's criterion)."""
    shares = np.arange(1, len(scores)) / len(scores)
    excess = np.cumsum(richness[np.argsort(-scores)] - richness.mean())[:-1]
    return float(shares[np.argmax(excess / np.sqrt(shares * (1 - shares)))])


def _length_class(sizes: NDArray[np.int64]) -> NDArray[np.int64]:
    classes: NDArray[np.int64] = np.minimum(3 * np.log2(sizes) + 1e-9, _LENGTH_CLASSES - 1).astype(
        int
    )
    return classes


def _divisor(sizes: NDArray[np.int64]) -> Numbers:
    """Between a mean and a sum: a long line is surer, but its strings are not independent."""
    divisors: Numbers = (2.0 * sizes + 6) ** 0.6
    return divisors
