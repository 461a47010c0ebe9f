"""The reversible step that carries what a model cannot be trusted to copy.

Placeholders, tags, URLs, paths and words with characters outside the vocabulary are swapped
for short stand-ins that translation models copy well, and swapped back afterwards.
"""

import re
import unicodedata
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from onmt_modular.text.splitting import Stretches
from onmt_modular.text.tokenizers.tokenizer import Tokenizer

_END_OF_ADDRESS = r"""[^\s<>"“”„«»]*[^\s<>"“”„«».,;:!?)\]'’]"""
_ATTRIBUTES = r"(?:\s[\w:.-]+){1,4}\s?=[^<>]{0,2000}"  # without one, <path to file> is words
_FOLDERS = r"(?:(?:[\w.$()-]+\s){0,2}[\w.$()-]+\\)*"  # as in Program Files (x86)
_MARKUP = re.compile(
    rf"""
      \b(?:[a-z]{{2,9}}://|www\.){_END_OF_ADDRESS}                  # URL
    | (?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+                      # mail address
    | (?:\b[A-Za-z]:\\|\\\\(?=\w)){_FOLDERS}(?:{_END_OF_ADDRESS})?  # Windows path
    | (?<![\w/<])(?:~|\.\.?)?/[\w.-]+/(?:[\w./-]*[\w/])?            # Unix path
    | </?[A-Za-z][\w:.-]*(?:{_ATTRIBUTES})?\s?/?> | </?\d{{1,3}}/?>  # tag
    | &(?:[A-Za-z][\w-]{{1,30}}|\#\d{{1,7}}|\#x[0-9A-Fa-f]{{1,6}});   # entity
    | \{{\{{[^{{}}]{{0,80}}\}}\}} | [$%]?\{{[^{{}}\s]{{0,80}}\}}    # {{name}}, ${{name}}
    | %(?:\d{{1,2}}\$|\(\w{{1,40}}\))[-+\#0]?\d*(?:\.\d+)?[A-Za-z@] # %1$s, %(name)s
    | (?<!\d)%[-+\#0]?\d*(?:\.\d+)?l{{0,2}}[sdifuxXcn@](?![^\W\d])  # %s, but not 5%ige
    | %L?\d{{1,2}}(?!\d)                                            # %1
    | \$[A-Z_][A-Z_\d]+\b | \\[nrt]                                 # $HOME, an escape
    | \x1b\[[\d;]*m                                                 # terminal colour
    """,
    re.VERBOSE,
)
_WORD_OR_SYMBOL = re.compile(r"\w+|\S")
_STAND_IN = "X{}"
_LOOKALIKE = re.compile("X([0-9]{1,6})(?![0-9])")
_ANY_STAND_IN = re.compile(f"( ?){_LOOKALIKE.pattern}( ?)")
# A tokenizer may rewrite these harmlessly, as with "…" to "...". It may not turn 10⁶ into 106.
_HARMLESS_REWRITES = ("<compat>", "<wide>", "<narrow>", "<noBreak>")


@dataclass(frozen=True)
class Span:
    text: str
    number: int
    place: float  # the share of the text's characters outside spans that come before it
    joined_left: bool
    joined_right: bool


@dataclass(frozen=True)
class Protected:
    """Text as the model sees it, and what is needed to undo that."""

    text: str
    spans: tuple[Span, ...]

    def has_words(self) -> bool:
        return any(map(str.isalpha, _ANY_STAND_IN.sub("", self.text)))

    def dropped(self, translation: str) -> list[Span]:
        present = {int(found[2]) for found in _ANY_STAND_IN.finditer(translation)}
        return [span for span in self.spans if span.number not in present]

    def restore(self, translation: str) -> str:
        """Put each span back exactly once, whatever the model did with its stand-in."""
        if not self.spans:
            return translation
        for span in self.dropped(translation):
            translation = _insert(span, translation)
        waiting = {span.number: span for span in self.spans}

        def put_back(found: re.Match[str]) -> str:
            before, number, after = found[1], int(found[2]), found[3]
            span = waiting.pop(number, None)
            if span is not None:
                return before * (not span.joined_left) + span.text + after * (not span.joined_right)
            return before and after  # repeated or invented by the model

        return _ANY_STAND_IN.sub(put_back, translation).strip()


class Protector:
    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._seen: set[str] = set()
        self._foreign: set[str] = set()

    def find(self, text: str) -> Stretches:
        """Start and end of each stretch of `text` that needs protection, in order."""
        places = [found.span() for found in _MARKUP.finditer(text)]
        if foreign := self._foreign_characters(text):
            places = _add_in_gaps(places, text, partial(_runs, text, foreign))
        if places:  # beside stand-ins, the user's own X11 needs one too
            places = _add_in_gaps(
                places, text, lambda *gap: (x.span() for x in _LOOKALIKE.finditer(text, *gap))
            )
        return places

    def protect(self, text: str) -> Protected:
        places = self.find(text)
        if not places:
            return Protected(text, ())
        plain_length = max(1, len(text) - sum(end - start for start, end in places))
        spans: list[Span] = []
        hidden = 0
        for start, end in places:
            place = (start - hidden) / plain_length
            joined = _joins(text, start, end, places)
            spans.append(Span(text[start:end], len(spans) + 1, place, *joined))
            hidden += end - start
        masked = _mask(text, places, [span.number for span in spans])
        return Protected(masked, tuple(spans))

    def protect_target(self, text: str, source: Protected) -> str:
        """Give the spans of a reference translation the stand-ins they have in its source."""
        if not source.spans:
            return text
        numbers: dict[str, list[int]] = {}
        for span in source.spans:
            numbers.setdefault(span.text, []).append(span.number)
        used: Counter[str] = Counter()
        places, chosen = [], []
        for start, end in self.find(text):
            found = text[start:end]
            if used[found] < len(numbers.get(found, ())):
                places.append((start, end))
                chosen.append(numbers[found][used[found]])
                used[found] += 1
        return _mask(text, places, chosen)

    def _foreign_characters(self, text: str) -> set[str]:
        characters = set(text)
        unseen = characters - self._seen
        self._foreign.update(filter(self._is_foreign, unseen))
        self._seen |= unseen
        return characters & self._foreign

    def _is_foreign(self, character: str) -> bool:
        if character.isspace():
            return False
        reading = self._tokenizer.source.reading(character)
        harmless = unicodedata.decomposition(character).startswith(_HARMLESS_REWRITES)
        return reading is None or (reading != character and not harmless)


def _add_in_gaps(
    places: Stretches, text: str, search: Callable[[int, int], Iterable[tuple[int, int]]]
) -> Stretches:
    edges = [0, *(edge for place in places for edge in place), len(text)]
    gaps = zip(edges[::2], edges[1::2], strict=True)
    return sorted(places + [found for gap in gaps for found in search(*gap)])


def _runs(text: str, foreign: set[str], start: int, end: int) -> Iterator[tuple[int, int]]:
    """Runs of neighbouring words and symbols that each hold a foreign character."""
    run: tuple[int, int] | None = None
    for found in _WORD_OR_SYMBOL.finditer(text, start, end):
        if not foreign.isdisjoint(found[0]):
            run = (run[0] if run else found.start(), found.end())
        elif run:
            yield run
            run = None
    if run:
        yield run


def _joins(text: str, start: int, end: int, places: Stretches) -> tuple[bool, bool]:
    """Whether a span touches a word or another span on its left, and on its right."""
    index = bisect_left(places, (start, end))
    left = text[start - 1 : start].isalnum() or (index > 0 and places[index - 1][1] == start)
    right = text[end : end + 1].isalnum() or (
        index + 1 < len(places) and places[index + 1][0] == end
    )
    return left, right


def _mask(text: str, places: Stretches, numbers: list[int]) -> str:
    """Swap stretches for stand-ins, set off by spaces from the words that they touch."""
    parts, done = [], 0
    for (start, end), number in zip(places, numbers, strict=True):
        left, right = _joins(text, start, end, places)
        parts += [text[done:start], " " * left, _STAND_IN.format(number), " " * right]
        done = end
    return " ".join("".join([*parts, text[done:]]).split())


def _insert(span: Span, translation: str) -> str:
    """Add a missing stand-in between words, about where it stood in the source."""
    words = translation.split()
    words.insert(round(span.place * len(words)), _STAND_IN.format(span.number))
    return " ".join(words)
