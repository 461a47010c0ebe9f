"""Read the numbers of a text, in digits or in words, with their units."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

from onmt_modular.text.checks.problem import CheckedText
from onmt_modular.text.word_lists import WordList

Value = float | str  # A string stands for digits that are no amount, such as 0000 or 1/2.

_DIGITS = r"""
      (?<![\d/.,])(?:\d{{1,2}}[ ])?[1-7]/[2-8](?![\d/])                     # 1 1/2
    | \d{{1,2}}(?::\d\d|\ ?h\ ?\d\d)(?!\d|[.,]\d)                           # 8:30, 8 h 30
    | (?!0)\d{{1,3}}(?P<group>[,.'’{spaces}])\d{{3}}(?:(?P=group)\d{{3}}){{0,6}}
        (?:(?!(?P=group))[.,]\d+)?(?![\d]|[.]\d)                           # 1,234.5
    | (?<!\d[.,])\d++[.,]\d++(?![.,]\d)                                    # 3.5
    | \d++
"""
_SPACES = " \u00a0\u202f\u2009"
_NUMBER = re.compile(_DIGITS.format(spaces=_SPACES), re.VERBOSE)
_NUMBER_WITHOUT_SPACES = re.compile(_DIGITS.format(spaces=""), re.VERBOSE)
_FOLLOWING_WORDS = re.compile(r"[\s-]?([^\W\d_]+|[%‰€$£]|°\s?[CF])?\.?(?:[\s-]([^\W\d_]+|[€$£]))?")
_CURRENCY_BEFORE = re.compile(r"([€$£]|\bEUR|\bUSD|\bGBP|\bCHF)\s?$")
_AFTERNOON = re.compile(r"\s?p\.?\s?m\b", re.IGNORECASE)
_MINUS = re.compile(r"(?:(?<![^\s(=:<>])[-−–]|\bminus |\bmoins )$")
_VULGAR_FRACTIONS = str.maketrans({"½": " 1/2", "¼": " 1/4", "¾": " 3/4", "⅓": " 1/3", "⅔": " 2/3"})
_RAISED_DIGITS = str.maketrans("", "", "⁰¹²³⁴⁵⁶⁷⁸⁹₀₁₂₃₄₅₆₇₈₉")
_LONGEST_AMOUNT = 15  # digits that a float holds
_HAN_NUMERAL = re.compile("[〇零一二两兩三四五六七八九十百千万萬亿億]")

# Symbols mean the same in every language, and are units only after a number.
UNIT_SYMBOLS = {
    symbol: unit
    for unit, symbols in {
        "length.millimetre": "mm",
        "length.centimetre": "cm",
        "length.kilometre": "km",
        "length.foot": "ft",
        "length.mile": "mph",
        "mass.nanogram": "ng",
        "mass.microgram": "µg μg mcg",
        "mass.milligram": "mg",
        "mass.gram": "g",
        "mass.kilogram": "kg",
        "mass.ounce": "oz",
        "pound": "lb lbs £ gbp",
        "volume.microlitre": "µl μl",
        "volume.millilitre": "ml",
        "volume.decilitre": "dl",
        "amount.millimole": "mmol",
        "amount.micromole": "µmol μmol",
        "temperature.celsius": "°c celsius",
        "temperature.fahrenheit": "°f fahrenheit",
        "money.dollar": "$ usd",
        "money.euro": "€ eur",
        "money.franc": "chf",
        "share.percent": "%",
        "share.permille": "‰",
        "data.kilobyte": "kb ko kib",
        "data.megabyte": "mb mo mib",
        "data.gigabyte": "gb gib",
    }.items()
    for symbol in symbols.split()
}


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number in a text. It has several values where conventions differ, as with 1,500."""

    text: str
    values: frozenset[Value]
    unit: str | None = None
    start: int = 0
    is_afternoon: bool = False


def quantities(
    side: CheckedText, spaces_group: bool = True, is_source: bool = True
) -> list[Quantity]:
    """Return the numbers in digits. With `spaces_group`, `1 500` is one number.

    A source is read by its language's convention, and a translation by either.
    """
    text = side.text
    if not text.isascii():
        text = " ".join(text.translate(_VULGAR_FRACTIONS | _RAISED_DIGITS).split())
    pattern = _NUMBER if spaces_group else _NUMBER_WITHOUT_SPACES
    decimal_marks = side.word_list.decimal_mark if side.word_list and is_source else ".,"
    return [_quantity(found, side.word_list, decimal_marks) for found in pattern.finditer(text)]


def _quantity(found: re.Match[str], word_list: WordList | None, decimal_marks: str) -> Quantity:
    text, before = found[0], found.string[max(0, found.start() - 8) : found.start()]
    values = _values(text, found["group"], decimal_marks)
    following = _FOLLOWING_WORDS.match(found.string, found.end())
    assert following is not None
    word, next_word = ((each or "").lower().replace(" ", "") for each in following.groups())
    currency = _CURRENCY_BEFORE.search(before)

    scale = word_list.numbers.get(word, 0) if word_list else 0
    if scale >= 1000:
        values, word = _scaled(values, scale), next_word
    elif word in ("m", "k"):  # 5m is five metres or five million.
        values |= _scaled(values, 10**6 if word == "m" else 1000)
    if _MINUS.search(before):
        values = _scaled(values, -1)
    is_afternoon = bool(_AFTERNOON.match(found.string, found.end()))
    if is_afternoon:
        values = {v + 12 if isinstance(v, float) and v < 12 else v for v in values}

    unit = UNIT_SYMBOLS.get(currency[1].lower() if currency else word)
    if word_list and not unit:
        unit = word_list.units.get(word)
    if not unit and following[0].startswith(" ") and word == "m":
        unit = "length.metre"
    return Quantity(text, frozenset(values), unit, found.start(), is_afternoon)


def _values(text: str, group_mark: str | None, decimal_marks: str) -> set[Value]:
    digits = "".join(str(unicodedata.decimal(c, c)) for c in text) if not text.isascii() else text
    if "/" in digits:
        whole, _, fraction = digits.rpartition(" ")
        numerator, denominator = map(int, fraction.split("/"))
        return {digits, round(int(whole or 0) + numerator / denominator, 6)}
    is_identifier = digits.isdigit() and digits[0] == "0" and len(digits) > 2
    if is_identifier or sum(map(str.isdigit, digits)) > _LONGEST_AMOUNT:
        return {"".join(filter(str.isdigit, digits))}
    if not group_mark:
        return {float(re.sub(r"\D+", ".", digits))}
    as_thousands = float(digits.replace(group_mark, "").replace(",", "."))
    if group_mark not in decimal_marks or len(re.findall(r"\D", digits)) > 1:
        return {as_thousands}
    as_decimal = float(digits.replace(",", "."))
    return {as_decimal} if group_mark == decimal_marks else {as_decimal, as_thousands}


def _scaled(values: set[Value], factor: int) -> set[Value]:
    return {round(value * factor, 6) if isinstance(value, float) else value for value in values}


def spelt_numbers(side: CheckedText) -> Iterator[float]:
    """Yield what the number words and the months of a text may stand for."""
    if side.word_list is None:
        return
    numbers = side.word_list.numbers
    word, phrase = _number_patterns(tuple(numbers), side.word_list.writes_compounds)
    for found in phrase.finditer(side.lower):
        total = current = 0
        for value in (numbers[each] for each in word.findall(found[0])):
            if value >= 1000:
                total, current = total + max(1, current) * value, 0
            elif value == 100:
                current = max(1, current) * value
            else:
                current += value
        yield total + current
    yield from (side.word_list.months[w] for w in side.words if w in side.word_list.months)


@cache
def _number_patterns(
    words: tuple[str, ...], writes_compounds: bool
) -> tuple[re.Pattern[str], re.Pattern[str]]:
    """Return patterns for one number word, and for a number of several."""
    word = f"(?:{'|'.join(sorted(words, key=len, reverse=True))})"
    if not writes_compounds:
        word += r"\b"
    phrase = rf"\b{word}(?:(?:e|en)?[ -]?(?:(?:und|and|et)[ -]?)?{word}){{0,8}}"
    return re.compile(word), re.compile(phrase)


def has_han_numerals(side: CheckedText) -> bool:
    return not side.text.isascii() and _HAN_NUMERAL.search(side.text) is not None
