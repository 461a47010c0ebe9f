"""Checks that compare a translation with its source, without a reference or a model."""

from collections.abc import Iterable
from functools import lru_cache, partial

from onmt_modular.text.checks.completeness import check_completeness, length_deviation
from onmt_modular.text.checks.negation import check_negation
from onmt_modular.text.checks.numbers import check_numbers
from onmt_modular.text.checks.problem import SEVERITY, CheckedText, Problem
from onmt_modular.text.checks.wording import check_calendar, check_units
from onmt_modular.text.languages import Direction, base_language
from onmt_modular.text.word_lists import word_list

__all__ = ["Checker", "Problem", "severity"]


class Checker:
    """The checks for one direction. Those on words need a word list for both languages."""

    def __init__(self, direction: Direction) -> None:
        languages = base_language(direction.source), base_language(direction.target)
        source_list, self._target_list = map(word_list, languages)
        # A beam's hypotheses are checked one after another, against one source.
        self._source = lru_cache(1)(partial(CheckedText, word_list=source_list))
        self._may_copy = languages[0] == languages[1]

    def problems(self, source: str, translation: str) -> list[Problem]:
        """Return all that is wrong with a translation."""
        sides = self._sides(source, translation)
        found = check_completeness(*sides, self._may_copy)
        if found and found[0].kind == "empty":
            return found
        found += check_numbers(*sides)
        if not any(problem.kind == "date" for problem in found):
            found += check_calendar(*sides)
        if not any(problem.kind == "unit" for problem in found):
            found += check_units(*sides)
        return found + check_negation(*sides)

    def hard_problems(self, source: str, translation: str) -> list[Problem]:
        """Return the problems that no free translation excuses: numbers, dates and their units."""
        sides = self._sides(source, translation)
        return check_numbers(*sides, only_certain=True) or check_calendar(*sides)

    def length_deviation(self, source: str, translation: str) -> float:
        """Return how many standard deviations longer than expected a translation is."""
        return length_deviation(*self._sides(source, translation))

    def _sides(self, source: str, translation: str) -> tuple[CheckedText, CheckedText]:
        return self._source(source), CheckedText(translation, self._target_list)


def severity(problems: Iterable[Problem]) -> int:
    return sum(SEVERITY[problem.kind] for problem in problems)
