"""Where a language puts no-break spaces, which tokenizers turn into ordinary ones."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping

from onmt_modular.text.normalizing import NO_BREAK_SPACES

# A gap before a mark that ends a word, after an opening quotation mark, or inside a number.
_GAP = re.compile(
    rf"""(?<=[\w)\]»"”%])[ {NO_BREAK_SPACES}]?(?=(?P<before>[?!:;»%€])(?![\w/\\]))"""
    rf"|(?<=(?P<after>[«§]))[ {NO_BREAK_SPACES}]?(?=\S)"
    rf"|(?<=\d)(?<!\d{{4}})[ {NO_BREAK_SPACES}](?=\d{{3}}(?!\d))"
)
_BESIDE_A_NUMBER = re.compile(rf"(\d+)([{NO_BREAK_SPACES}])|([{NO_BREAK_SPACES}])(\d+)")


def learn_no_break_spaces(texts: Iterable[str]) -> dict[str, str]:
    """Return the no-break space of each kind of gap where the texts mostly have one."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for text in texts:
        for gap in _GAP.finditer(text):
            counts[_kind(gap)][gap[0]] += 1
    usual = {}
    for kind, gaps in counts.items():
        if 2 * sum(gaps[space] for space in NO_BREAK_SPACES) > gaps.total():
            usual[kind] = max(NO_BREAK_SPACES, key=gaps.__getitem__)
    return usual


def with_no_break_spaces(translation: str, usual: Mapping[str, str], source: str) -> str:
    """Put in the language's usual no-break spaces, and those that the source has at a number."""
    if usual:
        translation = _GAP.sub(lambda gap: usual.get(_kind(gap), gap[0]), translation)
    if not source.isascii():
        for left, after, before, right in set(_BESIDE_A_NUMBER.findall(source)):
            pattern = rf"(?<=\b{left}) " if left else rf" (?={right}\b)"
            translation = re.sub(pattern, after or before, translation)
    return translation


def _kind(gap: re.Match[str]) -> str:
    if gap["before"]:
        return f" {gap['before']}"
    return f"{gap['after']} " if gap["after"] else "0 000"
