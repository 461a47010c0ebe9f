"""Text in capitals is translated as ordinary text, and given back in capitals."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from onmt_modular.text.tokenizers.tokenizer import Side
from onmt_modular.text.word_lists import WordList

_WORD = re.compile(r"(?<!\w)[^\W\d_]+(?:['’][^\W\d_]+)*(?!\w)")
_TWO_CAPITALS = re.compile(r"[A-ZÀ-ÞĀ-ž\u0386-\u03ab\u0400-\u042f\u0531-\u0556\u1e00-\u1eff]{2}")
_USAGE_SYNTAX = re.compile(r"[\[\]|=]")  # "[OPTION] FILE" is two names, and not a phrase.
_LONGEST_SYMBOL = 3  # Text in capitals may still have small letters in mg, kHz and the like.
_CAPITALS_PER_OTHER_WORD = 6  # or in a name such as McDonald
_COST_PER_PIECE = 2.3  # By Zipf's law, a piece's probability is about a tenth over its rank.
_FIRST_RANK = 10
# T5 has no piece for the word a, and writes it as a space and a letter.
_COST_OF_A_BARE_SPACE = 0.7
_REMEMBERED_WORDS = 1 << 14


@dataclass(frozen=True)
class Capitals:
    """Which parts of a sentence were in capitals."""

    is_whole: bool = False
    kept: frozenset[str] = frozenset()  # the words of such a sentence that were not
    runs: Sequence[tuple[int, int]] = ()  # the start and end of each, if it is not whole

    def apply(self, text: str) -> str:
        """Write text in capitals, but for the words that the source did not."""
        return re.sub(
            r"\w+", lambda word: word[0] if word[0] in self.kept else word[0].upper(), text
        )


class Truecaser:
    """Gives each word the case in which a vocabulary finds it likeliest."""

    def __init__(self, side: Side, word_list: WordList | None) -> None:
        self._side, self._word_list = side, word_list
        self._usual_case = lru_cache(_REMEMBERED_WORDS)(self._likeliest)

    def __call__(self, text: str) -> tuple[str, Capitals]:
        """Return text of the same length in ordinary case, and what was in capitals."""
        if not _TWO_CAPITALS.search(text):
            return text, Capitals()
        words = list(_WORD.finditer(text))
        capitals = [word for word in words if _is_capitals(word[0])]
        others = [word[0] for word in words if not _is_capitals(word[0])]
        long_others = sum(len(word) > _LONGEST_SYMBOL for word in others)
        has_few_names = long_others * _CAPITALS_PER_OTHER_WORD <= len(capitals)
        is_whole = len(capitals) > len(others) and has_few_names
        runs = [capitals] if is_whole else [run for run in _runs(words) if self._is_emphasis(run)]
        characters = list(text)
        for word in (word for run in runs for word in run):
            usual = self._usual_case(word[0])
            characters[word.start() : word.end()] = (
                word[0][0] + usual[1:] if word is words[0] else usual
            )
        recased = "".join(characters)
        if recased == text:
            return text, Capitals()
        if is_whole:
            return recased, Capitals(is_whole=True, kept=frozenset(others))
        return recased, Capitals(runs=[(run[0].start(), run[-1].end()) for run in runs])

    def _is_emphasis(self, run: list[re.Match[str]]) -> bool:
        """Tell a run of ordinary words from acronyms, and from a word to type, such as DELETE."""
        ordinary = [
            word[0] for word in run if len(word[0]) > 1 and self._usual_case(word[0]).islower()
        ]
        if len(ordinary) != 1:
            return bool(ordinary)
        is_heading = run[0].start() == 0 and run[0].string[run[-1].end() :].startswith((":", "!"))
        is_negation = self._word_list and self._word_list.negation.fullmatch(ordinary[0].lower())
        return bool(is_heading or is_negation)

    def _likeliest(self, word: str) -> str:
        small = "".join(c.lower() if len(c.lower()) == 1 else c for c in word)
        return min([small, word[0] + small[1:], word], key=self._cost)

    def _cost(self, word: str) -> float:
        """Estimate minus the log-probability. Vocabularies list their frequent pieces first."""
        cost = 0.0
        for piece in self._side.segmenter.split(f" {word}"):
            if piece == "▁":
                cost += _COST_OF_A_BARE_SPACE
            else:
                rank = self._side.index.get(piece, len(self._side.vocabulary))
                cost += _COST_PER_PIECE + math.log(rank + _FIRST_RANK)
        return cost


def _is_capitals(word: str) -> bool:
    return word.replace("ß", "").isupper()


def _runs(words: list[re.Match[str]]) -> list[list[re.Match[str]]]:
    runs: list[list[re.Match[str]]] = [[]]
    for word in words:
        if not _is_capitals(word[0]):
            runs.append([])
        elif runs[-1] and _USAGE_SYNTAX.search(word.string, runs[-1][-1].end(), word.start()):
            runs.append([word])
        else:
            runs[-1].append(word)
    return [run for run in runs if run]
