"""Optimizers, with each step scaled to the size of the weights that it moves.

In T5 a query weight is about 0.04 and a feed-forward weight about 1, so no single rate suits
both. The learning rate is the one for weights of size 0.1; others move in proportion to their
size at the start. Trans, which starts partly at zero, takes the sizes of Enc's top layer.
"""

from typing import Any

import torch
from torch import Tensor, optim

from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.precision import activation_type, float_precision
from onmt_modular.training.options import OptimizerName, TrainingOptions
from onmt_modular.training.shampoo import ADAM_SETTINGS, Shampoo

_REFERENCE_SIZE = 0.1
_SMALLEST_SIZE = 0.01
_LARGEST_NORM_SIZE = 0.2  # in a whole model, where all norms move at once
_OUTPUT_BOOST = 1.5  # the output projections of Trans start at zero, and have furthest to go
# Steps between two whitenings of Shampoo's. A whole model has many more matrices to decompose.
_TRANS_REFRESH_STEPS = 4
_WHOLE_MODEL_REFRESH_STEPS = 8
_FUSED_PROJECTIONS = {"qkv": 3, "key_value": 2}  # how many matrices each one stacks


class ScaledOptimizer:
    """Wraps an optimizer, and multiplies its step for each matrix by that matrix's size."""

    def __init__(self, model: ModularModel, options: TrainingOptions) -> None:
        self._options = options
        named = dict(model.named_parameters())
        self._parameters = list(named.values())
        self._scales = [_scale(model, name, parameter) for name, parameter in named.items()]
        self._rate_multiples = [options.rate_multiple(model.part_of.get(name)) for name in named]
        views = [_as_optimized(name, parameter) for name, parameter in named.items()]
        # The inner optimizer moves the weights themselves, or zeros, which yields its bare step.
        self._steps = views if options.absolute_rate else list(map(torch.zeros_like, views))
        groups = [{"params": [step]} for step in self._steps]
        self._inner = _inner_optimizer(options.optim, groups, model)
        # A whole model's weights move, so a resumed run could not measure their first sizes again.
        self._stores_scales = model.trains_backbone

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Apply the parameters' gradients, and clear them."""
        betas = (self._options.adam_beta1, self._options.adam_beta2)
        for group, multiple in zip(self._inner.param_groups, self._rate_multiples, strict=True):
            group.update(lr=rate * multiple, betas=betas)
        for parameter, step in zip(self._parameters, self._steps, strict=True):
            assert parameter.grad is not None
            step.grad = parameter.grad.reshape(step.shape)
            parameter.grad = None
        self._inner.step()
        for step in self._steps:
            step.grad = None
        if self._options.absolute_rate:
            return
        for parameter, step, scale in zip(self._parameters, self._steps, self._scales, strict=True):
            parameter.addcmul_(step.view_as(parameter), scale)
            step.zero_()

    def state(self) -> dict[int | str, Any]:
        scales = {"scales": self._scales} if self._stores_scales else {}
        return {**self._inner.state_dict()["state"], **scales}

    def load_state(self, state: dict[int | str, Any]) -> None:
        inner = dict(state)
        self._scales = [s.to(self._steps[0].device) for s in inner.pop("scales", self._scales)]
        self._inner.load_state_dict({**self._inner.state_dict(), "state": inner})


def _inner_optimizer(
    name: OptimizerName, groups: list[dict[str, Any]], model: ModularModel
) -> optim.Optimizer | Shampoo:
    if name == "shampoo":
        refresh = _WHOLE_MODEL_REFRESH_STEPS if model.trains_backbone else _TRANS_REFRESH_STEPS
        return Shampoo(groups, activation_type(float_precision(model.precision)), refresh)
    if name == "adam":
        return optim.Adam(groups, **ADAM_SETTINGS)
    plain: dict[str, Any] = {"sgd": optim.SGD, "adagrad": optim.Adagrad, "adadelta": optim.Adadelta}
    optimizer: optim.Optimizer = plain[name](groups)
    return optimizer


def _as_optimized(name: str, parameter: Tensor) -> Tensor:
    """Return a view of the parameter, flat if it is an embedding table or the like.

    Such a table is no linear map, and Shampoo does not whiten a vector.
    """
    is_in_layer = ".layers." in name or "trans." in name
    return (parameter if is_in_layer else parameter.view(-1)).detach()


def _scale(model: ModularModel, name: str, parameter: Tensor) -> Tensor:
    """Return the factor on the step of each row, in a shape that broadcasts over the parameter."""
    shape = [-1] + [1] * (parameter.dim() - 1)
    return _sizes(model, name).view(shape) / _REFERENCE_SIZE


@torch.no_grad()
def _sizes(model: ModularModel, name: str) -> Tensor:
    """Return, for each row of a parameter, the root mean square of the matrix that it is in."""
    module, _, last = name.rpartition(".")
    part = module.rpartition(".")[2]
    weight: Any
    if model.trains_backbone:
        weight = getattr(model.get_submodule(module), "weight" if last == "bias" else last)
    else:  # the same sublayer of Enc's top layer
        weight = model.encoder.layers[-1].get_submodule(module.split(".", 2)[2]).weight
    blocks = _FUSED_PROJECTIONS.get(part, 1)
    sizes = weight.reshape(blocks, -1).square().mean(1).sqrt().clamp_min(_SMALLEST_SIZE)
    if model.trains_backbone and weight.dim() == 1:
        sizes.clamp_max_(_LARGEST_NORM_SIZE)
    if not model.trains_backbone and part == "out":
        sizes *= _OUTPUT_BOOST
    result: Tensor = sizes.repeat_interleave(len(weight) // blocks)
    return result
