"""Linear maps and norms, frozen or trained, built from named arrays."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.precision import Precision, activation_type
from onmt_modular.nn.products import Product, constant_product
from onmt_modular.weights.architecture import Architecture, Arrays, under


@dataclass(frozen=True)
class Parts:
    """The arrays below one name, and how to turn them into torch modules."""

    architecture: Architecture
    arrays: Arrays
    precision: Precision
    device: torch.device
    trained: bool = False
    dropout: float = 0.0
    attention_dropout: float = 0.0
    parameters: dict[int, Tensor] = field(default_factory=dict)  # by array, so that ties hold
    frozen: frozenset[int] = frozenset()  # the arrays, by id, that do not train even so

    def __getitem__(self, name: str) -> "Parts":
        return replace(self, arrays=under(name, self.arrays))

    def trains(self, name: str) -> bool:
        return self.trained and id(self.arrays[name]) not in self.frozen

    def tensor(self, name: str) -> Tensor:
        if not self.trains(name):
            return self.constant(name)
        if (key := id(self.arrays[name])) not in self.parameters:
            self.parameters[key] = nn.Parameter(self.constant(name).clone())
        return self.parameters[key]

    def constant(self, name: str) -> Tensor:
        return torch.from_numpy(self.arrays[name]).to(self.device)

    def optional(self, name: str) -> Tensor | None:
        return self.tensor(name) if name in self.arrays else None

    def linear(self, name: str) -> "Linear":
        kind = TrainedLinear if self.trains(f"{name}.weight") else FrozenLinear
        return kind(self.tensor(f"{name}.weight"), self.optional(f"{name}.bias"), self.precision)


class _LinearMap(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, precision: Precision) -> None:
        super().__init__()
        self.weight, self.bias = weight, bias
        self.precision = precision


class TrainedLinear(_LinearMap):
    @property
    def transposed_weight(self) -> Tensor:
        return self.weight.T.contiguous()

    def product(self, rows: Tensor) -> Tensor:
        dtype = activation_type(self.precision)
        bias = None if self.bias is None else self.bias.to(dtype)
        return functional.linear(rows.to(dtype), self.weight.to(dtype), bias)

    forward = product


class FrozenLinear(_LinearMap):
    """Passes gradients on to its input and keeps nothing for them: no input, no weight gradient."""

    @cached_property
    def transposed_weight(self) -> Tensor:
        return self.weight.T.contiguous()

    @cached_property
    def product(self) -> Product:
        return constant_product(self.weight, self.bias, self.precision)

    @cached_property
    def transposed_product(self) -> Product:
        return constant_product(self.weight.T, None, self.precision)

    def forward(self, rows: Tensor) -> Tensor:
        if not rows.requires_grad:
            return self.product(rows)
        result: Tensor = _FrozenProduct.apply(rows, self)
        return result


Linear = TrainedLinear | FrozenLinear


class _FrozenProduct(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, rows: Tensor, linear: FrozenLinear) -> Tensor:
        context.linear = linear
        return linear.product(rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.linear.transposed_product(gradients[0]), None


class Norm(nn.Module):
    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.weight, self.bias = parts.tensor("weight"), parts.optional("bias")
        self._epsilon = parts.architecture.norm_epsilon
        self._rms = parts.architecture.rms_norm

    def forward(self, rows: Tensor) -> Tensor:
        if not self._rms:
            return functional.layer_norm(
                rows, rows.shape[1:], self.weight, self.bias, self._epsilon
            )
        result: Tensor = _RmsNorm.apply(rows, self.weight, self._epsilon)
        return result


class _RmsNorm(torch.autograd.Function):
    """Autograd's own derivation makes about three times as many passes over memory."""

    @staticmethod
    def forward(context: Any, rows: Tensor, gain: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
        inverse = length.square_().div_(rows.shape[1]).add_(epsilon).rsqrt_()
        unit: Tensor = rows * inverse
        context.save_for_backward(unit, inverse, gain)
        return unit * gain

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None]:
        unit, inverse, gain = context.saved_tensors
        gradient = gradients[0]
        overlap = gradient * unit
        along = (overlap @ gain).div_(-unit.shape[1])
        for_gain = overlap.sum(0) if context.needs_input_grad[1] else None
        for_rows = torch.mul(gradient, gain, out=overlap).addcmul_(unit, along[:, None])
        return for_rows.mul_(inverse), for_gain, None
