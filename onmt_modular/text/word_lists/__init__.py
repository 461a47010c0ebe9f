"""What is known of a language's words. Each language has a model-written TOML file here."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class WordList:
    """All words are in small letters."""

    numbers: dict[str, int]  # cardinals and ordinals
    cardinals: dict[str, int]  # those that count things or times, unlike "second" or "couple"
    fractions: dict[str, float]
    articles: frozenset[str]  # words that may mean one
    limit: re.Pattern[str]  # ends in words such as "at most", in the group `upper` or `lower`
    writes_compounds: bool  # whether a number word can be the start of a longer word
    months: dict[str, int]
    month_names: list[str]  # as they are written in a date
    weekdays: dict[str, int]
    ambiguous: frozenset[str]  # months and units that count only beside a number
    units: dict[str, str]  # to names such as length.foot
    negation: re.Pattern[str]
    implicit_negation: re.Pattern[str]  # words that may render a negation, or may not
    afternoon: re.Pattern[str]
    date_format: str
    first_day: str  # of a month, as it is written in a date
    may_put_month_first: bool
    has_24_hour_clock: bool
    decimal_mark: str
    group_mark: str
    relative_length: float  # of a text, against the same in English
    spelling_sample: str  # words with letters and spaces that vocabularies tend to lack


@cache
def word_list(language: str) -> WordList | None:
    """Return the list for a two-letter language code, if there is one."""
    files = {path.stem: path for path in Path(__file__).parent.glob("*.toml")}
    if language not in files:
        return None
    stored = tomllib.loads(files[language].read_text(encoding="utf-8"))
    numbers = {
        word: int(value) for value, words in stored["numbers"].items() for word in words.split()
    }
    first_forms = {words.split()[0]: int(value) for value, words in stored["numbers"].items()}
    cardinals = {word: value for word, value in first_forms.items() if 2 <= value < 100}
    upper, lower = ("|".join(stored[key]) for key in ("upper_limit", "lower_limit"))
    return WordList(
        numbers=numbers,
        cardinals=cardinals | stored["other_cardinals"],
        fractions=stored["fractions"],
        articles=frozenset(stored["articles"].split()),
        limit=re.compile(rf"\b(?:(?P<upper>{upper})|(?P<lower>{lower}))$"),
        writes_compounds=stored["writes_compounds"],
        months=_numbered(stored["months"]),
        month_names=[forms.split()[0] for forms in stored["months"]],
        weekdays=_numbered(stored["weekdays"]),
        ambiguous=frozenset(stored["ambiguous"].split()),
        units={word: unit for unit, words in stored["units"].items() for word in words.split()},
        negation=_whole_words(stored["negation"]),
        implicit_negation=_whole_words(stored["implicit_negation"]),
        afternoon=_whole_words(stored["afternoon"]),
        date_format=stored["date_format"],
        first_day=stored["first_day"],
        may_put_month_first=stored["may_put_month_first"],
        has_24_hour_clock=stored["has_24_hour_clock"],
        decimal_mark=stored["decimal_mark"],
        group_mark=stored["group_mark"],
        relative_length=stored["relative_length"],
        spelling_sample=stored["spelling_sample"],
    )


def _numbered(items: list[str]) -> dict[str, int]:
    return {word.lower(): number for number, forms in enumerate(items, 1) for word in forms.split()}


def _whole_words(expressions: list[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(expressions)})\b")
