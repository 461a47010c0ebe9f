"""A source and its reference as a model learns them: as translation would show and write them."""

import re
from collections import defaultdict
from functools import cached_property

from onmt_modular.text.casing import Capitals
from onmt_modular.text.checks import Problem
from onmt_modular.text.inline.arguments import is_program_syntax, without_position
from onmt_modular.text.inline.masking import PLACEHOLDER, mask
from onmt_modular.text.inline.parsing import parse_line
from onmt_modular.text.inline.restoring import plain_text
from onmt_modular.text.inline.segment import Code, Part, as_text
from onmt_modular.text.inline.trimming import trim
from onmt_modular.text.pipeline import TextPipeline


class EncodedPair:
    """The reference has its source's placeholders. Neither side has paired tags."""

    def __init__(self, pipeline: TextPipeline, source: str, target: str) -> None:
        self._pipeline = pipeline
        self._sentence = pipeline.encode(trim(parse_line(source))[1])
        self._one_sided: list[Part] = []
        self._reference = self._masked_reference(target)

    @property
    def source(self) -> list[str]:
        """The encoder's whole input."""
        return list(self._sentence.pieces)

    @property
    def unframed_source(self) -> list[str]:
        """The source's own pieces, without a task prefix or the end token."""
        return self.source[self._pipeline.own_pieces(self._sentence)]

    @cached_property
    def target(self) -> list[str]:
        """The reference's pieces. A missing letter is one that the vocabulary does not know."""
        spelt = self._pipeline.spelling.target.encode(self._reference)
        return self._pipeline.tokenizer.target_pieces(spelt)

    def is_spelt(self) -> bool:
        """Whether the source has words that the model reads, and it can write the reference."""
        if not (self._sentence.masked.has_words() and self.target):
            return False
        tokenizer = self._pipeline.tokenizer
        if tokenizer.target.knows(self.target):
            return True
        rest = self._reference.translate(
            dict.fromkeys(map(ord, self._pipeline.spelling.target.letters))
        )
        return tokenizer.target.knows(tokenizer.target_pieces(rest))

    def problems(self) -> list[Problem]:
        """Return what a model must not learn from this pair: other numbers, dates or codes."""
        codes = [part for part in self._one_sided if isinstance(part, Code)]
        problems = [Problem("code", f"{code.text} is on one side only") for code in codes]
        reference = plain_text(self._sentence.masked, self._reference)
        return problems + self._pipeline.checker.hard_problems(self._sentence.plain, reference)

    def _masked_reference(self, target: str) -> str:
        waiting = defaultdict(list)
        for number, placeholder in enumerate(self._sentence.masked.placeholders, 1):
            waiting[_key(placeholder.part)].append((number, placeholder.part))
        for same in waiting.values():
            same.reverse()
        masked = mask(trim(parse_line(target))[1], [self._pipeline.foreign_words])

        def renumber(found: re.Match[str]) -> str:
            part = masked.placeholders[int(found[1]) - 1].part
            if same := waiting[_key(part)]:
                return f"X{same.pop()[0]}"
            if is_program_syntax(as_text([part])):
                self._one_sided.append(part)
            return as_text([part])

        text = PLACEHOLDER.sub(renumber, masked.text) if masked.placeholders else masked.text
        self._one_sided += [part for same in waiting.values() for _, part in same]
        if self._sentence.capitals != Capitals():
            text, _ = self._pipeline.truecase_target(text)
        return text


def encode_pair(
    pipeline: TextPipeline, source: str, target: str
) -> tuple[list[str], list[str]] | None:
    """Return a pair as pieces, or None if the vocabulary cannot spell a side."""
    pair = EncodedPair(pipeline, source, target)
    return (pair.source, pair.target) if pair.is_spelt() else None


def unframed_pair(pipeline: TextPipeline, source: str, target: str) -> tuple[list[str], list[str]]:
    """Return any pair as pieces, known or not, with nothing round the source."""
    pair = EncodedPair(pipeline, source, target)
    return pair.unframed_source, pair.target


def _key(part: Part) -> str:
    return without_position(as_text([part]))
