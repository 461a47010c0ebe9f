"""Rebuild the tokenizer of an OpenNMT-py checkpoint from the transforms it was trained with."""

import ast
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.text.tokenizers.segmenters import load_segmenter
from onmt_modular.text.tokenizers.tokenizer import Tokenizer, TokenizerSettings

_KINDS = {"sentencepiece": "sentencepiece", "bpe": "bpe", "onmt_tokenize": "pyonmttok"}
_UNSUPPORTED_TRANSFORMS = {"prefix", "suffix", "inferfeats"}
_SIDES = {"src": "source", "tgt": "target"}
_COMMON_PIECES = 1000  # the most frequent ones, which are enough to show a segmenter's marks
_MIN_SHARED_PIECES = 0.9  # a vocabulary may also have a few pieces that its subword model lacks


def read_tokenizer(
    checkpoint: Path, options: Mapping[str, Any], vocabularies: Mapping[str, Any]
) -> tuple[Tokenizer, list[Path]]:
    """Return the tokenizer, and the paths at which its subword models were found."""
    kind, was_applied = _segmenter_kind(checkpoint, options, vocabularies["tgt"])
    paths, names, keywords = {}, {}, {}
    for side in _SIDES:
        own = "src" if options.get("share_vocab") else side  # as in stock's transforms
        if options.get(f"{own}_subword_vocab") and options.get(f"{own}_vocab_threshold"):
            raise ModularError(f"{checkpoint}: `{own}_vocab_threshold` is not supported.")
        keywords[side] = _pyonmttok_options(checkpoint, options, own) if kind == "pyonmttok" else {}
        subwords = keywords[side].get("subword_type", kind)
        names[side] = ""
        if subwords in ("sentencepiece", "bpe"):
            names[side] = f"{_SIDES[own]}.{'bpe' if subwords == 'bpe' else 'spm'}"
            stored = {each: options.get(f"{each}_subword_model") for each in _SIDES if was_applied}
            path = _find_subword_model(
                checkpoint, names[side], stored.pop(own, None), *stored.values()
            )
            paths[names[side]] = path.absolute()
            if kind == "sentencepiece":
                _check_pieces(path, vocabularies[side])
    settings = TokenizerSettings(
        source_model=names["src"],
        target_model=names["tgt"],
        source_prefix=[],
        source_suffix=[],
        start=vocabularies.get("decoder_start_token", "<s>"),
        end="</s>",
        unknown="<unk>",
        kind=kind,
        source_options=keywords["src"],
        target_options=keywords["tgt"],
    )
    files = {name: path.read_bytes() for name, path in paths.items()}
    tokenizer = Tokenizer(settings, files, vocabularies["tgt"], vocabularies["src"])
    return tokenizer, list(paths.values())


def _segmenter_kind(
    checkpoint: Path, options: Mapping[str, Any], vocabulary: list[str]
) -> tuple[str, bool]:
    """Return the segmenter's kind, and whether training applied it to plain text.

    If no transform did, the kind is guessed from the marks in the vocabulary.
    """
    corpora = options["data"].values() if isinstance(options.get("data"), dict) else [{}]
    used = {
        name
        for corpus in corpora
        for name in corpus.get("transforms") or options.get("transforms") or ()
    }
    kinds = [_KINDS[name] for name in sorted(used & _KINDS.keys())]
    unsupported = used & _UNSUPPORTED_TRANSFORMS
    if len(kinds) > 1:
        unsupported |= used & _KINDS.keys()
    if unsupported:
        listed = " and ".join(f"`{name}`" for name in sorted(unsupported))
        raise ModularError(f"{checkpoint} was trained with {listed}, which is not supported.")
    if kinds:
        return kinds[0], True
    common = vocabulary[:_COMMON_PIECES]
    if any("￭" in piece for piece in common):
        raise ModularError(
            f"{checkpoint} was trained on text that pyonmttok had cut beforehand, with options "
            "that it does not record."
        )
    if any(piece.startswith("▁") for piece in common):
        return "sentencepiece", False
    return "bpe" if any(piece.endswith("@@") for piece in common) else "spaces", False


def _pyonmttok_options(checkpoint: Path, options: Mapping[str, Any], side: str) -> dict[str, Any]:
    if options.get("gpt2_pretok"):
        raise ModularError(f"{checkpoint}: `gpt2_pretok` is not supported.")
    stored = options[f"{side}_onmttok_kwargs"]
    keywords = ast.literal_eval(stored) if isinstance(stored, str) else stored
    return {**keywords, "subword_type": options[f"{side}_subword_type"]}


def _find_subword_model(
    checkpoint: Path, name: str, stored: str | None, other_side: str | None = None
) -> Path:
    """Return the path of a side's subword model.

    The `stored` path is relative to where training ran, which is most often a folder above the
    checkpoint. Its bare file name is tried too, unless the other side's model could be taken for
    it.
    """
    candidates = [checkpoint.with_name(name)]
    if stored:
        candidates += [*(above / stored for above in checkpoint.parents), Path(stored)]
        own, other = (PureWindowsPath(path or "").name for path in (stored, other_side))
        if own != other or stored == other_side:
            candidates.append(checkpoint.with_name(own))
    for candidate in candidates:
        if candidate.is_file():
            return candidate
    raise ModularError(
        f"The subword model {stored or name} of {checkpoint} was not found. "
        f"Put it beside the checkpoint, as {name}."
    )


def _check_pieces(path: Path, vocabulary: list[str]) -> None:
    """Refuse a subword model that has the right name but another model's pieces."""
    pieces = set(load_segmenter("sentencepiece", path.read_bytes(), path).pieces())
    words = [piece for piece in vocabulary if piece.startswith("▁")]
    if sum(piece in pieces for piece in words) < _MIN_SHARED_PIECES * len(words):
        raise ModularError(f"{path} is not the subword model that this backbone was trained with.")
