"""Users' text to model pieces and back: one path for training and for every engine."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from onmt_modular.text.casing import Capitals, Truecaser
from onmt_modular.text.checks import Checker, Problem
from onmt_modular.text.inline.arguments import unnumbered, without_invented_codes
from onmt_modular.text.inline.escaped_characters import unescaped
from onmt_modular.text.inline.masking import PLACEHOLDER, Finder, ForeignWords, Masked, mask
from onmt_modular.text.inline.restoring import (
    placeholder_counts,
    plain_text,
    restore,
    with_each_placeholder_once,
)
from onmt_modular.text.inline.segment import Part, Segment, as_text
from onmt_modular.text.inline.spans import Attention
from onmt_modular.text.languages import Direction, base_language
from onmt_modular.text.no_break_spaces import with_no_break_spaces
from onmt_modular.text.number_formats import NumberFormats
from onmt_modular.text.spelling import Spelling
from onmt_modular.text.tokenizers.tokenizer import Side, Tokenizer
from onmt_modular.text.word_lists import word_list

Pieces = tuple[str, ...]

_SPARE_OUTPUT_PIECES = 32


@dataclass(frozen=True, eq=False)
class Sentence:
    """A stretch of a segment that a model translates in one piece."""

    segment: Segment
    masked: Masked
    capitals: Capitals
    pieces: Pieces  # the encoder's whole input

    @property
    def needs_attention(self) -> bool:
        return bool(self.masked.spans or self.capitals.runs)

    @cached_property
    def plain(self) -> str:
        """The text as the checks read it."""
        return plain_text(self.masked, self.masked.text)


@dataclass(frozen=True)
class Decoded:
    """What a model wrote for a sentence, repaired so that it has each placeholder once."""

    pieces: Sequence[str]
    text: str
    repairs: list[Problem]
    reorders_arguments: bool
    is_empty: bool  # whether it has no words of its own


class TextPipeline:
    def __init__(
        self,
        tokenizer: Tokenizer,
        direction: Direction,
        max_positions: int,
        spelling: Spelling | None = None,
    ) -> None:
        self.tokenizer, self.direction, self.max_positions = tokenizer, direction, max_positions
        self.spelling = spelling or Spelling.of_untaught(tokenizer, direction)
        self.checker = Checker(direction)
        source_list, target_list = (
            word_list(base_language(code)) for code in (direction.source, direction.target)
        )
        self.foreign_words = ForeignWords(tokenizer.source, self.spelling.source.letters)
        self._number_formats = NumberFormats(source_list, target_list)
        self._truecase = Truecaser(tokenizer.source, source_list)
        self.truecase_target = Truecaser(tokenizer.target, target_list)

    @property
    def reads_unknown(self) -> bool:
        """Whether the unknown token stands for a letter. If not, engines must not write it."""
        return bool(self.spelling.target.letters)

    def output_limit(self, source: Sequence[str]) -> int:
        """Return more pieces than any real translation has. It only stops a model that loops."""
        room = self.max_positions - len(self.tokenizer.opening)
        return min(2 * len(source) + _SPARE_OUTPUT_PIECES, room)

    def encode(self, segment: Segment, masks_numbers: bool = False) -> Sentence:
        """Make a trimmed segment into what the model reads."""
        finders: list[Finder] = [self.foreign_words]
        if masks_numbers:
            finders.append(self._number_formats.find)
        masked = mask(segment, finders)
        masked.text, capitals = self._truecase(masked.text)
        spelt = self.spelling.encode_source(masked.text, self.tokenizer.source)
        pieces = _with_unknown(self.tokenizer.source_pieces(spelt), self.tokenizer.source)
        return Sentence(segment, masked, capitals, tuple(pieces))

    def decode(self, sentence: Sentence, pieces: Sequence[str]) -> Decoded:
        """Turn a model's pieces into masked text."""
        masked = sentence.masked
        # Engines limit a whole batch, but a line's result must not depend on its batch.
        pieces = pieces[: self.output_limit(sentence.pieces)]
        written = self.spelling.decode_target(self.tokenizer.text(pieces), masked.text)
        repairs = []
        if (text := without_invented_codes(written, masked.text)) != written:
            repairs.append(Problem("code", "the model wrote a code of its own"))
        counts = placeholder_counts(masked, text)
        for number, placeholder in enumerate(masked.placeholders, 1):
            if not counts[number]:
                lost = as_text([placeholder.part])
                repairs.append(Problem("code", f"{lost} was lost and put back", lost, lost))
        if counts.total() > len(counts) or max(counts, default=0) > len(masked.placeholders):
            repairs.append(Problem("code", "the model repeated a placeholder"))
        is_empty = not any(map(str.isalnum, PLACEHOLDER.sub("", text) if counts else text))
        text = with_each_placeholder_once(masked, text)
        return Decoded(pieces, text, repairs, _reorders_arguments(masked, text), is_empty)

    def problems(self, source: Sentence, sentence: Sentence, decoded: Decoded) -> list[Problem]:
        """Check the translation of `sentence`, which is `source` or the same with more masked."""
        translation = plain_text(sentence.masked, decoded.text)
        return self.checker.problems(source.plain, translation) + decoded.repairs

    def restore(
        self,
        sentence: Sentence,
        decoded: Decoded,
        weights: Sequence[Sequence[float]] | None = None,
    ) -> list[Part]:
        """Give decoded text its codes and capitals, and the target's spaces and number formats.

        `weights` are the attention from each decoded piece to each of the sentence's pieces.
        """
        original = unescaped(sentence.segment).text
        text = decoded.text
        if "…" in original and "..." not in original:  # Tokenizers read the one as the other.
            text = text.replace("...", "…")
        text = with_no_break_spaces(text, self.spelling.no_break_spaces, original)
        attention = None if weights is None else self._attention(sentence, decoded.pieces, weights)
        parts = restore(sentence.masked, sentence.capitals, text, attention)
        return [
            self._number_formats.localize(part, original) if isinstance(part, str) else part
            for part in parts
        ]

    def own_pieces(self, sentence: Sentence) -> slice:
        """Return where a sentence's own pieces are, between a task prefix and the end token."""
        end = len(sentence.pieces) - len(self.tokenizer.source_suffix)
        return slice(len(self.tokenizer.settings.source_prefix), end)

    def _attention(
        self, sentence: Sentence, pieces: Sequence[str], weights: Sequence[Sequence[float]]
    ) -> Attention:
        inside = self.own_pieces(sentence)
        return Attention(
            [row[inside] for row in weights],
            _lengths(sentence.pieces[inside], self.tokenizer.source),
            _lengths(pieces, self.tokenizer.target),
        )


def _with_unknown(pieces: Sequence[str], side: Side) -> list[str]:
    unknown = side.vocabulary[side.unknown_id]
    return [piece if piece in side.index else unknown for piece in pieces]


def _lengths(pieces: Sequence[str], side: Side) -> list[int]:
    """Return how many characters other than spaces each piece writes."""
    return [
        1 if side.ids([piece]) == [side.unknown_id] else len(side.segmenter.join([piece]).strip())
        for piece in pieces
    ]


def _reorders_arguments(masked: Masked, text: str) -> bool:
    if len(masked.placeholders) < 2:
        return False
    wanted = [each.part for each in masked.placeholders]
    found = [wanted[int(number) - 1] for number in PLACEHOLDER.findall(text)]
    return unnumbered(found) != unnumbered(wanted)
