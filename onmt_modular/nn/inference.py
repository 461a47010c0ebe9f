"""Prepare frozen int8 layers for translating only."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from onmt_modular.nn.layers import CrossAttention, FeedForward, SelfAttention, Sublayer
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.parts import FrozenLinear
from onmt_modular.nn.prepacked import Int8Product, RmsNorm
from onmt_modular.nn.workers import usable_threads

# The linear layers that read each kind of sublayer's norm.
_NORM_READERS = {SelfAttention: ["qkv"], CrossAttention: ["query"], FeedForward: ["inner", "gate"]}


def pack_for_inference(layers: nn.Module) -> None:
    """Quantise the int8 matrices now, and let go of all float32 weights and of their file.

    The layers then pass no gradients. ReLUs and RMS norms move into the products that follow them.
    """
    modules = list(layers.modules())
    # Shaw's position vectors are held as a linear layer too, but are only looked up.
    tables = [each.offsets for each in modules if isinstance(each, SelfAttention)]
    linears = [each for each in modules if isinstance(each, FrozenLinear) and each not in tables]
    if not linears or linears[0].precision != "int8":
        return
    sublayers = [each for each in modules if isinstance(each, Sublayer)]
    fused = dict(step for sublayer in sublayers for step in _take_steps_before_products(sublayer))

    def pack(linear: Any) -> None:
        linear.product = fused.get(linear, Int8Product)(linear.weight, linear.bias)
        if linear is not getattr(layers, "output", None):
            linear.weight = torch.empty(0)

    with ThreadPoolExecutor(usable_threads()) as pool:
        list(pool.map(pack, linears))
    if isinstance(layers, ModularModel):
        _halve_embeddings(layers)
        layers.forget_arrays()
    for each in modules:
        for name, value in vars(each).items():
            if isinstance(value, Tensor) and value.dtype == torch.float32:
                vars(each)[name] = value.clone()


def _take_steps_before_products(sublayer: Any) -> Iterator[tuple[nn.Module, Any]]:
    """Remove what a product can do by the way, and yield each such linear layer with its kind."""
    if isinstance(sublayer, FeedForward):
        sublayer.is_sparse = False  # the product skips zeros itself
        if sublayer.activation is torch.relu_ and sublayer.gate is None:
            sublayer.activation = nn.Identity()
            yield sublayer.out, partial(Int8Product, rectifies=True)
    if sublayer.is_pre_norm and sublayer.norm.is_rms and sublayer.norm.epsilon:
        norm = RmsNorm(sublayer.norm.weight, sublayer.norm.epsilon)
        sublayer.norm = _MovedNorm()
        for name in _NORM_READERS[type(sublayer)]:
            yield getattr(sublayer, name), partial(Int8Product, norm=norm)


class _MovedNorm(nn.Module):
    def with_residual(self, rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        return rows, rows


def _halve_embeddings(model: ModularModel) -> None:
    """Keep the tables of the vocabulary in bfloat16, and tied ones once."""
    halved: dict[int, Tensor] = {}
    owners = [(model.encoder, "embedding"), (model.decoder, "embedding"), (model.output, "weight")]
    for owner, name, table in [(owner, name, getattr(owner, name)) for owner, name in owners]:
        if table.data_ptr() not in halved:
            halved[table.data_ptr()] = table.bfloat16()
        setattr(owner, name, halved[table.data_ptr()])
