"""Write a source's numbers, dates and times as the target language does."""

import re
from collections.abc import Iterator

from onmt_modular.text.checks.problem import CheckedText
from onmt_modular.text.checks.quantities import quantities
from onmt_modular.text.word_lists import WordList

_HAS_MARKS = re.compile(r"\d[.,]\d")
_DAY = r"(?P<{}>\d\d?)(?:st|nd|rd|th|er|\.)?"
_MONTH = r"(?P<{}>[^\W\d]{{3,10}})"
_DATE = re.compile(
    rf"(?<!\w)(?:{_DAY.format('day')} {_MONTH.format('month')}"
    rf"|{_MONTH.format('month_first')} {_DAY.format('day_second')},?) (?P<year>\d{{4}})(?!\w)"
)
_TIME = re.compile(
    r"(?<![\w:.])(\d\d?)(?:[:.](\d\d))? ?([ap])\.?m\b(?:\.(?= [a-z]))?", re.IGNORECASE
)
# Groups of digits that belong together, such as 1 1/2 or an IBAN. An ordinal is left to the model.
_GROUP = r"[A-Z]{0,4}\d++(?!(?:st|nd|rd|th)\b)(?:[.,:/-] ?\d++|-?[A-Z]{1,4}\d*+\b)*+"
_NUMBER = re.compile(rf"(?<![\w.,])(?:[$€£] ?|(?<!\S)[-−])?{_GROUP}(?: {_GROUP})*+")


class NumberFormats:
    """Without a word list for both languages, everything stays as the source has it."""

    def __init__(self, source: WordList | None, target: WordList | None) -> None:
        self._lists = (source, target) if source and target else None

    def localize(self, translation: str, source: str) -> str:
        """Rewrite the amounts that were copied from `source`: a German reads 1,500 mg as 1.5 mg."""
        if not (self._lists and _HAS_MARKS.search(translation)):
            return translation
        rewritten = {
            quantity.text: self._in_target_convention(quantity.text, quantity.unit is not None)
            for quantity in quantities(CheckedText(source, self._lists[0]))
        }
        return re.sub(
            r"\d+(?:[.,]\d+)+", lambda found: rewritten.get(found[0], found[0]), translation
        )

    def find(self, text: str) -> Iterator[tuple[int, int, str]]:
        """Yield the start and end of each number, date and time, and how the target writes it."""
        done = 0
        for start, end, written in sorted([*self._dates(text), *self._times(text)]):
            if start >= done:
                yield from self._numbers(text, done, start)
                yield start, end, written
                done = end
        yield from self._numbers(text, done, len(text))

    def _numbers(self, text: str, start: int, end: int) -> Iterator[tuple[int, int, str]]:
        for found in _NUMBER.finditer(text, start, end):
            yield found.start(), found.end(), found[0]

    def _dates(self, text: str) -> Iterator[tuple[int, int, str]]:
        if self._lists is None:
            return
        source, target = self._lists
        for date in _DATE.finditer(text):
            if month := source.months.get((date["month"] or date["month_first"]).lower()):
                day, name = date["day"] or date["day_second"], target.month_names[month - 1]
                written = target.date_format.format(day=day, month=name, year=date["year"])
                yield date.start(), date.end(), written

    def _times(self, text: str) -> Iterator[tuple[int, int, str]]:
        for time in _TIME.finditer(text):
            written = time[0]
            if self._lists and self._lists[1].has_24_hour_clock and 1 <= int(time[1]) <= 12:
                hour = int(time[1]) % 12 + (12 if time[3].lower() == "p" else 0)
                written = f"{hour}:{time[2] or '00'}"
            yield time.start(), time.end(), written

    def _in_target_convention(self, number: str, has_unit: bool) -> str:
        assert self._lists is not None
        source, target = self._lists
        group, decimal = re.escape(source.group_mark), re.escape(source.decimal_mark)
        is_grouped = re.fullmatch(rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:{decimal}\d+)?", number)
        # Without a unit, 3.5 may be a section. With three decimals, it may be meant as thousands.
        is_decimal = re.fullmatch(rf"0{decimal}\d+|\d+{decimal}(?:\d\d?|\d{{4,}})", number)
        if not (is_grouped or (is_decimal and has_unit)):
            return number
        marks = {source.group_mark: target.group_mark, source.decimal_mark: target.decimal_mark}
        return number.translate(str.maketrans(marks))
