"""Choose the lines that join a domain which is given as a list of terms."""

from functools import lru_cache
from statistics import median

import ahocorasick
import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.domain.counts import CorpusPartition
from onmt_modular.filtering.domain.frequency_index import Floats, Mask
from onmt_modular.text.words import words

# In a term list, fewer lines than this share end like a sentence, and the median line is short.
_SENTENCE_ENDS = ".?!:;。？！：；"
_MAX_SENTENCE_SHARE = 0.05
_MAX_MEDIAN_TERM_BYTES = 40

_MAX_COUNTED_TERM_BYTES = 16  # a longer term counts no more
_EXTRA_LINE_CHARACTERS = 40  # added to a line's length, so that one term does not make it dense
_SEED_SHARE = 0.02  # of the corpus: the lines densest in terms
# The threshold is a weighted mean of the median scores of the chosen lines and of the rest.
_CHOSEN_WEIGHT, _REST_WEIGHT = 0.55, 0.45
_MAX_SHARE_FACTOR = 2  # times the share that Otsu's criterion gives


def is_term_list(text: bytes) -> bool:
    """Return whether a text's lines are short, and hardly ever end like a sentence."""
    lines = text.decode().split("\n")[:-1]
    sentences = sum(line[-1] in _SENTENCE_ENDS for line in lines)
    median_bytes = median(map(len, text.split(b"\n")))
    return sentences < _MAX_SENTENCE_SHARE * len(lines) and median_bytes <= _MAX_MEDIAN_TERM_BYTES


class TermSelector:
    """Starts from the lines densest in terms, and then cuts in the gap between the two groups."""

    def __init__(self, terms: bytes, corpus: bytes) -> None:
        self._density = _term_density(terms, corpus)

    def first_choice(self, can_train: bool) -> Mask:
        """Return the lines to start from."""
        threshold = np.quantile(self._density, 1 - _SEED_SHARE) if can_train else 0
        return (self._density >= threshold) & (self._density > 0)

    def next_choice(self, partition: CorpusPartition, scores: Floats) -> Mask:
        """Return the lines for the next round."""
        chosen_median = np.median(scores[partition.chosen])
        rest_median = np.median(scores[~partition.chosen])
        between = _CHOSEN_WEIGHT * chosen_median + _REST_WEIGHT * rest_median
        # Only this limit ties the choice to the terms.
        max_share = _MAX_SHARE_FACTOR * self._densest_share(scores)
        chosen: Mask = scores > max(between, np.quantile(scores, max(0, 1 - max_share)))
        return chosen

    def _densest_share(self, scores: Floats) -> float:
        """Return the share of best lines that stands out most by its terms (Otsu's criterion)."""
        shares = np.arange(1, len(scores)) / len(scores)
        excess = np.cumsum(self._density[np.argsort(-scores)] - self._density.mean())[:-1]
        return float(shares[np.argmax(excess / np.sqrt(shares * (1 - shares)))])


def _term_density(terms: bytes, corpus: bytes) -> NDArray[np.float32]:
    """Return how much of each line is terms. Long ones count more, as few are common words."""
    finder = ahocorasick.Automaton()
    for term in terms.decode().lower().split("\n")[:-1]:
        finder.add_word(term, term)
    finder.make_automaton()

    def density(line: str) -> float:
        # A term may have an ending, but may not start inside a word.
        matches = ((last - len(term), term) for last, term in finder.iter(line))
        found = {term for before, term in matches if not _is_one_word(line[before : before + 2])}
        weight = sum(min(len(term.encode()), _MAX_COUNTED_TERM_BYTES) ** 2 for term in found)
        return float((weight / (len(line) + _EXTRA_LINE_CHARACTERS) ** 0.5) ** 0.5)

    lines = corpus.decode().lower().split("\n")[:-1]
    # The space gives every match a character before it.
    return np.array([density(f" {line}") for line in lines], np.float32)


@lru_cache(1 << 16)
def _is_one_word(text: str) -> bool:
    return words(text) == [text]
