"""Rewrite the alignment model for CTranslate2, whose decoder layers all have both attentions.

A missing attention becomes a zero one of width 1 a head. It normalises once more, which changes
nothing if the gain and bias of the norm before it move onto its own. BERT's prediction head
becomes a last layer whose feed-forward has no norm, hence no residual, then the final norm.
"""

from dataclasses import replace

import numpy as np

from onmt_modular.weights.architecture import (
    Architecture,
    Arrays,
    Weights,
    arrays_under,
    with_prefix,
)

# Each attention's input arrays, and how many projections are fused in each.
_ATTENTIONS = {"self_attention": {"qkv": 3}, "cross_attention": {"query": 1, "key_value": 2}}


def with_full_layers(weights: Weights) -> Weights:
    """Return weights that compute the same, with standard layers and no prediction head."""
    architecture = weights.architecture
    head = arrays_under("decoder.head", weights.arrays)
    arrays = {
        name: array
        for name, array in weights.arrays.items()
        if not name.startswith("decoder.head.")
    }
    depth = architecture.decoder_layers + 1
    width = architecture.width
    arrays |= with_prefix(
        f"decoder.layers.{depth - 1}.feed_forward.inner", arrays_under("dense", head)
    )
    arrays[f"decoder.layers.{depth - 1}.feed_forward.out.weight"] = np.eye(width, dtype=np.float32)
    arrays |= with_prefix("decoder.final_norm", arrays_under("norm", head))
    last_norm = "decoder.embedding_norm"
    for index in range(depth):
        layer = f"decoder.layers.{index}"
        for kind, inputs in _ATTENTIONS.items():
            if f"{layer}.{kind}.out.weight" not in arrays:
                arrays |= with_prefix(f"{layer}.{kind}", _zero_attention(architecture, inputs))
                arrays |= with_prefix(f"{layer}.{kind}.norm", arrays_under(last_norm, arrays))
                arrays[f"{last_norm}.weight"] = np.ones(width, np.float32)
                arrays[f"{last_norm}.bias"] = np.zeros(width, np.float32)
            last_norm = f"{layer}.{kind}.norm"
        last_norm = f"{layer}.feed_forward.norm"
    return Weights(replace(architecture, decoder_layers=depth), arrays)


def _zero_attention(architecture: Architecture, inputs: dict[str, int]) -> Arrays:
    """Return the smallest attention that adds nothing to its input."""
    heads, width = architecture.heads, architecture.width
    shapes = {name: (count * heads, width) for name, count in inputs.items()}
    shapes["out"] = (width, heads)
    return {f"{name}.weight": np.zeros(shape, np.float32) for name, shape in shapes.items()}
