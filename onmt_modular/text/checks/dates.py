"""The check that each day stays with its month, whether that is a word or a number."""

import re
from dataclasses import dataclass

from onmt_modular.text.checks.problem import CheckedText, Problem
from onmt_modular.text.checks.quantities import RANGE_MARK
from onmt_modular.text.word_lists import WordList

_NUMERIC = re.compile(
    r"(?<![\d./-])(?:\d{4}[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"
    r"|(?P<first>\d\d?)[./-] ?(?P<second>\d\d?)[./-] ?(?:\d{4}|\d\d))(?![./-]?\d)"
)
_DAY = r"(?<![\d.,])(?P<day>\d\d?)(?:st|nd|rd|th|er)?"
_DAY_THEN_WORD = re.compile(rf"{_DAY}\.? ?(?:of )?(?P<month>[^\W\d]{{3,10}})\b")
_WORD_THEN_DAY = re.compile(rf"\b(?P<month>[^\W\d]{{3,10}})\.? {_DAY}\b(?!{RANGE_MARK}\d|[.,:]\d)")


@dataclass(frozen=True)
class Date:
    """A date has two readings where conventions differ, as 03/04/2024 does in English."""

    text: str
    days_and_months: frozenset[tuple[int, int]]


def check_dates(source: CheckedText, translation: CheckedText) -> list[Problem]:
    wanted = find_dates(source)
    if not (wanted and (found := find_dates(translation))):
        return []
    lost, added = _unanswered(wanted, found), _unanswered(found, wanted)
    if not (lost and added):
        return []
    old, new = lost[0].text, added[0].text
    return [Problem("date", f"“{old}” became “{new}”", old, new)]


def _unanswered(dates: list[Date], others: list[Date]) -> list[Date]:
    readings = {reading for other in others for reading in other.days_and_months}
    return [date for date in dates if readings.isdisjoint(date.days_and_months)]


def find_dates(side: CheckedText) -> list[Date]:
    may_start_with_month = side.word_list is None or side.word_list.may_put_month_first
    dates = [_numeric_date(found, may_start_with_month) for found in _NUMERIC.finditer(side.text)]
    if side.word_list:
        dates += _written_dates(side.text, side.word_list)
    return [date for date in dates if date.days_and_months]


def _numeric_date(found: re.Match[str], may_start_with_month: bool) -> Date:
    day, month = int(found["day"] or found["first"]), int(found["month"] or found["second"])
    readings = [(day, month)]
    if found["first"] and (may_start_with_month or month > 12):
        readings.append((month, day))
    return Date(found[0], frozenset((d, m) for d, m in readings if 1 <= d <= 31 and 1 <= m <= 12))


def _written_dates(text: str, word_list: WordList) -> list[Date]:
    candidates = list(_DAY_THEN_WORD.finditer(text))
    if word_list.may_put_month_first:
        candidates += _WORD_THEN_DAY.finditer(text)
    dates = []
    for found in candidates:
        word = found["month"]
        is_verb = word in word_list.ambiguous and word.title() in word_list.month_names  # may
        if (month := word_list.months.get(word.lower())) and not is_verb:
            dates.append(Date(found[0], frozenset({(int(found["day"]), month)})))
    return dates
