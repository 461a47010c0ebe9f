"""Optimizers, with each step scaled to the size of the weights that it moves.

In T5 a query weight is about 0.04 and a feed-forward weight about 1, so no single rate suits
both. The learning rate is the one for weights of size 0.1; others move in proportion to the
same weights in the backbone's top encoder layer.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, optim

from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.precision import Precision, activation_type
from onmt_modular.training.recipe import Recipe
from onmt_modular.training.shampoo import Shampoo

_REFERENCE_SIZE = 0.1
_SMALLEST_SIZE = 0.01
_OUTPUT_BOOST = 1.5  # the output projections start at zero, and have furthest to go

OPTIMIZERS: dict[str, Callable[[list[Tensor], Precision], optim.Optimizer]] = {
    "shampoo": lambda steps, precision: Shampoo(steps, activation_type(precision)),
    "adam": lambda steps, _: optim.Adam(steps, eps=1e-12),
    "sgd": lambda steps, _: optim.SGD(steps),
    "adagrad": lambda steps, _: optim.Adagrad(steps),
    "adadelta": lambda steps, _: optim.Adadelta(steps),
}


class ScaledOptimizer:
    def __init__(self, model: ModularModel, recipe: Recipe) -> None:
        top_layer = model.encoder.layers[-1]
        self._recipe = recipe
        self._parameters, self._scales = [], []
        for name, parameter in model.trans.named_parameters():
            _, sublayer, part, _ = name.split(".")
            reference: Any = top_layer.get_submodule(f"{sublayer}.{part}").weight
            blocks = _sizes(reference, blocks=3 if part == "qkv" else 1)
            blocks *= _OUTPUT_BOOST if part == "out" else 1
            self._parameters.append(parameter)
            self._scales.append(blocks.view(-1, *[1] * (parameter.dim() - 1)) / _REFERENCE_SIZE)
        # The inner optimizer moves these from zero, which yields its unscaled step.
        self._steps = [torch.zeros_like(parameter) for parameter in self._parameters]
        self._inner = OPTIMIZERS[recipe.optim](self._steps, model.precision)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the parameters' gradients, and clear them."""
        betas = (self._recipe.adam_beta1, self._recipe.adam_beta2)
        self._inner.param_groups[0].update(lr=rate, betas=betas)
        for parameter, step in zip(self._parameters, self._steps, strict=True):
            step.zero_().grad, parameter.grad = parameter.grad, None
        self._inner.step()
        for parameter, step, scale in zip(self._parameters, self._steps, self._scales, strict=True):
            parameter.addcmul_(step, scale)

    def state(self) -> dict[int, Any]:
        return dict(self._inner.state_dict()["state"])

    def load_state(self, state: dict[int, Any]) -> None:
        self._inner.load_state_dict({**self._inner.state_dict(), "state": state})


def _sizes(weight: Tensor, blocks: int) -> Tensor:
    """For each row, the root mean square of the block of rows that it belongs to."""
    sizes = weight.reshape(blocks, -1).square().mean(1).sqrt().clamp_min(_SMALLEST_SIZE)
    return sizes.repeat_interleave(len(weight) // blocks)
