"""Split text into subword pieces and join them, with the library that a model was trained on."""

import io
import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import redirect_stderr
from pathlib import Path
from typing import Any, Protocol

from sentencepiece import SentencePieceProcessor

from onmt_modular.errors import ModularError


class Segmenter(Protocol):
    """Splits text into subword pieces, and joins pieces into text."""

    def split(self, text: str) -> list[str]: ...
    def join(self, pieces: Sequence[str]) -> str: ...


class SentencePiece:
    """A SentencePiece model."""

    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        self.processor = SentencePieceProcessor(model_proto=model)

    def pieces(self) -> list[str]:
        return list(self.processor.id_to_piece(list(range(len(self.processor)))))

    def split(self, text: str) -> list[str]:
        return list(self.processor.encode(text, out_type=str))

    def join(self, pieces: Sequence[str]) -> str:
        # A vocabulary may hold pieces of the other side's model, which this one passes through.
        return str(self.processor.decode_pieces(list(pieces))).replace("▁", " ")


class TokenizersFile:
    """A `tokenizer.json` of Hugging Face's `tokenizers`."""

    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_buffer(model)
        self._tokenizer.no_truncation()
        self._tokenizer.no_padding()
        self._tokenizer.encode_special_tokens = True  # so that they stay text

    def pieces(self) -> list[str]:
        ids = self._tokenizer.get_vocab()
        return sorted(ids, key=ids.__getitem__)

    def split(self, text: str) -> list[str]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).tokens)

    def join(self, pieces: Sequence[str]) -> str:
        return str(self._tokenizer.decoder.decode(list(pieces)))


class SubwordNmt:
    """Byte-pair encoding with the merges file of subword-nmt."""

    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        from subword_nmt.apply_bpe import BPE

        try:
            with redirect_stderr(io.StringIO()):
                self._bpe = BPE(io.StringIO(model.decode()))
        except SystemExit:
            raise ValueError("a line does not hold two units") from None

    def pieces(self, characters: set[str]) -> list[str]:
        """Return every piece that the merges can make of text in these characters."""
        merged = [left + right for left, right in sorted(self._bpe.bpe_codes)]
        units = [unit + end for unit in sorted(characters) for end in ("", "</w>")] + merged
        pieces = (
            unit.removesuffix("</w>") if unit.endswith("</w>") else f"{unit}@@" for unit in units
        )
        return list(dict.fromkeys(filter(None, pieces)))

    def split(self, text: str) -> list[str]:
        return list(self._bpe.segment_tokens(text.split()))

    def join(self, pieces: Sequence[str]) -> str:
        return re.sub("@@( |$)", "", " ".join(pieces))


class OnmtTokenizer:
    """OpenNMT's tokenizer, pyonmttok.

    `options` are pyonmttok's own, and their `subword_type` says what kind of model `model` is.
    """

    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        import pyonmttok

        keywords = dict(options)
        kind = {"bpe": "bpe", "sentencepiece": "sp"}.get(keywords.pop("subword_type"))
        # Such a file would not travel with the model.
        if named := [key for key in keywords if key.endswith("_path")]:
            raise ValueError(f"the option {named[0]} is not supported")
        with tempfile.TemporaryDirectory() as folder:
            if kind:
                keywords[f"{kind}_model_path"] = f"{folder}/model"
                Path(folder, "model").write_bytes(model)
            self._tokenizer = pyonmttok.Tokenizer(**keywords)

    def split(self, text: str) -> list[str]:
        return list(self._tokenizer(text, training=False))

    def join(self, pieces: Sequence[str]) -> str:
        return str(self._tokenizer.detokenize(list(pieces)))


class Spaces:
    """Splits at white space, for text that is already tokenized."""

    def __init__(self, model: bytes, options: Mapping[str, Any]) -> None:
        pass

    def split(self, text: str) -> list[str]:
        return text.split()

    def join(self, pieces: Sequence[str]) -> str:
        return " ".join(pieces)


def _wordpiece(model: bytes, options: Mapping[str, Any]) -> Segmenter:
    from onmt_modular.text.tokenizers.wordpiece import BertWordPiece, ReversibleWordPiece

    if options.get("reversible"):
        return ReversibleWordPiece(model, options)
    return BertWordPiece(model, options)


_KINDS: dict[str, Callable[[bytes, Mapping[str, Any]], Segmenter]] = {
    "sentencepiece": SentencePiece,
    "tokenizers": TokenizersFile,
    "bpe": SubwordNmt,
    "pyonmttok": OnmtTokenizer,
    "spaces": Spaces,
    "wordpiece": _wordpiece,
}


def load_segmenter(
    kind: str, model: bytes, name: object, options: Mapping[str, Any] | None = None
) -> Any:
    """Build a segmenter from the bytes of its model. `name` names the model in messages."""
    try:
        return _KINDS[kind](model, options or {})
    except Exception as error:  # each library has errors of its own
        reason = str(error).strip().partition("\n")[0]
        raise ModularError(f"{name} is not a valid {kind} model ({reason}).") from None
