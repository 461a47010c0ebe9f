"""A backbone's subword tokenizer, set up for one direction, without `transformers`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import filterfalse
from typing import Any

from onmt_modular.text.tokenizers.punctuation import PunctuationNormalizer, plain_forms
from onmt_modular.text.tokenizers.segmenters import Segmenter, load_segmenter

UNKNOWN_MARK = "\0"
LANGUAGE_TOKEN = re.compile(r"[a-z]{3}_[A-Z][a-z]{3}|[a-z]{2}_[A-Z]{2}|__[a-z]{2,3}__|>>\w+<<")
# Control tokens, such as <pad> or <extra_id_0> but not a byte such as <0x0A>. Tags in real text are
# replaced by placeholders, so they are never mistaken for these.
_CONTROL = re.compile(r"<(?!0x..>)\w.*>|</s>|>>\w+<<")
_CONTROL_OR_LANGUAGE = re.compile(f"{_CONTROL.pattern}|{LANGUAGE_TOKEN.pattern}")
# Only these have a piece for each character that they know.
_KINDS_WITH_AN_ALPHABET = ("sentencepiece", "tokenizers")


@dataclass(frozen=True)
class TokenizerSettings:
    """How to tokenize for a model.

    Every export stores these settings, so that any program can feed the model as it was trained.
    """

    source_model: str  # a file's name, or empty
    target_model: str
    source_prefix: list[str]
    start: str
    end: str
    unknown: str
    source_suffix: list[str] | None = None  # None means the end token
    target_prefix: list[str] = field(default_factory=list)  # forced after the start token
    banned: list[str] = field(default_factory=list)  # never written
    kind: str = "sentencepiece"
    source_options: dict[str, Any] = field(default_factory=dict)
    target_options: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        # Settings may come from a stranger's zoo, and these names are read and written.
        if not all(re.fullmatch(r"\w[\w.-]*", name) for name in self.file_names):
            raise ValueError("a tokenizer's file must be named without a folder")

    @property
    def specials(self) -> list[str]:
        """The special tokens that a search needs to know."""
        return [self.start, self.end, self.unknown, *self.target_prefix, *self.banned]

    @property
    def file_names(self) -> set[str]:
        return {self.source_model, self.target_model} - {""}


class Side:
    """The source's or the target's segmenter and vocabulary."""

    def __init__(self, segmenter: Segmenter, vocabulary: list[str], unknown: str) -> None:
        self.segmenter = segmenter
        self.vocabulary = vocabulary
        self.index = {piece: index for index, piece in enumerate(vocabulary)}
        self.unknown_id = self.index[unknown]
        self.plain_forms: dict[str, str] = {}

    def normalize_punctuation(self) -> None:
        """From now on, split the marks that the vocabulary lacks as their plain forms."""
        self.plain_forms = plain_forms(self._spells_exactly)
        if self.plain_forms:
            self.segmenter = PunctuationNormalizer(self.segmenter, self.plain_forms)

    def ids(self, pieces: Sequence[str]) -> list[int]:
        return [self.index.get(piece, self.unknown_id) for piece in pieces]

    def knows(self, pieces: Sequence[str]) -> bool:
        """Return whether all the pieces are in the vocabulary."""
        return self.unknown_id not in self.ids(pieces)

    def reading(self, character: str) -> str | None:
        """Return a character as the model reads it, or None if the vocabulary lacks it."""
        if character in self.plain_forms:  # the model reads it as it read it in training
            return character
        pieces = self.segmenter.split(character)
        # A vocabulary that was counted on text may hold a letter inside longer pieces only.
        if all(self.knows([piece]) or self._alphabet.issuperset(piece) for piece in pieces):
            if getattr(self.segmenter, "normalises_by_design", False):
                return character
            return self.segmenter.join(pieces).strip()
        return None

    def _spells_exactly(self, text: str) -> bool:
        pieces = self.segmenter.split(text)
        return self.knows(pieces) and self.segmenter.join(pieces).strip() == text

    @cached_property
    def _alphabet(self) -> set[str]:
        written = (piece for piece in self.vocabulary if not _CONTROL_OR_LANGUAGE.fullmatch(piece))
        return set("".join(written))


class Tokenizer:
    """Turns text into a model's pieces and ids, with its special tokens, and pieces into text.

    `vocabulary` is the target's, and by default the source's too.
    """

    def __init__(
        self,
        settings: TokenizerSettings,
        files: Mapping[str, bytes],
        vocabulary: list[str],
        source_vocabulary: list[str] | None = None,
    ) -> None:
        self.settings = settings
        self.vocabulary = vocabulary
        self.files = {name: files[name] for name in settings.file_names}

        def load_side(name: str, options: dict[str, Any], pieces: list[str]) -> Side:
            segmenter = load_segmenter(settings.kind, self.files.get(name, b""), name, options)
            loaded = Side(segmenter, pieces, settings.unknown)
            if settings.kind in _KINDS_WITH_AN_ALPHABET:
                loaded.normalize_punctuation()
            return loaded

        source = (settings.source_model, settings.source_options, source_vocabulary or vocabulary)
        target = (settings.target_model, settings.target_options, vocabulary)
        self.target = load_side(*target)
        self.source = self.target if source == target else load_side(*source)
        self.start_id = self.target.index[settings.start]
        self.end_id = self.target.index[settings.end]
        self.unknown_id = self.target.index[settings.unknown]
        suffix = settings.source_suffix
        self.source_suffix = [settings.end] if suffix is None else suffix
        # The ids that every target starts with.
        self.opening = [self.start_id, *self.target.ids(settings.target_prefix)]
        tagged = any(map(LANGUAGE_TOKEN.fullmatch, [settings.start, *settings.target_prefix]))
        self._control = _CONTROL_OR_LANGUAGE if tagged else _CONTROL

    def source_pieces(self, text: str) -> list[str]:
        """Return the encoder's whole input: task prefix or language code, text and end token."""
        return self.framed(self.source.segmenter.split(text))

    def framed(self, pieces: Sequence[str]) -> list[str]:
        """Put a source's pieces between the source prefix and suffix."""
        return [*self.settings.source_prefix, *pieces, *self.source_suffix]

    def target_pieces(self, text: str) -> list[str]:
        """Return a target's pieces, without start and end tokens."""
        return self.target.segmenter.split(text)

    def example(self, source: Sequence[str], target: Sequence[str]) -> tuple[list[int], list[int]]:
        """Return the ids of a pair, with the target between its opening and its end token."""
        return self.source.ids(source), [*self.opening, *self.target.ids(target), self.end_id]

    def text(self, pieces: Sequence[str]) -> str:
        """Detokenize target pieces, writing `UNKNOWN_MARK` for each unknown token."""
        if (unknown := self.settings.unknown) in pieces:
            pieces = [UNKNOWN_MARK if piece == unknown else piece for piece in pieces]
        written = list(filterfalse(self._control.fullmatch, pieces))
        return " ".join(self.target.segmenter.join(written).split())


def listed_by_id(ids: Mapping[str, int], size: int) -> list[str]:
    """Return `size` pieces in the order of their ids, with a filler for each unused id."""
    pieces = {index: piece for piece, index in ids.items()}
    return [pieces.get(index, f"<unused_{index}>") for index in range(size)]
