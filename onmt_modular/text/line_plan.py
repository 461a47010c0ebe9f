"""Take a line apart into sentences, and put their translations together again."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from onmt_modular.text.inline.arguments import escapes_for, number_arguments, unnumbered
from onmt_modular.text.inline.segment import Code, Kind, Part, Segment
from onmt_modular.text.inline.trimming import trim
from onmt_modular.text.languages import base_language
from onmt_modular.text.pipeline import Sentence, TextPipeline
from onmt_modular.text.scripts import CJK
from onmt_modular.text.sentences import middle_break, sentence_ends

Translate = Callable[[Sentence], list[Part]]

_MOST_PIECES = 256
# Models leave out parts of a sentence above both. One with small pieces is used to more of them.
_SAFE_PIECES, _SAFE_CHARACTERS = 96, 200
_CHARACTERS_PER_PIECE = 16  # More than any vocabulary has, so longer text need not be tokenised.
_IS_CJK = re.compile(f"[{CJK}]")


@dataclass(frozen=True)
class _Gap:
    """The place between two sentences, where the target language may want a space."""


class LinePlan:
    """A segment as sentences to translate, and the text and codes between them."""

    def __init__(self, segment: Segment, pipeline: TextPipeline, splits: bool = True) -> None:
        self._segment, self._pipeline, self._splits = segment, pipeline, splits
        self._items = list(self._plan(segment))
        self._branches = {
            code: [
                c if isinstance(c, Code) else LinePlan(c, pipeline, splits) for c in code.choices
            ]
            for code in segment.codes
            if code.choices
        }

    def sentences(self) -> Iterator[Sentence]:
        yield from (item for item in self._items if isinstance(item, Sentence))
        for choices in self._branches.values():
            for choice in choices:
                if isinstance(choice, LinePlan):
                    yield from choice.sentences()

    def assemble(
        self, translate: Translate, outer_escapes: dict[int, str] | None = None
    ) -> list[Part]:
        """Return the translated segment, given each sentence's translation."""
        escapes = (outer_escapes or {}) | escapes_for(self._segment)
        items: list[Part | _Gap] = []
        for item in self._items:
            if isinstance(item, Sentence):
                items += [
                    p.translate(escapes) if isinstance(p, str) else p for p in translate(item)
                ]
            else:
                items.append(item)
        parts: list[Part] = []
        for part in number_arguments(self._with_gaps(items), unnumbered(self._segment.codes)):
            if isinstance(part, str) or part not in self._branches:
                parts.append(part)
                continue
            for choice in self._branches[part]:
                if isinstance(choice, LinePlan):
                    parts += choice.assemble(translate, escapes)
                else:
                    parts.append(choice)
        return parts

    def _plan(self, segment: Segment) -> Iterator[Part | Sentence | _Gap]:
        breaks = [found.end() for found in re.finditer(Kind.BREAK, segment.text)]
        language = base_language(self._pipeline.direction.source)
        for cell in segment.cut(breaks):
            # Given several sentences at once, models often leave some out.
            ends = sentence_ends(cell.text, language) if self._splits else []
            yield from self._in_parts(cell, ends)

    def _in_parts(self, segment: Segment, cuts: list[int]) -> Iterator[Part | Sentence | _Gap]:
        """Yield the parts between cuts. The space at a cut becomes a gap."""
        text = segment.text
        edges: list[int] = []
        for cut in cuts:
            start = cut - 1 if text[cut - 1] == " " else cut
            end = cut + 1 if text[cut : cut + 1] == " " else cut
            edges += [max(start, edges[-1]) if edges else start, end]
        pieces = segment.cut(edges)
        for index, piece in enumerate(pieces):
            if index % 2 == 0:
                yield from self._fitting(piece)
            elif piece.text or _IS_CJK.match(pieces[index - 1].text.rstrip(Kind.CLOSE)[-1:]):
                yield _Gap()

    def _fitting(self, segment: Segment) -> Iterator[Part | Sentence | _Gap]:
        """Yield a sentence between its edges, cut in two as often as a model needs."""
        before, core, after = trim(segment)
        longest = min(_MOST_PIECES, self._pipeline.max_positions // 2)
        is_huge = len(core.text) > longest * _CHARACTERS_PER_PIECE
        sentence = None if is_huge else self._pipeline.encode(core)
        size = len(sentence.pieces) if sentence else longest + 1
        is_safe = size <= _SAFE_PIECES or len(core.text) <= _SAFE_CHARACTERS or not self._splits
        yield from before.parts()
        if sentence and not sentence.masked.has_words():
            yield from core.parts()
        elif (size > longest or not is_safe) and (cut := middle_break(core.text)):
            yield from self._in_parts(core, [cut])
        else:
            yield sentence or self._pipeline.encode(core)
        yield from after.parts()

    def _with_gaps(self, items: list[Part | _Gap]) -> list[Part]:
        writes_spaces = base_language(self._pipeline.direction.target) not in ("zh", "ja")
        parts: list[Part] = []
        for index, item in enumerate(items):
            if not isinstance(item, _Gap):
                parts.append(item)
                continue
            before = next((p[-1:] for p in reversed(parts[-4:]) if isinstance(p, str)), "")
            after = next((p[:1] for p in items[index + 1 : index + 5] if isinstance(p, str)), "")
            if 0 < index < len(items) - 1 and (writes_spaces or not _IS_CJK.search(before + after)):
                parts.append(" ")
        return parts
