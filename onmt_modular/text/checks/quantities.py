"""Read the numbers that a text has in digits, with their signs and units."""

import re
import unicodedata
from dataclasses import dataclass

from onmt_modular.text.checks.problem import CheckedText, once_per_text
from onmt_modular.text.checks.units import unit_of
from onmt_modular.text.word_lists import WordList

Value = float | str  # A string stands for digits that are no amount, such as 0000 or 1/2.

_DIGITS = r"""
      (?<![\d/.,])(?:\d{{1,2}}[ ])?[1-7]/[2-8](?![\d/])                     # 1 1/2
    | \d{{1,2}}(?::\d\d|\ ?h\ ?\d\d)(?!\d|[.,]\d)                           # 8:30, 8 h 30
    | (?!0)\d{{1,3}}(?P<group>[,.'’{spaces}])\d{{3}}(?:(?P=group)\d{{3}}){{0,6}}
        (?:(?!(?P=group))[.,]\d+)?(?![\d]|[.]\d)                           # 1,234.5
    | (?<!\d[.,])\d++[.,]\d++(?![.,]\d)                                    # 3.5
    | (?<![^\s(])\.\d++(?![.,]\d)                                          # .5
    | \d++⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]++                                                 # 10⁶
    | (?!(?<=m)[23]\b)\d++                                                 # not that of m2
"""
_SPACES = " \u00a0\u202f\u2009"
# The lookahead spares trying each branch at each letter.
_NUMBER, _NUMBER_WITHOUT_SPACES = (
    re.compile(rf"(?=[\d.])(?:{_DIGITS.format(spaces=spaces)})", re.VERBOSE)
    for spaces in (_SPACES, "")
)
_SPACED_GROUP = re.compile(rf"\d[{_SPACES}]\d{{3}}")
_ANY_DIGIT = re.compile(r"[\d½¼¾⅓-⅞]")
_FOLLOWING_WORDS = re.compile(
    r"[\s-]?(?P<word>[^\W\d_²³]++(?!['’]\w\w)|[%‰€$£¥]|°\s?[CF])?\.?"
    r"(?:\ ?/\ ?(?P<per>[^\W\d_]+)|[\s-](?:de\ |d['’])?(?P<next>[^\W\d_]+|[€$£¥]))?"
)
_CURRENCY_BEFORE = re.compile(r"([€$£¥]|\bEUR|\bUSD|\bGBP|\bCHF)\s?$")
_MINUS = re.compile(r"(?:(?<![^\s(=:<>])[-−–]|\bminus |\bmoins )$")
_DASH_OF_A_RANGE = re.compile(r"\d ?\S{0,3} [-–]$")
_LOOKED_BACK = 16  # characters before a number, for its sign, currency or bound

# "pM" is picomolar, so both letters must have one case.
AM_OR_PM = r"(?P<half>[ap](?=\.? ?m\b)|[AP](?=\.? ?M\b))\.? ?[mM]"
RANGE_MARK = r"(?: ?[-–] ?| (?:to|and|or|until|till|bis|und|oder|à|et|ou) )"
_RANGE_MARK = re.compile(rf"{RANGE_MARK}\d")
_HALF_OF_DAY = re.compile(rf"(?P<range>{RANGE_MARK}\d\d?(?:[:.]\d\d)?)?\s?{AM_OR_PM}")

_PLAIN_DIGITS = str.maketrans("₀₁₂₃₄₅₆₇₈₉⁄", "0123456789/") | {
    ord(fraction): " " + unicodedata.normalize("NFKC", fraction).replace("⁄", "/")
    for fraction in "½¼¾⅓⅔⅕⅖⅗⅘⅙⅚⅛⅜⅝⅞"
}
_NOT_PLAIN = re.compile(f"[{''.join(map(chr, _PLAIN_DIGITS))}]")
_LONGEST_AMOUNT = 15  # digits that a float holds
_STEM = 5  # letters


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number in a text. It has several values where conventions differ, as with 1,500."""

    text: str
    values: frozenset[Value]
    start: int
    before: str  # the few characters before it
    gap: str  # all between it and the number before it
    unit: str | None
    per: str | None  # the second unit of mg/kg
    noun: str  # the start of the word after it, which may be what it counts
    is_negative: bool
    is_scaled: bool  # by a word such as "million"

    def __str__(self) -> str:
        return f"-{self.text}" if self.is_negative else self.text


def has_digits(side: CheckedText) -> bool:
    return _ANY_DIGIT.search(side.text) is not None


def quantities(
    side: CheckedText, spaces_group: bool = True, is_source: bool = True
) -> list[Quantity]:
    """Return the numbers in digits. With `spaces_group`, `1 500` is one number.

    A source is read by its language's convention, and a translation by either.
    """
    decimal_marks = side.word_list.decimal_mark if side.word_list and is_source else ".,"
    return _read(side, spaces_group and has_spaced_group(side), decimal_marks)


@once_per_text
def has_spaced_group(side: CheckedText) -> bool:
    """Whether a text may have a number such as `1 500`, and so two readings."""
    return _SPACED_GROUP.search(_with_plain_digits(side)) is not None


@once_per_text
def _with_plain_digits(side: CheckedText) -> str:
    text = side.text
    if text.isascii():
        return text
    return " ".join((text.translate(_PLAIN_DIGITS) if _NOT_PLAIN.search(text) else text).split())


@once_per_text
def _read(side: CheckedText, spaces_group: bool, decimal_marks: str) -> list[Quantity]:
    text = _with_plain_digits(side)
    pattern = _NUMBER if spaces_group else _NUMBER_WITHOUT_SPACES
    read, done = [], 0
    for found in pattern.finditer(text):
        read.append(_quantity(found, text[done : found.start()], side.word_list, decimal_marks))
        done = found.end()
    return read


def _quantity(
    found: re.Match[str], gap: str, word_list: WordList | None, decimal_marks: str
) -> Quantity:
    before = found.string[max(0, found.start() - _LOOKED_BACK) : found.start()]
    following = _FOLLOWING_WORDS.match(found.string, found.end())
    assert following is not None
    word, per, next_word = ((each or "").lower().replace(" ", "") for each in following.groups())

    values = _values(found[0], found["group"], decimal_marks)
    scale = word_list.numbers.get(word, 0) if word_list else 0
    if is_scaled := scale >= 1000:
        values = _scaled(values, scale)
        word = next_word
    elif word in ("m", "k"):  # 5m is five metres or five million.
        values |= _scaled(values, 10**6 if word == "m" else 1000)
    is_negative = _MINUS.search(before) is not None
    if is_negative:
        as_end_of_range = values if _DASH_OF_A_RANGE.search(before) else set()
        values = _scaled(values, -1) | as_end_of_range
    if not (word_list and word_list.has_24_hour_clock and word == "am"):  # a German word
        values = _on_24_hour_clock(values, found)

    currency = _CURRENCY_BEFORE.search(before)
    unit = unit_of(currency[1].lower() if currency else word, word_list)
    if not unit and following[0].startswith(" ") and word == "m":
        unit = "length.metre"
    is_in_a_name = before[-1:].isalpha()
    starts_a_range = _RANGE_MARK.match(found.string, found.end())
    return Quantity(
        text=found[0],
        values=frozenset(values),
        start=found.start(),
        before=before,
        gap=gap,
        unit=unit,
        per=unit_of(per, word_list),
        noun="" if is_in_a_name or starts_a_range else word[:_STEM],
        is_negative=is_negative,
        is_scaled=is_scaled,
    )


def _on_24_hour_clock(values: set[Value], found: re.Match[str]) -> set[Value]:
    """Read 10 pm as 22, and 12 am as 0 or 24. The 2 of "2-4 pm" may be in either half."""
    if not (half := _HALF_OF_DAY.match(found.string, found.end())):
        return values
    hours = [value % 12 for value in values if isinstance(value, float) and 1 <= value < 13]
    morning: set[Value] = {round(hour, 6) for hour in hours}
    afternoon: set[Value] = {round(hour + 12, 6) for hour in hours}
    if half["range"] or not hours:
        return values | morning | afternoon
    if half["half"] in "pP":
        return afternoon
    return morning | {round(hour + 24, 6) for hour in hours if hour < 1}


def _values(text: str, group_mark: str | None, decimal_marks: str) -> set[Value]:
    digits = "".join(str(unicodedata.decimal(c, c)) for c in text) if not text.isascii() else text
    if "/" in digits:
        whole, _, fraction = digits.rpartition(" ")
        numerator, denominator = map(int, fraction.split("/"))
        return {digits, round(int(whole or 0) + numerator / denominator, 6)}
    if not digits.isascii() and not group_mark:  # a power
        return {digits}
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
