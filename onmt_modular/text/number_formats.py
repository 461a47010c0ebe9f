"""Write a source's numbers, dates and times as the target language does."""

import re
from collections import defaultdict
from collections.abc import Iterator

from onmt_modular.text.checks.problem import CheckedText
from onmt_modular.text.checks.quantities import AM_OR_PM, RANGE_MARK, quantities
from onmt_modular.text.word_lists import WordList

_HAS_MARKS = re.compile(r"\d[.,]\d")
_DAY = r"(?P<{}>\d\d?)(?:st|nd|rd|th|er|\.)?"
_MONTH = r"(?P<{}>[^\W\d]{{3,10}})"
_DATE = re.compile(
    rf"(?<!\w)(?:{_DAY.format('day')} {_MONTH.format('month')}"
    rf"|{_MONTH.format('month_first')} {_DAY.format('day_second')},?) (?P<year>\d{{4}})(?!\w)"
)
_CLOCK = r"(?P<{0}>1[0-2]|0?[1-9])(?:[:.](?P<{0}_minutes>[0-5]\d))?"
_TIME = re.compile(
    rf"(?<![\w:.])(?:{_CLOCK.format('start')}{RANGE_MARK})?"
    rf"{_CLOCK.format('hour')} ?{AM_OR_PM}(?:\.(?= [a-z]))?"
)
_MARKED_NUMBER = re.compile(r"\d+(?:[.,]\d+)+")
# These look like thousands, but more likely are an IP address or a list, as in rgb(255,255,255).
_NO_AMOUNT = re.compile(r"\d+(?:\.[12]\d\d){3}|\d{3}(?:[.,][1-9]\d\d){2,}")
# Groups of digits that belong together, such as 1 1/2 or an IBAN. An ordinal is left to the model.
_GROUP = (
    r"[A-Z]{0,4}\d++(?!(?:st|nd|rd|th)\b)(?:[.,:/-] ?\d++|-?[A-Z]{1,4}\d*+\b)*+[⁻⁰¹²³⁴-⁹½¼¾⅓-⅞]*+"
)
_NUMBER = re.compile(rf"(?<![\w.,])(?:[$€£] ?|(?<!\S)[-−])?{_GROUP}(?: {_GROUP})*+")


class NumberFormats:
    """Without a word list for both languages, everything stays as the source has it."""

    def __init__(self, source: WordList | None, target: WordList | None) -> None:
        self._lists = (source, target) if source and target else None

    def localize(self, translation: str, source: str) -> str:
        """Rewrite the amounts that were copied from `source`: a German reads 1,500 mg as 1.5 mg."""
        if not (self._lists and _HAS_MARKS.search(translation)):
            return translation
        forms = defaultdict(set)
        for number, is_amount in _numbers_of(CheckedText(source, self._lists[0])):
            forms[number].add(self._in_target_convention(number, is_amount))
        # Digits that are right for any of the source's numbers stay: "version 2.1 weighs 2.1 kg".
        right = set().union(*forms.values())

        def rewrite(found: re.Match[str]) -> str:
            is_copied = found[0] in forms and found[0] not in right
            return min(forms[found[0]]) if is_copied else found[0]

        return _MARKED_NUMBER.sub(rewrite, translation)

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
                day = target.first_day if int(day) == 1 else day
                written = target.date_format.format(day=day, month=name, year=date["year"])
                yield date.start(), date.end(), written

    def _times(self, text: str) -> Iterator[tuple[int, int, str]]:
        if self._lists is None or self._lists[0].has_24_hour_clock:
            return  # In German, "5 am" is no time.
        for time in _TIME.finditer(text):
            if not self._lists[1].has_24_hour_clock:
                yield time.start(), time.end(), time[0]
                continue
            hour = int(time["hour"]) % 12 + (12 if time["half"] in "pP" else 0)
            if time["start"]:
                # A range starts at the last such hour before its end: 2-4 pm, but 9-5 pm.
                start = (hour - (hour - int(time["start"])) % 12) % 24
                end = max(time.end("start"), time.end("start_minutes"))
                yield time.start(), end, f"{start}:{time['start_minutes'] or '00'}"
            yield time.start("hour"), time.end(), f"{hour}:{time['hour_minutes'] or '00'}"

    def _in_target_convention(self, number: str, is_amount: bool) -> str:
        assert self._lists is not None
        source, target = self._lists
        group, decimal = re.escape(source.group_mark), re.escape(source.decimal_mark)
        is_grouped = re.fullmatch(rf"[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:{decimal}\d+)?", number)
        # English from the continent has 1.500 and 10.000 for thousands, so those are left.
        is_decimal = re.fullmatch(rf"0{decimal}\d+|\d+(?!\.\d00$){decimal}\d+", number)
        if is_amount:
            is_rewritten = is_grouped or is_decimal
        else:  # 3.5 may be a section.
            is_rewritten = None if _NO_AMOUNT.fullmatch(number) else is_grouped
        if not is_rewritten:
            return number
        marks = {source.group_mark: target.group_mark, source.decimal_mark: target.decimal_mark}
        return number.translate(str.maketrans(marks))


def _numbers_of(source: CheckedText) -> Iterator[tuple[str, bool]]:
    """Yield each number, last first, and whether it is surely an amount.

    The start of a range is one if its end is: 2.5-7.5 mg.
    """
    starts_a_range = False
    for quantity in reversed(quantities(source, spaces_group=False)):
        is_amount = bool(quantity.unit) or quantity.is_scaled or starts_a_range
        yield quantity.text, is_amount
        starts_a_range = is_amount and re.fullmatch(RANGE_MARK, quantity.gap) is not None
