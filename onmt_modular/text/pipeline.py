"""Users' text to model pieces and back: one path for training and for both engines."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_modular.text.languages import Direction, base_language
from onmt_modular.text.normalizing import clean
from onmt_modular.text.protection import Protected, Protector
from onmt_modular.text.scripts import CJK
from onmt_modular.text.spelling import Spelling
from onmt_modular.text.splitting import split_in_two, split_sentences
from onmt_modular.text.tokenizers.tokenizer import Tokenizer

Pieces = tuple[str, ...]


_LONGEST_SEGMENT = 256
# Models leave out parts of a sentence above both. One with small pieces is used to more of them.
_SAFE_PIECES, _SAFE_CHARACTERS = 96, 200
_UNSPACED = re.compile(f"[{CJK}]")


@dataclass(frozen=True)
class Segment:
    """A stretch of a line that is translated in one piece; without pieces, it is copied."""

    protected: Protected
    pieces: Pieces | None


class TextPipeline:
    def __init__(self, tokenizer: Tokenizer, direction: Direction, max_positions: int) -> None:
        self.tokenizer = tokenizer
        self.max_positions = max_positions
        self._protector = Protector(tokenizer)
        self._source_language = base_language(direction.source)
        self.spelling = Spelling(tokenizer, target_language := base_language(direction.target))
        self._writes_spaces = target_language not in ("zh", "ja")
        self._longest = min(_LONGEST_SEGMENT, max_positions // 2)

    def segments(self, line: str) -> list[Segment]:
        """One for each sentence: given several at once, models often leave some out."""
        text = clean(line)
        if len(sentences := split_sentences(text, [], self._source_language)) > 1:
            sentences = split_sentences(text, self._protector.find(text), self._source_language)
        return [segment for sentence in sentences for segment in self._fitting(sentence)]

    def output_limit(self, source: Sequence[str]) -> int:
        """More pieces than any real translation has; it only stops a model that loops."""
        return min(2 * len(source) + 32, self.max_positions - len(self.tokenizer.opening))

    def encode_pair(self, source: str, target: str) -> tuple[list[str], list[str]] | None:
        """A training pair as pieces, or None if the vocabulary cannot spell a side."""
        protected, pieces = self._pair(source, target)
        if not (protected.has_words() and self.tokenizer.target.knows(pieces)):
            return None
        return self.tokenizer.source_pieces(protected.text), pieces

    def unframed_pair(self, source: str, target: str) -> tuple[list[str], list[str]]:
        """Any pair as pieces, known or not, with nothing round the source."""
        protected, pieces = self._pair(source, target)
        return self.tokenizer.source.segmenter.split(protected.text), pieces

    def _pair(self, source: str, target: str) -> tuple[Protected, list[str]]:
        protected = self._protector.protect(clean(source))
        reference = self._protector.protect_target(clean(target), protected)
        return protected, self.tokenizer.target_pieces(self.spelling.for_model(reference))

    def _segment(self, text: str) -> Segment:
        protected = self._protector.protect(text)
        if not protected.has_words():
            return Segment(protected, None)
        return Segment(protected, tuple(self.tokenizer.source_pieces(protected.text)))

    def _fitting(self, text: str) -> Iterator[Segment]:
        segment = self._segment(text)
        size = len(segment.pieces or ())
        fits = size <= self._longest and (size <= _SAFE_PIECES or len(text) <= _SAFE_CHARACTERS)
        halves = [text] if fits else split_in_two(text, self._protector.find(text))
        if len(halves) == 1:
            yield segment
        else:
            for half in halves:
                yield from self._fitting(half)

    def join(
        self, segments: list[Segment], found: Mapping[Pieces, Sequence[Any]], rank: int
    ) -> tuple[str, float]:
        texts, scores = list[str](), []
        for segment in segments:
            text = segment.protected.text
            if segment.pieces:
                hypotheses = found[segment.pieces]
                chosen = hypotheses[min(rank, len(hypotheses) - 1)]
                # Engines limit a whole batch; a line's result must not depend on its batch.
                written = self.tokenizer.text(chosen.pieces[: self.output_limit(segment.pieces)])
                text = self.spelling.for_people(written, source=text)
                scores.append(chosen.score)
            if text := segment.protected.restore(text):
                texts.append(self._gap(texts[-1], text) + text if texts else text)
        return "".join(texts), sum(scores) / max(1, len(scores))

    def _gap(self, before: str, after: str) -> str:
        return " " if self._writes_spaces or not _UNSPACED.search(before[-1] + after[0]) else ""
