"""Checks that need a word list for both languages: months, weekdays and units."""

import re
from collections.abc import Mapping
from typing import TypeVar

from onmt_modular.text.checks.problem import CheckedText, Problem

Meaning = TypeVar("Meaning", int, str)

_NUMERIC_DATE = re.compile(
    r"(?<!\d)\d{1,4}[./-] ?\d{1,2}(?:[./-] ?\d{1,4}|\.|(?<=/\d\d)|(?<=/\d))|\d\d?/\d{4}"
)


def check_calendar(source: CheckedText, translation: CheckedText) -> list[Problem]:
    """Find a month that is lost, added or changed, and a weekday that is changed."""
    if source.word_list is None or translation.word_list is None:
        return []
    months = source.word_list.months, translation.word_list.months
    lost, added = _differences(source, translation, *months)
    if lost and added:
        return [_changed("date", lost[0], added[0])]
    # A month that is written as a number is left to the check of numbers.
    if lost and not _NUMERIC_DATE.search(translation.text):
        return [Problem("date", f"“{lost[0]}” is missing", in_source=lost[0])]
    if added and not _NUMERIC_DATE.search(source.text):
        return [Problem("date", f"“{added[0]}” is not in the source", in_translation=added[0])]
    weekdays = source.word_list.weekdays, translation.word_list.weekdays
    lost, added = _differences(source, translation, *weekdays)
    return [_changed("date", lost[0], added[0])] if lost and added else []


def check_units(source: CheckedText, translation: CheckedText) -> list[Problem]:
    """Find a unit that became another of its dimension, even where the number is in words."""
    if source.word_list is None or translation.word_list is None:
        return []
    old_units, new_units = source.word_list.units, translation.word_list.units
    lost, added = _differences(source, translation, old_units, new_units)
    for old in lost:
        for new in added:
            if old_units[old].partition(".")[0] == new_units[new].partition(".")[0]:
                return [_changed("unit", old, new)]
    return []


def _differences(
    source: CheckedText,
    translation: CheckedText,
    source_words: Mapping[str, Meaning],
    target_words: Mapping[str, Meaning],
) -> tuple[list[str], list[str]]:
    """Return the listed words of each side whose meaning the other side lacks."""
    wanted = {word: source_words[word] for word in source.words if word in source_words}
    found = {word: target_words[word] for word in translation.words if word in target_words}
    if set(wanted.values()) == set(found.values()):
        return [], []
    return (
        _unanswered(wanted, source, translation, target_words),
        _unanswered(found, translation, source, source_words),
    )


def _unanswered(
    listed: Mapping[str, Meaning],
    side: CheckedText,
    other: CheckedText,
    other_words: Mapping[str, Meaning],
) -> list[str]:
    def is_answered(word: str) -> bool:
        forms: list[str] = [
            form for form, meaning in other_words.items() if meaning == listed[word]
        ]
        # A long form may be part of a compound, and a name such as April may be copied.
        in_compound = any(len(form) > 3 and form in other.lower for form in forms)
        return in_compound or not {word, *forms}.isdisjoint(other.words)

    return [word for word in listed if _is_meant(word, side) and not is_answered(word)]


def _is_meant(word: str, side: CheckedText) -> bool:
    """Whether a word such as "may" or "foot" stands beside a number, or is a capitalised month."""
    assert side.word_list is not None
    if word not in side.word_list.ambiguous:
        return True
    if word in side.word_list.units:
        return re.search(rf"\d[\s-]{word}\b", side.lower) is not None
    if word.title() in side.word_list.month_names:
        if re.search(rf"(?:in|of|since|until|by|from|last|next) {word.title()}\b", side.text):
            return True
        return (
            re.search(rf"\d\S{{0,2}} {word.title()}\b|\b{word.title()},? \d", side.text) is not None
        )
    return re.search(rf"\d\S{{0,2}} {word}\b|\b{word}\.? \d", side.lower) is not None


def _changed(kind: str, old: str, new: str) -> Problem:
    return Problem(kind, f"“{old}” became “{new}”", old, new)
