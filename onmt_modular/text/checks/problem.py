"""What a check finds, and the text that it looks at."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Any, TypeVar

from onmt_modular.text.word_lists import WordList

Found = TypeVar("Found")

_WORD = re.compile(r"[^\W\d_]+")

# How bad each kind of problem is, for choosing among translations that all fail.
SEVERITY = {
    "empty": 20,
    "negation": 6,
    "number": 5,
    "date": 5,
    "unit": 5,
    "cut": 4,
    "loop": 4,
    "untranslated": 4,
    "added": 3,
    "code": 2,
}


@dataclass(frozen=True)
class Problem:
    """A difference between a source and its translation, with the words that show it."""

    kind: str  # a key of SEVERITY
    message: str
    in_source: str = ""
    in_translation: str = ""

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class CheckedText:
    """A source or a translation as the checks read it, without its codes."""

    def __init__(self, text: str, word_list: WordList | None) -> None:
        self.text, self.lower, self.word_list = text, text.lower(), word_list
        self.remembered: dict[object, Any] = {}

    @cached_property
    def words(self) -> list[str]:
        """The runs of letters, in small letters."""
        return _WORD.findall(self.lower)

    @cached_property
    def written_words(self) -> list[str]:
        return _WORD.findall(self.text)


def once_per_text(read: Callable[..., Found]) -> Callable[..., Found]:
    """Keep a function's result with the text that is its first argument. Do not change that result.

    Several checks ask for the same facts, and each hypothesis of a beam has the same source.
    """

    @wraps(read)
    def remembering(side: CheckedText, *arguments: object) -> Found:
        key = read, arguments
        if key not in side.remembered:
            side.remembered[key] = read(side, *arguments)
        found: Found = side.remembered[key]
        return found

    return remembering
