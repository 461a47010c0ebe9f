"""A domain that is given as a list of terms."""

from functools import lru_cache
from statistics import median

import ahocorasick
import numpy as np
from numpy.typing import NDArray

from onmt_modular.text.words import words

_TERM_BYTES = 40
_LONGEST_COUNTED = 16  # bytes


def is_term_list(text: bytes) -> bool:
    """Short lines, and hardly a sentence's end."""
    lines = text.decode().split("\n")[:-1]
    ended = sum(line[-1] in ".?!:;。？！：；" for line in lines)
    return ended < 0.05 * len(lines) and median(map(len, text.split(b"\n"))) <= _TERM_BYTES


@lru_cache(1 << 16)
def _is_word(text: str) -> bool:
    return words(text) == [text]


def richness(terms: bytes, corpus: bytes) -> NDArray[np.float32]:
    """How much of each line is terms. Long ones count more, being less often common words."""
    finder = ahocorasick.Automaton()
    for term in terms.decode().lower().split("\n")[:-1]:
        finder.add_word(term, term)
    finder.make_automaton()

    def of(line: str) -> float:
        # A term may have an ending, but may not start inside a word.
        matches = ((last - len(term), term) for last, term in finder.iter(line))
        found = {term for at, term in matches if not _is_word(line[at : at + 2])}
        weight = sum(min(len(term.encode()), _LONGEST_COUNTED) ** 2 for term in found)
        return float((weight / (len(line) + 40) ** 0.5) ** 0.5)

    return np.array(
        [of(f" {line}") for line in corpus.decode().lower().split("\n")[:-1]], np.float32
    )
