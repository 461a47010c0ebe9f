"""What every format's reader yields: translation units, and reasons for skipping one."""

from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

Languages = tuple[str | None, str | None]  # of the source and the target, as far as known
UNKNOWN: Languages = (None, None)


class Unit(NamedTuple):
    """A translation unit: a source segment and its translation."""

    source: str
    target: str
    languages: Languages = UNKNOWN  # as the file states them

    def reversed(self) -> "Unit":
        return Unit(self.target, self.source, self.languages[::-1])


class Skip(Enum):
    """Why a unit was skipped. Each value completes a count, as in "3 untranslated"."""

    UNTRANSLATED = "untranslated"
    DRAFT = "fuzzy or draft"
    REJECTED = "rejected"
    COPIED = "copied from the source"
    OBSOLETE = "obsolete"
    NOT_FOR_TRANSLATION = "marked not to translate"
    CONTROL_CHARACTER = "with a control character"
    SPLIT_NUMBER = "with formatting inside a number"
    NO_PLURAL_RULE = "with plural forms but no rule"
    OTHER_LANGUAGE = "file(s) or sheet(s) in other languages"
    NO_HEADER = "sheet(s) without a header"


Units = Iterator[Unit | Skip]
