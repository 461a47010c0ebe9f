"""The tokenizer of a stock OpenNMT-py checkpoint, from the transforms that it was trained with."""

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
_COMMON_PIECES = 1000


def read_tokenizer(
    checkpoint: Path, options: Mapping[str, Any], vocabularies: Mapping[str, Any]
) -> tuple[Tokenizer, list[Path]]:
    """The tokenizer, and the paths at which its subword models were found."""
    kind, was_applied = _kind(checkpoint, options, vocabularies["tgt"])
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
            stored = {x: options.get(f"{x}_subword_model") for x in _SIDES if was_applied}
            path = _find(checkpoint, names[side], stored.pop(own, None), *stored.values())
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


def _kind(checkpoint: Path, options: Mapping[str, Any], vocabulary: list[str]) -> tuple[str, bool]:
    """The segmenter, and whether training applied it or was given text already in pieces."""
    corpora = options["data"].values() if isinstance(options.get("data"), dict) else [{}]
    used = {
        name
        for corpus in corpora
        for name in corpus.get("transforms") or options.get("transforms") or ()
    }
    kinds = [_KINDS[name] for name in sorted(used & _KINDS.keys())]
    unsupported = used & (_UNSUPPORTED_TRANSFORMS | (set(_KINDS) if len(kinds) > 1 else set()))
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


def _find(checkpoint: Path, name: str, stored: str | None, other_side: str | None = None) -> Path:
    """A checkpoint records a path from where it was trained, which is most often a folder above."""
    places = [checkpoint.with_name(name)]
    if stored:
        places += [*(above / stored for above in checkpoint.parents), Path(stored)]
        own, other = (PureWindowsPath(path or "").name for path in (stored, other_side))
        if own != other or stored == other_side:
            places.append(checkpoint.with_name(own))
    for place in places:
        if place.is_file():
            return place
    raise ModularError(
        f"The subword model {stored or name} of {checkpoint} was not found. "
        f"Put it beside the checkpoint, as {name}."
    )


def _check_pieces(path: Path, vocabulary: list[str]) -> None:
    """A file of the right name may be another model's."""
    pieces = set(load_segmenter("sentencepiece", path.read_bytes(), path).pieces())
    words = [piece for piece in vocabulary if piece.startswith("▁")]
    if sum(piece in pieces for piece in words) < 0.9 * len(words):
        raise ModularError(f"{path} is not the subword model that this backbone was trained with.")
