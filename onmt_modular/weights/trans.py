"""Initialise Trans's arrays, and merge them into a backbone as further encoder layers.

Trans reads the encoder's state before the gain and bias of its last norm. In a pre-norm model
it sits before the final norm. In a post-norm model, that gain and bias move to the last norm
of Trans, since normalising twice changes nothing.
"""

from dataclasses import replace
from typing import Literal

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.weights.architecture import Array, Arrays, Weights, arrays_under, with_prefix

TransInit = Literal["identity", "random"]
Shapes = dict[str, tuple[int, ...]]


def initial_trans(backbone: Weights, layers: int, init: TransInit, seed: int = 0) -> Arrays:
    """Return new Trans layers, shaped like the encoder's last and named `0.self_attention...`.

    With `identity`, each is a copy of that layer with zero output projections, so the model starts
    by translating as its backbone does.
    """
    architecture = backbone.architecture
    generator = np.random.default_rng(seed)

    def initial_array(name: str, like: Array) -> Array:
        if ".norm." in name:
            return like.copy() if architecture.pre_norm else _identity_norm(name, like)
        if init == "identity":
            return np.zeros_like(like) if ".out." in name else like.copy()
        if like.ndim == 1:
            return np.zeros_like(like)
        # Rows keep the backbone's standard deviation: T5's queries hold its attention scale.
        return generator.standard_normal(like.shape, np.float32) * like.std(axis=1, keepdims=True)

    last_layer = _encoder_layer(backbone, -1)
    trans = {
        f"{index}.{name}": initial_array(name, like)
        for index in range(layers)
        for name, like in last_layer.items()
    }
    if not architecture.pre_norm:
        for name, array in last_encoder_norm(backbone).items():
            trans[f"{layers - 1}.feed_forward.norm.{name}"] = array.copy()
    return trans


def trans_depth(trans: Arrays) -> int:
    """Return the number of Trans layers."""
    return len({name.split(".")[0] for name in trans})


def with_trans(backbone: Weights, trans: Arrays) -> Weights:
    """Return the backbone with Trans as the top layers of its encoder."""
    if not trans:
        return backbone
    architecture, arrays = backbone.architecture, arrays_below_trans(backbone)
    frozen, added = architecture.encoder_layers, trans_depth(trans)
    check_trans(trans, layer_shapes(backbone))
    for index in range(added):
        arrays |= with_prefix(f"encoder.layers.{frozen + index}", arrays_under(str(index), trans))
    return Weights(replace(architecture, encoder_layers=frozen + added), arrays)


def arrays_below_trans(backbone: Weights) -> Arrays:
    """Return the backbone's arrays, less the gain and bias that Trans takes over."""
    arrays = dict(backbone.arrays)
    if not backbone.architecture.pre_norm:
        last_norm = f"encoder.layers.{backbone.architecture.encoder_layers - 1}.feed_forward.norm"
        for name, array in arrays_under(last_norm, arrays).items():
            arrays[f"{last_norm}.{name}"] = _identity_norm(name, array)
    return arrays


def layer_shapes(backbone: Weights) -> Shapes:
    """Return the shapes of the arrays of a Trans layer for this backbone."""
    return {name: array.shape for name, array in _encoder_layer(backbone, -1).items()}


def last_encoder_norm(backbone: Weights) -> Arrays:
    """Return the gain and bias of the last norm in the encoder's last layer."""
    return arrays_under("feed_forward.norm", _encoder_layer(backbone, -1))


def _encoder_layer(weights: Weights, index: int) -> Arrays:
    return arrays_under(
        f"encoder.layers.{index % weights.architecture.encoder_layers}", weights.arrays
    )


def _identity_norm(name: str, like: Array) -> Array:
    """Return a gain of ones or a bias of zeros."""
    return np.ones_like(like) if name.endswith("weight") else np.zeros_like(like)


def check_trans(trans: Arrays, layer: Shapes) -> None:
    """Refuse arrays that are not whole layers of these shapes."""
    indices = range(trans_depth(trans))
    wanted = {f"{index}.{name}": shape for index in indices for name, shape in layer.items()}
    found = {name: array.shape for name, array in trans.items()}
    for name in sorted(wanted.keys() | found.keys()):
        if wanted.get(name) != found.get(name):
            raise ModularError(
                f"The Trans tensor {name} is {found.get(name, 'missing')}, "
                f"but the backbone needs {wanted.get(name, 'none')}."
            )
