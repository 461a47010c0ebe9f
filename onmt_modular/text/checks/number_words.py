"""Read the numbers that a text has in another form than digits."""

import re
from collections.abc import Iterator
from functools import cache

from onmt_modular.text.checks.problem import CheckedText, once_per_text

_ROMAN = re.compile(r"\b(?=[IVX]{2}|[VX]\b)(X{0,3})(IX|IV|V?I{0,3})(e|th)?\b")
_ROMAN_ONES = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
_HAN_NUMERAL = re.compile("[〇零一二两兩三四五六七八九十百千万萬亿億]")


def spelt_numbers(side: CheckedText, bare_roman: bool = True) -> Iterator[float]:
    """Yield what a text's number words, months and Roman numerals may stand for.

    An article such as "ein" is not among them, because nearly every sentence has one.
    Without `bare_roman`, a Roman numeral counts only as an ordinal, as in "XIXe".
    """
    for tens, ones, ending in _ROMAN.findall(side.text):
        if bare_roman or ending:
            yield 10 * len(tens) + _ROMAN_ONES.index(ones)
    yield from _in_words(side)


@once_per_text
def _in_words(side: CheckedText) -> list[float]:
    if (listed := side.word_list) is None:
        return []
    values: list[float] = []
    word, phrase = _patterns(tuple(listed.numbers), listed.articles, listed.writes_compounds)
    for found in phrase.findall(side.lower):
        if found not in listed.articles:
            values += _values([listed.numbers[each] for each in word.findall(found)])
    for meanings in (listed.months, listed.fractions):
        values += [meanings[each] for each in side.words if each in meanings]
    return values


def _values(parts: list[int]) -> Iterator[int]:
    """Add up number words. Those that make no one number, as in "the first two", stay apart."""
    total = current = 0
    for part in parts:
        if part >= 1000:
            total += max(1, current) * part
            current = 0
        elif part == 100:
            current = max(1, current) * part
        elif current % 10 == 0 or (current % 100 < 10 and part >= 20):  # or einundzwanzig
            current += part
        else:
            yield total + current
            total, current = 0, part
    yield total + current


@cache
def _patterns(
    words: tuple[str, ...], articles: frozenset[str], writes_compounds: bool
) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return patterns for one number word, and for a number of several."""
    word = f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"
    if not writes_compounds:
        word += r"\b"
    first_letters = "".join({each[0] for each in words})  # These rule out most words quickly.
    start = rf"\b(?=[{first_letters}])(?!(?:{'|'.join(articles)})\b)"
    phrase = rf"{start}{word}(?:(?:e|en)?[ -]?(?:(?:und|and|et)[ -]?)?{word}){{0,8}}"
    return re.compile(word), re.compile(phrase)


def has_article(side: CheckedText) -> bool:
    """Whether a text has a word that may mean "one". A last "ein" is a part of its verb."""
    return side.word_list is not None and not side.word_list.articles.isdisjoint(side.words[:-1])


def has_han_numerals(side: CheckedText) -> bool:
    return not side.text.isascii() and _HAN_NUMERAL.search(side.text) is not None
