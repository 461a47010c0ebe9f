"""A backbone's subword tokenizer, set up for one direction, without `transformers`."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sentencepiece import SentencePieceProcessor

from onmt_modular.errors import ModularError

UNKNOWN_MARK = "\0"


@dataclass(frozen=True)
class TokenizerSettings:
    """Stored in every export, so that any program can feed the model as it was trained."""

    source_model: str
    target_model: str
    source_prefix: list[str]
    start: str
    end: str
    unknown: str


class Tokenizer:
    def __init__(self, settings: TokenizerSettings, folder: Path, vocabulary: list[str]) -> None:
        self.settings = settings
        self.vocabulary = vocabulary
        self._folder = folder
        self._ids = {piece: index for index, piece in enumerate(vocabulary)}
        self._source = load_sentencepiece(folder / settings.source_model)
        self._target = (
            self._source
            if settings.target_model == settings.source_model
            else load_sentencepiece(folder / settings.target_model)
        )
        self.start_id, self.end_id, self.unknown_id = (
            self._ids[piece] for piece in (settings.start, settings.end, settings.unknown)
        )

    def source_pieces(self, text: str) -> list[str]:
        """The encoder's whole input: task prefix or language code, text, end token."""
        pieces = self._source.encode(text, out_type=str)
        return [*self.settings.source_prefix, *pieces, self.settings.end]

    def target_pieces(self, text: str) -> list[str]:
        """The text alone, without start and end tokens."""
        return list(self._target.encode(text, out_type=str))

    def ids(self, pieces: Sequence[str]) -> list[int]:
        return [self._ids.get(piece, self.unknown_id) for piece in pieces]

    def example(self, source: Sequence[str], target: Sequence[str]) -> tuple[list[int], list[int]]:
        """The ids of a pair, with the target between its start and end tokens."""
        return self.ids(source), [self.start_id, *self.ids(target), self.end_id]

    def knows(self, pieces: Sequence[str]) -> bool:
        return self.unknown_id not in self.ids(pieces)

    def source_reading(self, text: str) -> str | None:
        """The text as the encoder gets it after normalising, or None if part of it is unknown."""
        pieces = self._source.encode(text, out_type=str)
        return self.text(pieces) if self.knows(pieces) else None

    def text(self, pieces: Sequence[str]) -> str:
        """Plain text, with `UNKNOWN_MARK` for each unknown token."""
        marked = (UNKNOWN_MARK if piece == self.settings.unknown else piece for piece in pieces)
        # Control tokens look like <pad> or <extra_id_0>. Tags in real text travel as stand-ins.
        written = (piece for piece in marked if not (piece[0] == "<" and piece[-1] == ">"))
        return " ".join("".join(written).replace("▁", " ").split())

    def copy_files(self, folder: Path) -> None:
        for name in {self.settings.source_model, self.settings.target_model}:
            shutil.copyfile(self._folder / name, folder / name)


def load_sentencepiece(path: Path) -> SentencePieceProcessor:
    try:
        return SentencePieceProcessor(model_proto=path.read_bytes())
    except RuntimeError:
        raise ModularError(f"{path} is not a SentencePiece model.") from None
