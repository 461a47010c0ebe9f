"""BERT: its embeddings, layers, prediction head and vocabulary, for the alignment model."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.text.tokenizers.tokenizer import listed_by_id
from onmt_modular.text.tokenizers.wordpiece import normaliser
from onmt_modular.weights.architecture import Array, Arrays
from onmt_modular.weights.readers.pretrained import Pretrained
from onmt_modular.weights.readers.tensors import Tensors

_DEFAULTS: dict[str, Any] = {"hidden_act": "gelu", "layer_norm_eps": 1e-12, "type_vocab_size": 2}
_SIZES = (
    *("hidden_size", "num_attention_heads", "num_hidden_layers"),
    *("intermediate_size", "max_position_embeddings", "vocab_size"),
)
_HEAD = "cls.predictions"


class Bert:
    def __init__(self, name: str) -> None:
        self.model = model = Pretrained.find(name, check=_check_family)
        self.name, self.config = name, _DEFAULTS | model.config
        for key in _SIZES:
            if not isinstance(self.config.get(key), int):
                raise ModularError(f"The config.json of {name} does not define {key}.")
        self.width, self.depth = self.config["hidden_size"], self.config["num_hidden_layers"]

    @cached_property
    def vocabulary(self) -> list[str]:
        model = self.model
        if model.has("vocab.txt"):
            pieces = model.read("vocab.txt").decode("utf-8-sig").removesuffix("\n").split("\n")
            ids = {piece.removesuffix("\r"): index for index, piece in enumerate(pieces)}
        else:
            ids = model.json("tokenizer.json")["model"]["vocab"]
        for token in ("[CLS]", "[SEP]", "[UNK]"):
            if token not in ids:
                raise ModularError(f"{self.name} has no WordPiece vocabulary: {token} is missing.")
        return listed_by_id(ids, self.config["vocab_size"])

    @cached_property
    def ids(self) -> dict[str, int]:
        return {piece: index for index, piece in enumerate(self.vocabulary)}

    @cached_property
    def folding(self) -> dict[str, Any]:
        """What its tokenizer does to case and accents."""
        settings = self.model.tokenizer_config
        has_capitals = any(piece.isascii() and piece.istitle() for piece in self.vocabulary)
        lowercase = bool(settings.get("do_lower_case", not has_capitals))
        return {"lowercase": lowercase, "strip_accents": settings.get("strip_accents")}

    @cached_property
    def normalise(self) -> Callable[[str], str]:
        return normaliser(self.folding)

    def words(self) -> Array:
        return self._table("word_embeddings", "vocab_size")

    def input_arrays(self) -> Arrays:
        """All of the embedding but its words. Every token is of the first segment type."""
        positions = self._table("position_embeddings", "max_position_embeddings")
        first_type = self._table("token_type_embeddings", "type_vocab_size")[0]
        norm = self._module("embedding_norm", ["embeddings.LayerNorm"], self.width)
        return {"positions": positions + first_type, **norm}

    def layer(self, index: int, as_cross_attention: bool = False) -> Arrays:
        width, hidden, at = self.width, self.config["intermediate_size"], f"encoder.layer.{index}"
        query, key, value = (f"{at}.attention.self.{part}" for part in ("query", "key", "value"))
        name = "cross_attention" if as_cross_attention else "self_attention"
        inputs = {"query": [query], "key_value": [key, value]}
        arrays: Arrays = {}
        for ours, theirs in (
            inputs if as_cross_attention else {"qkv": [query, key, value]}
        ).items():
            arrays |= self._module(f"{name}.{ours}", theirs, width, width)
        return (
            arrays
            | self._module(f"{name}.out", [f"{at}.attention.output.dense"], width, width)
            | self._module(f"{name}.norm", [f"{at}.attention.output.LayerNorm"], width)
            | self._module("feed_forward.inner", [f"{at}.intermediate.dense"], hidden, width)
            | self._module("feed_forward.out", [f"{at}.output.dense"], width, hidden)
            | self._module("feed_forward.norm", [f"{at}.output.LayerNorm"], width)
        )

    def head(self) -> Arrays:
        """A model that was saved without one gets one that changes little."""
        width = self.width
        if f"{_HEAD}.transform.dense.weight" not in self._tensors:
            plain = (np.eye(width), np.zeros(width), np.ones(width), np.zeros(width))
            names = ("dense.weight", "dense.bias", "norm.weight", "norm.bias")
            return {name: a.astype(np.float32) for name, a in zip(names, plain, strict=True)}
        dense = self._module("dense", [f"{_HEAD}.transform.dense"], width, width)
        return dense | self._module("norm", [f"{_HEAD}.transform.LayerNorm"], width)

    def output(self) -> Arrays:
        bias = np.zeros(self.config["vocab_size"], np.float32)
        for name in (f"{_HEAD}.decoder.bias", f"{_HEAD}.bias"):
            bias = self._tensors.get_or(name, bias)
        weight = self._tensors.get_or(f"{_HEAD}.decoder.weight", self.words())
        return {"output.weight": weight, "output.bias": bias}

    @cached_property
    def _tensors(self) -> Tensors:
        return self.model.tensors().renamed(_todays_name)

    def _table(self, name: str, size: str) -> Array:
        return self._tensors.get(f"embeddings.{name}.weight", self.config[size], self.width)

    def _module(self, ours: str, theirs: list[str], *shape: int) -> Arrays:
        # Copies, because one BERT may start several modules, which then part ways.
        found = self._tensors.module(ours, theirs, *shape, bias=True)
        return {name: array.copy() for name, array in found.items()}


def _todays_name(name: str) -> str:
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")


def _check_family(model: Pretrained) -> None:
    family = model.config.get("model_type", "bert")  # the first BERTs name none
    positions = model.config.get("position_embedding_type", "absolute")
    if (family, positions) != ("bert", "absolute"):
        found = f"is of the family '{family}'" if family != "bert" else f"has {positions} positions"
        raise ModularError(f"{model.name} {found}. The alignment model is built from plain BERTs.")
