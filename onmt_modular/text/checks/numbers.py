"""The check that a translation has its source's numbers, each with its unit."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import partial
from itertools import product

from onmt_modular.text.checks.dates import check_dates
from onmt_modular.text.checks.number_order import Pair, check_limits, check_order
from onmt_modular.text.checks.number_words import has_article, has_han_numerals, spelt_numbers
from onmt_modular.text.checks.problem import CheckedText, Problem
from onmt_modular.text.checks.quantities import Quantity, has_digits, has_spaced_group, quantities
from onmt_modular.text.checks.units import mentions, unit_name

# A language without a word list may spell out numbers up to this one, or write a month for them.
_LARGEST_SPELT = 20
_NEVER_SPELT = ("mass.", "volume.")  # A dose keeps its digits.
# These units may be gone, as in "a five-year-old", or have forms that no list holds.
_OFTEN_PARAPHRASED = ("time.", "count.", "dose.")
_MOST_NAMED = 3  # numbers in one message
# In a longer sentence, a number word that is gone has more likely been paraphrased than lost.
_SHORT_SENTENCE = 12  # words


def check_numbers(
    source: CheckedText, translation: CheckedText, only_certain: bool = False
) -> list[Problem]:
    """With `only_certain`, what a free translation may do, such as reordering, is no problem."""
    pairs: list[Pair] = []
    if has_digits(source) or has_digits(translation):
        problems, pairs = _in_best_reading(source, translation)
        if problems := problems or check_dates(source, translation):
            return problems
    if only_certain:
        return _changed_number_word(source, translation, may_be_gone=True)
    return (
        check_order(source, translation, pairs)
        or check_limits(source, translation, pairs)
        or _changed_number_word(source, translation, len(source.words) > _SHORT_SENTENCE)
    )


def _in_best_reading(
    source: CheckedText, translation: CheckedText
) -> tuple[list[Problem], list[Pair]]:
    """`1 500` may be one number or two, so a translation passes if it does in any reading."""
    by_reading = []
    for wanted, found in product(_readings(source), _readings(translation, is_source=False)):
        problems, pairs = _compare(source, translation, wanted, found)
        if not problems:
            return [], pairs
        by_reading.append(problems)
    return by_reading[0], []


def _readings(side: CheckedText, is_source: bool = True) -> list[list[Quantity]]:
    ways = (True, False) if has_spaced_group(side) else (False,)
    return [quantities(side, spaces_group, is_source) for spaces_group in ways]


def _compare(
    source: CheckedText, translation: CheckedText, wanted: list[Quantity], found: list[Quantity]
) -> tuple[list[Problem], list[Pair]]:
    pairs: list[Pair] = []
    for keys in (_values_with_units, _values_with_unit, _values):
        wanted, found = _match(wanted, found, keys, pairs)
    if wanted and found:
        wanted, found = _match(wanted, found, _loose_keys(source, translation), pairs)
    if wanted or found:
        # "Titel II" for "Chapter 2" is more often another reference than another spelling.
        wanted = _not_spelt(wanted, source, translation, bare_roman=False)
        found = _not_spelt(found, translation, source, bare_roman=True)
    if wanted or found:
        return [_number_problem(wanted, found)], pairs
    may_lose = partial(mentions, translation) if translation.word_list else lambda unit: True
    return [problem for pair in pairs for problem in _unit_problem(*pair, may_lose)][:1], pairs


def _only_spelt_in(side: CheckedText, other: CheckedText, bare_roman: bool) -> Counter[float]:
    return Counter(spelt_numbers(side, bare_roman)) - Counter(spelt_numbers(other, bare_roman))


def _values_with_units(quantity: Quantity) -> Iterable[Hashable]:
    return ((value, quantity.unit, quantity.per) for value in quantity.values)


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
        may_be_time = quantity.unit in (None, "time.hour")
        for value in quantity.values:
            if isinstance(value, float):
                yield value
                if names_the_afternoon and 12 < value < 24 and may_be_time:
                    yield round(value - 12, 6)
                if has_decade and _is_decade(value):
                    yield value - 1900

    return keys


def _is_decade(year: float) -> bool:
    """Whether a year starts a decade that is also known by two digits, as 1990 does."""
    return 1900 < year < 2000 and year % 10 == 0


def _match(
    wanted: list[Quantity],
    found: list[Quantity],
    keys: Callable[[Quantity], Iterable[Hashable]],
    pairs: list[Pair],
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


def _not_spelt(
    numbers: list[Quantity], side: CheckedText, other: CheckedText, bare_roman: bool
) -> list[Quantity]:
    """Return the numbers that the other side does not have in another form than digits."""
    if not numbers or has_han_numerals(other):
        return []
    implied = _only_spelt_in(other, side, bare_roman)
    may_mean_one = has_article(other)
    says_minus = "minus" in other.words or "moins" in other.words
    remaining = []
    for quantity in numbers:
        amounts = [value for value in quantity.values if isinstance(value, float)]
        amounts += [value - 1900 for value in amounts if _is_decade(value)]
        if says_minus:
            amounts += [-value for value in amounts if value < 0]
        if spelt := [value for value in amounts if implied[value] > 0]:
            implied[spelt[0]] -= 1
        elif may_mean_one and 1 in amounts and (quantity.unit or quantity.noun):
            continue
        elif other.word_list or not _may_be_spelt(quantity):
            remaining.append(quantity)
    return remaining


def _may_be_spelt(quantity: Quantity) -> bool:
    if quantity.unit and quantity.unit.startswith(_NEVER_SPELT):
        return False
    return any(value in range(_LARGEST_SPELT + 1) for value in quantity.values)


def _number_problem(lost: list[Quantity], added: list[Quantity]) -> Problem:
    old, new = (", ".join(map(str, side[:_MOST_NAMED])) for side in (lost, added))
    if lost and added:
        message = f"{old} became {new}"
    elif lost:
        message = f"{old} is missing"
    else:
        message = f"{new} is not in the source"
    return Problem("number", message, lost[0].text if lost else "", added[0].text if added else "")


def _unit_problem(
    wanted: Quantity, found: Quantity, may_lose: Callable[[str], bool]
) -> list[Problem]:
    for old, new in ((wanted.unit, found.unit), (wanted.per, found.per)):
        if old is None or old == new:
            continue
        if new:
            message = f"{wanted} {_units(wanted)} became {found} {_units(found)}"
        elif old.startswith(_OFTEN_PARAPHRASED) or may_lose(old):
            continue
        else:
            message = f"{wanted} has lost its unit, {unit_name(old)}"
        return [Problem("unit", message, wanted.text, found.text)]
    return []


def _units(quantity: Quantity) -> str:
    return " per ".join(unit_name(unit) for unit in (quantity.unit, quantity.per) if unit)


def _changed_number_word(
    source: CheckedText, translation: CheckedText, may_be_gone: bool
) -> list[Problem]:
    """Find "two" that became "three", or "twice" that became "once"."""
    if source.word_list is None or translation.word_list is None:
        return []
    if not (lost := _unanswered_cardinals(source, translation)):
        return []
    old = lost[max(lost)]
    if added := _unanswered_cardinals(translation, source):
        new = added[max(added)]
        return [Problem("number", f"{old} became {new}", old, new)]
    if may_be_gone or max(lost) == 1:  # "One" and "once" have other meanings too.
        return []
    return [Problem("number", f"“{old}” is missing", in_source=old)]


def _unanswered_cardinals(side: CheckedText, other: CheckedText) -> dict[int, str]:
    """Return a side's number words, by value, that the other has neither in words nor in digits."""
    assert side.word_list is not None
    cardinals = side.word_list.cardinals
    if not (own := {cardinals[word]: word for word in side.words if word in cardinals}):
        return {}
    answers: set[Hashable] = set(spelt_numbers(other))
    answers.update(value for quantity in quantities(other) for value in quantity.values)
    # The "two" of "two hundred" is answered with its whole number.
    unanswered = set(spelt_numbers(side)) - answers
    return {value: word for value, word in own.items() if value in unanswered}
