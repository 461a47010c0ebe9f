"""The check that numbers keep their places, and stay upper or lower limits."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

from onmt_modular.text.checks.dates import find_dates
from onmt_modular.text.checks.problem import CheckedText, Problem
from onmt_modular.text.checks.quantities import RANGE_MARK, Quantity, quantities

Pair = tuple[Quantity, Quantity]  # in the source and in the translation

# What joins the parts of a range or of a reference such as 90/220 or 5(2).
_JOINS = re.compile(rf"{RANGE_MARK}| ?[/(] ?|[.:]")
# "To 10% from 5%" and "10% of the 50%" are rightly turned round.
_MAY_TURN = re.compile(r"\b(?:from|of|von|de|after|nach|après)\b")
_FURTHEST = 60  # characters; numbers further apart are in clauses that may be reordered
_SIGNS = {"<": "upper", "≤": "upper", ">": "lower", "≥": "lower"}


def check_order(
    source: CheckedText, translation: CheckedText, pairs: Sequence[Pair]
) -> list[Problem]:
    """Find two numbers of one kind, or two parts of one expression, that have changed places."""
    pairs = sorted(pairs, key=lambda pair: pair[0].start)
    if not any(_is_turned(*neighbours) for neighbours in pairwise(pairs)):
        return []
    # Of a repeated number, it is not known which became which.
    in_source, in_translation = (
        Counter(each.text for each in quantities(side, spaces_group=False))
        for side in (source, translation)
    )
    # A date's parts have another order in each language.
    has_date = bool(find_dates(source) or find_dates(translation))
    for first, second in [*_of_one_kind(pairs), *(() if has_date else _joined(pairs))]:
        is_repeated = any(
            in_source[wanted.text] > 1 or in_translation[found.text] > 1
            for wanted, found in (first, second)
        )
        if _is_turned(first, second) and not is_repeated:
            message = f"{first[0]} and {second[0]} may have changed places"
            return [Problem("number", message, first[0].text, first[1].text)]
    return []


def _is_turned(first: Pair, second: Pair) -> bool:
    return first[1].start > second[1].start


def _of_one_kind(pairs: Sequence[Pair]) -> Iterator[tuple[Pair, Pair]]:
    """Yield near numbers that count the same thing, or that have traded their units."""
    latest: dict[str, int] = {}
    for at, (wanted, found) in enumerate(pairs):
        kind = f"{wanted.unit}/{wanted.per}" if wanted.unit else wanted.noun
        earlier = latest.get(kind) if kind else None
        latest[kind] = at
        if earlier is not None and wanted.start - pairs[earlier][0].start <= _FURTHEST:
            between = " ".join(each.gap for each, _ in pairs[earlier + 1 : at + 1])
            if not _MAY_TURN.search(between):
                yield pairs[earlier], pairs[at]
        if at and wanted.unit != found.unit:
            previous, previous_found = pairs[at - 1]
            if (previous.unit, previous_found.unit) == (found.unit, wanted.unit):
                yield pairs[at - 1], pairs[at]


def _joined(pairs: Sequence[Pair]) -> Iterator[tuple[Pair, Pair]]:
    for first, second in pairwise(pairs):
        one, other = first[0], second[0]
        is_next = one.start + len(one.text) + len(other.gap) == other.start
        # A bare space may be a chance, as in "in 2019 300 people", unless both sides have it.
        is_spaced = other.gap == first[1].gap == " "
        if is_next and (is_spaced or _JOINS.fullmatch(other.gap)):
            yield first, second


def check_limits(
    source: CheckedText, translation: CheckedText, pairs: Sequence[Pair]
) -> list[Problem]:
    """Find "at least 5" that became "at most 5", or "< 5" that became "5"."""
    has_sign = not _SIGNS.keys().isdisjoint(translation.text)
    for wanted, found in pairs:
        if not (old := _limit(wanted, source)):
            continue
        new = _limit(found, translation)
        sign = wanted.before.rstrip()[-1:]
        if sign in _SIGNS and not (new or has_sign):
            return [Problem("number", f"{wanted} has lost its {sign}", wanted.text, found.text)]
        if new and old != new:
            if _is_negated(source) or _is_negated(translation):
                return []  # "Not above" is "below".
            message = f"{wanted} was the {old} limit and became the {new}"
            return [Problem("number", message, wanted.text, found.text)]
    return []


def _limit(quantity: Quantity, side: CheckedText) -> str | None:
    before = quantity.before.lower().rstrip(" -−$€£")
    if side.word_list and (found := side.word_list.limit.search(before)):
        return found.lastgroup
    return _SIGNS.get(before[-1:])


def _is_negated(side: CheckedText) -> bool:
    return side.word_list is not None and side.word_list.negation.search(side.lower) is not None
