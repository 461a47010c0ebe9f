"""A segment: text with typed inline codes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import pairwise


class Kind(StrEnum):
    """The type of an inline code. Its value is the noncharacter that marks it in coded text."""

    OPEN = "\ufdd0"  # the start of a pair of tags
    CLOSE = "\ufdd1"  # the end of that pair
    LONE_TAG = "\ufdd2"  # a tag without a partner, such as an image
    PLACEHOLDER = "\ufdd3"  # stands in the sentence like a word: %s, a URL, an identifier
    EMOJI = "\ufdd4"
    BREAK = "\ufdd5"  # no sentence runs across it: a tab, a block tag, the indent of a line
    WRAP = "\ufdd6"  # a line break in place of a space, inside a sentence
    ACCELERATOR = "\ufdd7"  # the & or _ before a menu item's access key
    CHARACTER = "\ufdd8"  # an escape that a model reads as its character: &apos;


MARKERS = "".join(Kind)
MARKER = re.compile(f"[{MARKERS}]")


@dataclass(frozen=True, eq=False)
class Code:
    """Something in a segment that is not translated. Two codes with the same text stay distinct."""

    text: str
    kind: Kind
    pair: int | None = None  # the same number on an OPEN and its CLOSE
    # For a message with choices: its syntax, as codes, between the branches that are translated.
    choices: Sequence["Code | Segment"] = ()


Part = str | Code


@dataclass(frozen=True)
class Segment:
    """Coded text, in which the nth marker stands for the nth code. Its pairs of tags nest."""

    text: str
    codes: Sequence[Code] = ()

    @classmethod
    def from_parts(cls, parts: Iterable[Part]) -> "Segment":
        parts = list(parts)
        text = "".join(part if isinstance(part, str) else part.kind for part in parts)
        return cls(text, [part for part in parts if isinstance(part, Code)])

    def parts(self) -> Iterator[Part]:
        """Yield the runs of text and the codes, in order."""
        *runs, last = MARKER.split(self.text)
        for run, code in zip(runs, self.codes, strict=True):
            if run:
                yield run
            yield code
        if last:
            yield last

    def cut(self, offsets: Iterable[int]) -> list["Segment"]:
        """Cut the segment at rising offsets of its coded text."""
        pieces, first_code = [], 0
        for start, end in pairwise([0, *offsets, len(self.text)]):
            count = len(MARKER.findall(self.text, start, end)) if self.codes else 0
            pieces.append(
                Segment(self.text[start:end], self.codes[first_code : first_code + count])
            )
            first_code += count
        return pieces


def as_text(parts: Iterable[Part]) -> str:
    """Join text and codes as they are written."""
    return "".join(part if isinstance(part, str) else part.text for part in parts)
