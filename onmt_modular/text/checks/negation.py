"""The check that a translation neither loses a negation nor adds one."""

import re
from bisect import bisect_left

from onmt_modular.text.checks.problem import CheckedText, Problem

# A word such as "impossible" can render a negation if it stands about where that did: within this
# many characters, once both sentences are stretched to one length. Chosen on valid news.
_NEAR = 40
# A longer sentence may well repeat a negation that its source has once.
_SHORT_SENTENCE = 10  # words
_STEM = 5  # letters that show two words to be the same in two languages


def check_negation(source: CheckedText, translation: CheckedText) -> list[Problem]:
    if source.word_list is None or translation.word_list is None:
        return []
    wanted = list(source.word_list.negation.finditer(source.lower))
    found = list(translation.word_list.negation.finditer(translation.lower))
    if len(wanted) == len(found):
        return []
    in_source, in_translation = _implicit_negations(source), _implicit_negations(translation)
    if len(wanted) > len(found):
        stems = {word[:_STEM] for word in source.words}
        # One that the source has too is the translation of that, and renders nothing else.
        spare = [
            word
            for word in in_translation
            if not (_is_near(word, in_source) or _has_cognate(word[0], stems))
        ]
        if len(wanted) > len(found) + sum(_is_near(word, wanted) for word in spare):
            lost = next((word for word in wanted if not _is_near(word, found)), wanted[0])[0]
            return [Problem("negation", f"“{lost}” may be lost", in_source=lost)]
    elif not in_source and (not wanted or len(source.words) <= _SHORT_SENTENCE):
        added = found[-1][0]
        return [Problem("negation", f"“{added}” is not in the source", in_translation=added)]
    return []


def _implicit_negations(side: CheckedText) -> list[re.Match[str]]:
    assert side.word_list is not None
    others = side.word_list.negation.sub(lambda found: " " * len(found[0]), side.lower)
    return list(side.word_list.implicit_negation.finditer(others))


def _has_cognate(word: str, stems: set[str]) -> bool:
    """Whether a word only looks negative, as "installé" does for "installed"."""
    return len(word) > _STEM and word[:_STEM].replace("é", "e") in stems


def _is_near(word: re.Match[str], others: list[re.Match[str]]) -> bool:
    """`others` are in the order of their text."""

    def place(other: re.Match[str]) -> int:
        return other.start() * len(word.string) // len(other.string)

    first = bisect_left(others, word.start() - _NEAR, key=place)
    return first < len(others) and place(others[first]) <= word.start() + _NEAR
