"""Where to cut coded text: into sentences, and a sentence that is too long into parts."""

import re
from bisect import bisect_right
from itertools import pairwise

from onmt_modular.text.abbreviations import goes_on
from onmt_modular.text.inline.segment import Kind

_CLOSERS = rf"""(?:["'”’»«“)\]{Kind.CLOSE}]|\s»){{0,8}}"""
_BETWEEN = rf"[\s{Kind.EMOJI}{Kind.LONE_TAG}]"
_OPENERS = rf"""(?:«\s|[-–—]\s|["'„“«»‘(\[¿¡{Kind.OPEN}{Kind.ACCELERATOR}]){{0,8}}+"""
_NEXT_WORD = rf"{_OPENERS}(?P<next>\w{{1,9}}|[{Kind.PLACEHOLDER}{Kind.CHARACTER}])"
_SENTENCE_END = re.compile(
    rf"""
      [.!?…؟۔।॥։።។]{_CLOSERS}
        (?=(?:{_BETWEEN}++|(?<={Kind.CLOSE})|(?={Kind.OPEN})){_NEXT_WORD})
    | [。！？]++[”’」』）】》〉){Kind.CLOSE}]*+(?!["'と]|って)  # but not within reported speech
    | \s(?=[•▪●◦])
    | (?<=\w)\s?{Kind.EMOJI}(?=[\s{Kind.EMOJI}]*+{_OPENERS}(?P<after_emoji>\w))
    """,
    re.VERBOSE,
)
_SHORT_BRACKETS = re.compile("[(（《【][^(（《【)）》】]{1,100}[)）》】]")
_WEAKER_BREAKS = [re.compile(mark) for mark in (r"[.!?;:]\s|[；：]", r",\s|[，、]", r"\s", ".")]


def sentence_ends(text: str, language: str | None = None) -> list[int]:
    """Return the offsets at which sentences end, outside short brackets."""
    candidates = list(_SENTENCE_END.finditer(text))
    brackets = [found.span() for found in _SHORT_BRACKETS.finditer(text)] if candidates else []
    ends, start = [], 0
    for found in candidates:
        before = bisect_right(brackets, (found.end(), 0))
        if before and found.end() < brackets[before - 1][1]:
            continue
        following = found["next"] or found["after_emoji"] or ""
        after_emoji = Kind.EMOJI in text[found.end() : found.start("next")]
        if following[:1].islower() and not (found["next"] and after_emoji):
            continue
        if found[0][0] == "." and goes_on(text, start, found.start(), following, language):
            continue
        ends.append(found.end())
        start = found.start("next") if found["next"] else found.end()
    return ends


def middle_break(text: str) -> int | None:
    """Return the strongest break near the middle: a clause, a comma, a space, or anywhere."""
    middle = len(text) // 2
    for reach in (len(text) // 4, middle):
        for pattern in _WEAKER_BREAKS:
            ends = (found.end() for found in pattern.finditer(text, middle - reach, middle + reach))
            if cuts := [end for end in ends if end < len(text)]:
                return min(cuts, key=lambda cut: abs(cut - middle))
    return None


def split_sentences(text: str, language: str | None = None) -> list[str]:
    """Return the sentences of text without inline codes."""
    edges = [0, *sentence_ends(text, language), len(text)]
    sentences = (text[start:end].strip() for start, end in pairwise(edges))
    return [sentence for sentence in sentences if sentence]
