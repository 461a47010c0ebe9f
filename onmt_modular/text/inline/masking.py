"""Make a sentence into the text that a model reads.

Paired tags are taken out. Whatever the model cannot be trusted to copy becomes a placeholder such
as X1, which translation models copy well: codes that stand like words, words with characters
outside the vocabulary and, on a retry, numbers.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from onmt_modular.text.inline.escaped_characters import unescaped
from onmt_modular.text.inline.segment import Code, Kind, Part, Segment
from onmt_modular.text.inline.spans import Span, nested_spans
from onmt_modular.text.tokenizers.tokenizer import Side

PLACEHOLDER = re.compile("X([0-9]{1,6})(?![0-9])")
# The start and end of each stretch of a text that is to be masked, and what is put back for it.
Finder = Callable[[str], Iterable[tuple[int, int, str]]]

_WORD_OR_SYMBOL = re.compile(r"\w+|\S")
_SPACES = re.compile(r"\s{2,}|[^\S ]")  # all white space that is not one plain space already
# A tokenizer may rewrite these harmlessly, as with "…" to "...". It may not turn 10⁶ into 106.
_HARMLESS_REWRITES = ("<compat>", "<wide>", "<narrow>", "<noBreak>")


@dataclass
class Placeholder:
    part: Part  # what is put back
    start: int  # in the masked text
    is_joined_left: bool = False  # whether it touches a word or another placeholder
    is_joined_right: bool = False


@dataclass
class Masked:
    """A sentence as a model reads it, and all that was taken out of it."""

    text: str
    placeholders: list[Placeholder] = field(default_factory=list)  # X1 first
    spans: list[Span] = field(default_factory=list)
    # The offset of each line break, and whether a space stands beside it.
    wraps: list[tuple[int, Code, bool]] = field(default_factory=list)
    accelerator: tuple[Code, str] | None = None  # with its key

    def has_words(self) -> bool:
        text = PLACEHOLDER.sub("", self.text) if self.placeholders else self.text
        return any(map(str.isalpha, text))


@dataclass(frozen=True)
class _Literal:
    """Text that is masked."""

    text: str


class ForeignWords:
    """Finds runs of words with a character that a vocabulary lacks or would alter."""

    def __init__(self, side: Side, spelt: str) -> None:
        """`spelt` are letters that the model can read all the same."""
        self._side = side
        self._is_foreign = dict.fromkeys(spelt, False)

    def __call__(self, text: str) -> Iterator[tuple[int, int, str]]:
        characters = set(text)
        for character in characters - self._is_foreign.keys():
            self._is_foreign[character] = self._lacks(character)
        foreign = set(filter(self._is_foreign.__getitem__, characters))
        start = end = None
        for word in _WORD_OR_SYMBOL.finditer(text) if foreign else ():
            if not foreign.isdisjoint(word[0]):
                if start is None:
                    start = word.start()
                end = word.end()
            elif start is not None and end is not None:
                yield start, end, text[start:end]
                start = None
        if start is not None and end is not None:
            yield start, end, text[start:end]

    def _lacks(self, character: str) -> bool:
        if character.isspace():
            return False
        reading = self._side.reading(character)
        is_harmless = unicodedata.decomposition(character).startswith(_HARMLESS_REWRITES)
        return reading is None or (reading != character and not is_harmless)


def mask(sentence: Segment, finders: Sequence[Finder]) -> Masked:
    """Mask a sentence's codes, and the text that `finders` find."""
    parts, accelerator = _without_accelerator(unescaped(sentence))
    items: list[Part | _Literal] = list(parts)
    for finder in finders:
        items = list(_with_literals(items, finder))
    if any(isinstance(item, _Literal) or _is_like_a_word(item) for item in items):
        items = list(_with_literals(items, _lookalikes))  # The user's own X11 needs one too.
    builder = _Builder()
    for item in items:
        builder.add(item)
    text = "".join(builder.texts).rstrip()
    spans = nested_spans(builder.tags, len(text))
    return Masked(text, builder.placeholders, spans, builder.wraps, accelerator)


def _is_like_a_word(item: Part) -> bool:
    return isinstance(item, Code) and item.kind in (Kind.PLACEHOLDER, Kind.LONE_TAG, Kind.EMOJI)


def _without_accelerator(sentence: Segment) -> tuple[Iterable[Part], tuple[Code, str] | None]:
    at = sentence.text.find(Kind.ACCELERATOR)
    if at < 0:
        return sentence.parts(), None
    before, mark, after = sentence.cut([at, at + 1])
    whole = Segment(before.text + after.text, [*before.codes, *after.codes])
    return whole.parts(), (mark.codes[0], after.text[:1])


def _with_literals(items: Iterable[Part | _Literal], finder: Finder) -> Iterator[Part | _Literal]:
    for item in items:
        if not isinstance(item, str):
            yield item
            continue
        done = 0
        for start, end, written in finder(item):
            yield from (item[done:start], _Literal(written))
            done = end
        yield item[done:]


def _lookalikes(text: str) -> Iterator[tuple[int, int, str]]:
    return ((found.start(), found.end(), found[0]) for found in PLACEHOLDER.finditer(text))


class _Builder:
    """Collects masked text, with the offsets of what was taken out."""

    def __init__(self) -> None:
        self.texts: list[str] = []
        self.placeholders: list[Placeholder] = []
        self.tags: list[tuple[int, Code]] = []
        self.wraps: list[tuple[int, Code, bool]] = []
        self._length = 0
        self._last = " "  # the last character so far
        self._ends_in_placeholder = False

    def add(self, item: Part | _Literal) -> None:
        if isinstance(item, str):
            self._add_text(item)
        elif isinstance(item, _Literal):
            self._add_placeholder(item.text)
        elif _is_like_a_word(item):
            self._add_placeholder(item)
        elif item.kind in (Kind.OPEN, Kind.CLOSE):
            self.tags.append((self._length, item))
        else:
            self.wraps.append((self._length, item, self._last == " "))
            self._add_text(" ")

    def _add_text(self, text: str) -> None:
        text = _SPACES.sub(" ", text)
        if self._last == " ":
            text = text.removeprefix(" ")
        if text[:1].isalnum() and self._ends_in_placeholder:
            self.placeholders[-1].is_joined_right = True
            self._append(" ")
        elif text[:1].isupper() and self._last.islower() and self._is_at_tag():
            self._append(" ")  # Only the tags part these two words.
        self._append(text)

    def _add_placeholder(self, part: Part) -> None:
        if self._ends_in_placeholder:
            self.placeholders[-1].is_joined_right = True
        if is_joined := self._last.isalnum():
            self._append(" ")
        self.placeholders.append(Placeholder(part, self._length, is_joined))
        self._append(f"X{len(self.placeholders)}")
        self._ends_in_placeholder = True

    def _is_at_tag(self) -> bool:
        return bool(self.tags) and self.tags[-1][0] == self._length

    def _append(self, text: str) -> None:
        if text:
            self.texts.append(text)
            self._length += len(text)
            self._last, self._ends_in_placeholder = text[-1], False
