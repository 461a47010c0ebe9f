"""The check that a translation has its source's numbers, each with its unit."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from itertools import product

from onmt_modular.text.checks.problem import CheckedText, Problem
from onmt_modular.text.checks.quantities import (
    UNIT_SYMBOLS,
    Quantity,
    has_han_numerals,
    quantities,
    spelt_numbers,
)
from onmt_modular.text.word_lists import WordList

Pairs = list[tuple[Quantity, Quantity]]

_HAS_DIGIT = re.compile(r"[\d½¼¾⅓⅔]")
# A language without a word list may spell out numbers up to this one, or write a month for them.
_LARGEST_SPELT = 20
_ROMAN = re.compile(r"\b(?=[IVX]{2}|[VX]\b)(X{0,3})(IX|IV|V?I{0,3})(?:e|th)?\b")
_ROMAN_ONES = ["", "I", "II", "III", "IV", "V", "VI", "VII", "VIII", "IX"]
_MOST_NAMED = 3  # numbers in one message


def check_numbers(source: CheckedText, translation: CheckedText) -> list[Problem]:
    if not (_HAS_DIGIT.search(source.text) or _HAS_DIGIT.search(translation.text)):
        return _changed_number_word(source, translation)
    # `1 500` may be one number or two, so a translation passes if it does in any reading.
    by_reading = []
    for source_groups, translation_groups in product((True, False), repeat=2):
        wanted = quantities(source, source_groups)
        found = quantities(translation, translation_groups, is_source=False)
        by_reading.append(_compare(source, translation, wanted, found))
        if not by_reading[-1]:
            return []
    return by_reading[0]


def _compare(
    source: CheckedText, translation: CheckedText, wanted: list[Quantity], found: list[Quantity]
) -> list[Problem]:
    pairs: Pairs = []
    for keys in (_values_with_unit, _values):
        wanted, found = _match(wanted, found, keys, pairs)
    if wanted and found:
        wanted, found = _match(wanted, found, _loose_keys(source, translation), pairs)
    if wanted or found:
        in_source, in_translation = Counter(_implied(source)), Counter(_implied(translation))
        wanted = _not_spelt(wanted, in_translation - in_source, translation)
        found = _not_spelt(found, in_source - in_translation, source)
    if wanted or found:
        return [_number_problem(wanted, found)]
    return [problem for pair in pairs for problem in _unit_problem(*pair, translation)][:1]


def _values_with_unit(quantity: Quantity) -> Iterable[Hashable]:
    return ((value, quantity.unit) for value in quantity.values)


def _values(quantity: Quantity) -> Iterable[Hashable]:
    return quantity.values


def _loose_keys(
    source: CheckedText, translation: CheckedText
) -> Callable[[Quantity], Iterable[Hashable]]:
    """Return keys by which 10 pm is 10 in the evening, and the 1990s are the 90s."""
    names_the_afternoon = all(
        side.word_list is None or side.word_list.afternoon.search(side.lower)
        for side in (source, translation)
    )
    has_decade = re.search(r"\d0['’]?(?:s|er)|années \d", source.lower + translation.lower)

    def keys(quantity: Quantity) -> Iterable[Hashable]:
        for value in quantity.values:
            if isinstance(value, float):
                yield value
                if names_the_afternoon and 12 < value < 24:
                    yield round(value - 12, 6)
                if has_decade and 1900 < value < 2000 and value % 10 == 0:
                    yield value - 1900

    return keys


def _match(
    wanted: list[Quantity],
    found: list[Quantity],
    keys: Callable[[Quantity], Iterable[Hashable]],
    pairs: Pairs,
) -> tuple[list[Quantity], list[Quantity]]:
    """Add the quantities that share a key to `pairs`, and return the rest of each side."""
    by_key = defaultdict(list)
    for quantity in reversed(found):
        for key in keys(quantity):
            by_key[key].append(quantity)
    unmatched, used = [], set[Quantity]()
    for quantity in wanted:
        for key in keys(quantity):
            while by_key[key] and by_key[key][-1] in used:
                by_key[key].pop()
            if by_key[key]:
                used.add(by_key[key][-1])
                pairs.append((quantity, by_key[key].pop()))
                break
        else:
            unmatched.append(quantity)
    return unmatched, [quantity for quantity in found if quantity not in used]


def _implied(side: CheckedText) -> Iterable[float]:
    """Yield the numbers that a text has in words, as months or in Roman numerals."""
    yield from spelt_numbers(side)
    for tens, ones in _ROMAN.findall(side.text):
        yield 10 * len(tens) + _ROMAN_ONES.index(ones)


def _not_spelt(
    numbers: list[Quantity], implied: Counter[float], other: CheckedText
) -> list[Quantity]:
    """Return the numbers that the other side does not have in another form than digits."""
    if has_han_numerals(other):
        return []
    remaining = []
    for quantity in numbers:
        amounts = [value for value in quantity.values if isinstance(value, float)]
        amounts += [value - 1900 for value in amounts if 1900 < value < 2000 and value % 10 == 0]
        if spelt := [value for value in amounts if implied[value] > 0]:
            implied[spelt[0]] -= 1
        elif other.word_list or not any(_is_small_whole(value) for value in amounts):
            remaining.append(quantity)
    return remaining


def _is_small_whole(value: float) -> bool:
    return value.is_integer() and 0 <= value <= _LARGEST_SPELT


def _number_problem(lost: list[Quantity], added: list[Quantity]) -> Problem:
    old, new = (", ".join(each.text for each in side[:_MOST_NAMED]) for side in (lost, added))
    if lost and added:
        message = f"{old} became {new}"
    elif lost:
        message = f"{old} is missing"
    else:
        message = f"{new} is not in the source"
    return Problem("number", message, lost[0].text if lost else "", added[0].text if added else "")


def _unit_problem(wanted: Quantity, found: Quantity, translation: CheckedText) -> list[Problem]:
    if wanted.unit is None or wanted.unit == found.unit:
        return []
    name = _unit_name(wanted.unit)
    if found.unit:
        message = f"{wanted.text} {name} became {found.text} {_unit_name(found.unit)}"
        return [Problem("unit", message, wanted.text, found.text)]
    # Time is often paraphrased, as in a five-year-old, and other languages have other words.
    if wanted.unit.startswith("time") or translation.word_list is None:
        return []
    if _mentions(translation, translation.word_list, wanted.unit):
        return []
    return [Problem("unit", f"{wanted.text} has lost its unit, {name}", wanted.text, found.text)]


def _mentions(text: CheckedText, word_list: WordList, unit: str) -> bool:
    """Whether a unit stands anywhere in a text. A long name may be part of a compound."""
    forms = [form for form, each in (UNIT_SYMBOLS | word_list.units).items() if each == unit]
    if unit == "length.metre":
        forms.append("m")
    return any(
        form in text.words if form.isalpha() and len(form) < 3 else form in text.lower
        for form in forms
    )


def _unit_name(unit: str) -> str:
    return unit.rpartition(".")[2]


def _changed_number_word(source: CheckedText, translation: CheckedText) -> list[Problem]:
    """Find two that became three. A number word that is merely gone may have been paraphrased."""
    if source.word_list is None or translation.word_list is None:
        return []
    wanted, found = (
        _cardinals(source, source.word_list),
        _cardinals(translation, translation.word_list),
    )
    if wanted.keys() <= found.keys() or found.keys() <= wanted.keys():
        return []
    lost = wanted.keys() - found.keys() - set(spelt_numbers(translation))
    added = found.keys() - wanted.keys() - set(spelt_numbers(source))
    if not (lost and added):
        return []
    old, new = wanted[min(lost)], found[min(added)]
    return [Problem("number", f"{old} became {new}", old, new)]


def _cardinals(text: CheckedText, word_list: WordList) -> dict[int, str]:
    return {word_list.cardinals[word]: word for word in text.words if word in word_list.cardinals}
