"""Reader for BERT's embeddings, layers, head and vocabulary, which start the alignment model."""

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
    "hidden_size",
    "num_attention_heads",
    "num_hidden_layers",
    "intermediate_size",
    "max_position_embeddings",
    "vocab_size",
)
_HEAD = "cls.predictions"


class Bert:
    """A pretrained BERT, from a folder or the hub, whose parts come under our array names."""

    def __init__(self, name: str) -> None:
        self.model = model = Pretrained.find(name, check=_check_family)
        self.name = name
        self.config = _DEFAULTS | model.config
        for key in _SIZES:
            if not isinstance(self.config.get(key), int):
                raise ModularError(f"The config.json of {name} does not define {key}.")
        self.width = self.config["hidden_size"]
        self.depth = self.config["num_hidden_layers"]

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
    def normaliser_options(self) -> dict[str, Any]:
        """What its tokenizer does to case and accents."""
        settings = self.model.tokenizer_config
        has_capitals = any(piece.isascii() and piece.istitle() for piece in self.vocabulary)
        lowercase = bool(settings.get("do_lower_case", not has_capitals))
        return {"lowercase": lowercase, "strip_accents": settings.get("strip_accents")}

    @cached_property
    def normalise(self) -> Callable[[str], str]:
        return normaliser(self.normaliser_options)

    def word_embeddings(self) -> Array:
        return self._table("word_embeddings", "vocab_size")

    def input_arrays(self) -> Arrays:
        """Return the position embeddings and their norm.

        Every token is of the first segment type, so that type's embedding is added to the
        positions.
        """
        positions = self._table("position_embeddings", "max_position_embeddings")
        first_type = self._table("token_type_embeddings", "type_vocab_size")[0]
        norm = self._module("embedding_norm", ["embeddings.LayerNorm"], self.width)
        return {"positions": positions + first_type, **norm}

    def layer(self, index: int, as_cross_attention: bool = False) -> Arrays:
        """Return a layer's arrays. Its self-attention may be laid out as a cross-attention."""
        width, hidden = self.width, self.config["intermediate_size"]
        layer = f"encoder.layer.{index}"
        query, key, value = (f"{layer}.attention.self.{part}" for part in ("query", "key", "value"))
        if as_cross_attention:
            name, projections = "cross_attention", {"query": [query], "key_value": [key, value]}
        else:
            name, projections = "self_attention", {"qkv": [query, key, value]}
        arrays: Arrays = {}
        for ours, theirs in projections.items():
            arrays |= self._module(f"{name}.{ours}", theirs, width, width)
        return (
            arrays
            | self._module(f"{name}.out", [f"{layer}.attention.output.dense"], width, width)
            | self._module(f"{name}.norm", [f"{layer}.attention.output.LayerNorm"], width)
            | self._module("feed_forward.inner", [f"{layer}.intermediate.dense"], hidden, width)
            | self._module("feed_forward.out", [f"{layer}.output.dense"], width, hidden)
            | self._module("feed_forward.norm", [f"{layer}.output.LayerNorm"], width)
        )

    def head(self) -> Arrays:
        """Return the prediction head. A BERT that was saved without one gets an identity matrix."""
        width = self.width
        if f"{_HEAD}.transform.dense.weight" not in self._tensors:
            return {
                "dense.weight": np.eye(width, dtype=np.float32),
                "dense.bias": np.zeros(width, np.float32),
                "norm.weight": np.ones(width, np.float32),
                "norm.bias": np.zeros(width, np.float32),
            }
        dense = self._module("dense", [f"{_HEAD}.transform.dense"], width, width)
        return dense | self._module("norm", [f"{_HEAD}.transform.LayerNorm"], width)

    def output(self) -> Arrays:
        """Return the output layer, which is usually tied to the word embeddings."""
        bias = np.zeros(self.config["vocab_size"], np.float32)
        for name in (f"{_HEAD}.decoder.bias", f"{_HEAD}.bias"):
            bias = self._tensors.get_or(name, bias)
        weight = self._tensors.get_or(f"{_HEAD}.decoder.weight", self.word_embeddings())
        return {"output.weight": weight, "output.bias": bias}

    @cached_property
    def _tensors(self) -> Tensors:
        return self.model.tensors().renamed(_current_name)

    def _table(self, name: str, size: str) -> Array:
        return self._tensors.get(f"embeddings.{name}.weight", self.config[size], self.width)

    def _module(self, ours: str, theirs: list[str], *shape: int) -> Arrays:
        # One BERT may initialise several modules that train apart, so each gets a copy.
        found = self._tensors.module(ours, theirs, *shape, bias=True)
        return {name: array.copy() for name, array in found.items()}


def _current_name(name: str) -> str:
    """Return a tensor's name without the `bert.` prefix or TensorFlow's names for norms."""
    return name.removeprefix("bert.").replace(".gamma", ".weight").replace(".beta", ".bias")


def _check_family(model: Pretrained) -> None:
    family = model.config.get("model_type", "bert")  # the earliest configs have no type
    positions = model.config.get("position_embedding_type", "absolute")
    advice = "The alignment model is built from plain BERTs."
    if family != "bert":
        raise ModularError(f"{model.name} is of the family '{family}'. {advice}")
    if positions != "absolute":
        raise ModularError(f"{model.name} has {positions} positions. {advice}")
