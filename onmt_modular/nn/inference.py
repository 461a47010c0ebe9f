"""Prepare frozen int8 layers for translating only."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn

from onmt_modular.nn.layers import FeedForward, SelfAttention
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.parts import FrozenLinear, Linear
from onmt_modular.nn.prepacked import Int8Product
from onmt_modular.nn.workers import usable_threads


def pack_for_inference(layers: nn.Module) -> None:
    """Quantise the int8 matrices now, and let go of all float32 weights and of their file.

    The layers then pass no gradients. Each ReLU moves into the product that follows it.
    """
    modules = list(layers.modules())
    # Shaw's position vectors are held as a linear layer too, but are only looked up.
    tables = [each.offsets for each in modules if isinstance(each, SelfAttention)]
    linears = [each for each in modules if isinstance(each, FrozenLinear) and each not in tables]
    rectifies: dict[Linear, bool] = {each: False for each in linears if each.precision == "int8"}
    if not rectifies:
        return
    for each in modules:
        if isinstance(each, FeedForward):
            each.is_sparse = False  # the product skips zeros itself
            if each.activation is torch.relu_ and each.gate is None:
                each.activation, rectifies[each.out] = nn.Identity(), True

    def pack(linear: Any) -> None:
        linear.product = Int8Product(linear.weight, linear.bias, rectifies=rectifies[linear])
        if linear is not getattr(layers, "output", None):
            linear.weight = torch.empty(0)

    with ThreadPoolExecutor(usable_threads()) as pool:
        list(pool.map(pack, rectifies))
    if isinstance(layers, ModularModel):
        _halve_embeddings(layers)
        layers.forget_arrays()
    for each in modules:
        for name, value in vars(each).items():
            if isinstance(value, Tensor) and value.dtype == torch.float32:
                vars(each)[name] = value.clone()


def _halve_embeddings(model: ModularModel) -> None:
    """Keep the tables of the vocabulary in bfloat16, and tied ones once."""
    halved: dict[int, Tensor] = {}
    owners = [(model.encoder, "embedding"), (model.decoder, "embedding"), (model.output, "weight")]
    for owner, name, table in [(owner, name, getattr(owner, name)) for owner, name in owners]:
        if table.data_ptr() not in halved:
            halved[table.data_ptr()] = table.bfloat16()
        setattr(owner, name, halved[table.data_ptr()])
