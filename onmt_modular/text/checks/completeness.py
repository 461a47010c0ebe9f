"""Checks for a translation that is empty, cut short, padded, looping or left untranslated."""

import math
import re
from functools import lru_cache
from itertools import pairwise

from onmt_modular.text.checks.problem import CheckedText, Problem
from onmt_modular.text.scripts import HAN

_HAN = re.compile(f"[{HAN}]")
_KANA_OR_HANGUL = re.compile("[\u3040-\u30ff\uac00-\ud7af]")
_LETTERS_PER_HAN, _LETTERS_PER_SYLLABLE = 3.0, 1.8
_ENDS_A_SENTENCE = re.compile(r"[.!?。！？]\W{0,3}$")

# The log of the ratio of lengths strays by about sqrt(_NOISE² + _NOISE_PER_LETTER² / letters).
# These, and the limits in multiples of that spread, were chosen on the train and valid news.
_NOISE, _NOISE_PER_LETTER = 0.14, 0.8
_CUT_BELOW, _CUT_BELOW_IF_FRAGMENT, _ADDED_ABOVE = -2.9, -1.0, 4.0
_UNKNOWN_LANGUAGE_NOISE = 0.25  # in place of _NOISE, where the usual ratio is not known

_LONGEST_LOOP = 30  # words
_LOOP_INSIDE_A_WORD = re.compile(r"([^\s\d]{1,8}?)\1{4}")
_REMEMBERED_WORDS = 1 << 14  # That pattern is slow, and most words come again.
_FEWEST_COPIED_WORDS, _COPIED_SHARE, _COPIED_RUN = 3, 0.6, 5


def check_completeness(
    source: CheckedText, translation: CheckedText, may_copy: bool
) -> list[Problem]:
    if not any(map(str.isalnum, translation.text)):
        return [Problem("empty", "the model wrote nothing")]
    if (repeated := _repeated_phrase(translation)) and not _repeated_phrase(source):
        return [Problem("loop", f"“{repeated}” is repeated", in_translation=repeated)]
    if not may_copy and (copied := _copied_text(source, translation)):
        return [Problem("untranslated", f"text is copied, from “{copied}”", copied, copied)]
    deviation = length_deviation(source, translation)
    lacks_start = source.text[:1].isupper() and translation.text[0].islower()
    lacks_end = _ENDS_A_SENTENCE.search(source.text) and translation.text[-1].isalpha()
    if deviation < (_CUT_BELOW_IF_FRAGMENT if lacks_start or lacks_end else _CUT_BELOW):
        return [Problem("cut", "it is much shorter than the source")]
    if deviation > _ADDED_ABOVE:
        return [Problem("added", "it is much longer than the source")]
    return []


def length_deviation(source: CheckedText, translation: CheckedText) -> float:
    """Return how many standard deviations longer than expected the translation is."""
    expected, noise = _length(source.text), _UNKNOWN_LANGUAGE_NOISE
    if source.word_list and translation.word_list:
        expected *= translation.word_list.relative_length / source.word_list.relative_length
        noise = _NOISE
    spread = math.sqrt(noise**2 + _NOISE_PER_LETTER**2 / expected)
    return math.log(_length(translation.text) / expected) / spread


def _length(text: str) -> float:
    """Return a length in characters, or about as many as an alphabet would need."""
    length: float = max(1, len(text))
    if not text.isascii():
        length += (_LETTERS_PER_HAN - 1) * len(_HAN.findall(text))
        length += (_LETTERS_PER_SYLLABLE - 1) * len(_KANA_OR_HANGUL.findall(text))
    return length


def _repeated_phrase(side: CheckedText) -> str:
    """Return a phrase that stands twice in a row, a word three times, or letters five."""
    if letters := next(filter(None, map(_repeated_letters, side.lower.split())), ""):
        return letters
    words = side.lower.replace(",", " ").replace(".", " ").split()
    pairs = list(pairwise(words))
    if len(set(pairs)) == len(pairs):
        return ""
    for period in range(1, min(_LONGEST_LOOP, len(words) // 2) + 1):
        run = 0
        for at in range(period, len(words)):
            run = run + 1 if words[at] == words[at - period] else 0
            phrase = " ".join(words[at - period + 1 : at + 1]) if run >= max(2, period) else ""
            if any(map(str.isalpha, phrase)):
                return phrase
    return ""


@lru_cache(_REMEMBERED_WORDS)
def _repeated_letters(word: str) -> str:
    found = _LOOP_INSIDE_A_WORD.search(word)
    return found[1] if found else ""


def _copied_text(source: CheckedText, translation: CheckedText) -> str:
    """Return the start of source text that stands in the translation too. Names do not count."""
    ordinary = [word for word in source.written_words if word.islower() and len(word) > 1]
    written = set(translation.written_words)
    copied = sum(word in written for word in ordinary)
    is_identical = copied >= 2 and source.words == translation.words
    if copied < _FEWEST_COPIED_WORDS and not is_identical:
        return ""
    tokens = source.text.split()
    if copied >= _COPIED_SHARE * len(ordinary):
        return " ".join(tokens[:_COPIED_RUN])
    for start in range(len(tokens) - _COPIED_RUN + 1):
        run = tokens[start : start + _COPIED_RUN]
        is_prose = all(word.isalpha() and word.islower() for word in run)
        if is_prose and " ".join(run) in translation.text:
            return " ".join(run)
    return ""
