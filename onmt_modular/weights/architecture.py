"""A model as an architecture and named arrays: readers yield it, torch and the exporter use it.

Array names, where S is `encoder` or `decoder` and each weight may have a `.bias` beside it:

    S.embedding                                   [vocabulary, width]
    S.positions or S.relative_bias                [positions, width] or [buckets, heads]
    S.embedding_norm.weight                       where the family has one
    S.final_norm.weight                           pre-norm only
    S.layers.N.self_attention.{norm,qkv,out}.weight
    S.layers.N.self_attention.offsets.weight      Shaw's relative positions, in place of both above
    decoder.layers.N.cross_attention.{norm,query,key_value,out}.weight
    S.layers.N.feed_forward.{norm,inner,gate,out}.weight
    decoder.head.{dense,norm}.weight              BERT's, before the output layer
    output.weight                                 [vocabulary, width]

A layer may lack either attention. Matrices are [outputs, inputs].
With `gate`, the hidden state is activation(inner) * gate.
Stored modules hold a hash of these names and arrays, so neither may change for a family.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float32]
Arrays = dict[str, Array]
Value = TypeVar("Value")
Activation = Literal["relu", "gelu", "gelu_tanh", "silu"]
ModelKind = Literal["transformer", "alignment"]


@dataclass(frozen=True)
class Architecture:
    """The sizes and options of an encoder-decoder Transformer, whatever its family."""

    width: int
    heads: int
    head_width: int
    encoder_layers: int
    decoder_layers: int
    pre_norm: bool
    rms_norm: bool
    norm_epsilon: float
    activation: Activation
    gated: bool
    attention_scale: float
    max_positions: int
    relative_max_distance: int | None = None  # of the buckets of `relative_bias`
    embedding_scale: float = 1.0
    output_scale: float = 1.0
    kind: ModelKind = "transformer"  # `alignment` is the model that is built from BERTs

    @property
    def depths(self) -> dict[str, int]:
        """The number of layers of each side."""
        return {"encoder": self.encoder_layers, "decoder": self.decoder_layers}

    def alignment_layer(self, layers: int) -> int:
        """Return which of so many cross-attentions aligns a word best, at the step that reads it.

        Chen et al. (2020) take the third of six. Measured on tagged help text, it is the second
        for t5-small, and the third for flan-t5-small and t5-base.
        """
        is_t5 = self.relative_max_distance is not None
        return min(2, layers // (4 if is_t5 else 3))


@dataclass(frozen=True)
class Weights:
    """A model's architecture and its float32 arrays. Tied weights are one array object."""

    architecture: Architecture
    arrays: Arrays

    @property
    def alignment_layer(self) -> int:
        """The index of the decoder layer whose cross-attention aligns words best."""
        layers = [
            index
            for index in range(self.architecture.decoder_layers)
            if f"decoder.layers.{index}.cross_attention.out.weight" in self.arrays
        ]
        return layers[self.architecture.alignment_layer(len(layers))]


def arrays_under(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Return the arrays whose names start with `prefix.`, with that prefix removed."""
    start = f"{prefix}."
    return {name[len(start) :]: array for name, array in arrays.items() if name.startswith(start)}


def with_prefix(prefix: str, arrays: Mapping[str, Array]) -> Arrays:
    """Return the arrays with `prefix.` put before each name."""
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def map_tied(arrays: Mapping[str, Array], change: Callable[[str], Value]) -> dict[str, Value]:
    """Call `change` once for each distinct array, so that tied names share the result."""
    changed: dict[int, Value] = {}
    for name, array in arrays.items():
        if id(array) not in changed:
            changed[id(array)] = change(name)
    return {name: changed[id(array)] for name, array in arrays.items()}
