"""Linear layers and norms, frozen or trained, built from named arrays."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.dropout import DropoutRates
from onmt_modular.nn.norm import FusedNorm, can_fuse_norm
from onmt_modular.nn.precision import Precision, activation_type, float_precision
from onmt_modular.nn.prepacked import Product, prepacked_product
from onmt_modular.weights.architecture import Architecture, Arrays, arrays_under


@dataclass(frozen=True)
class Parts:
    """The arrays below one name, with the settings for turning them into torch modules."""

    architecture: Architecture
    arrays: Arrays
    precision: Precision
    device: torch.device
    trained: bool = False
    dropout: DropoutRates = field(default_factory=DropoutRates)
    # Parameters are kept by the id of their array, so that tied weights stay tied.
    parameters: dict[int, Tensor] = field(default_factory=dict)
    frozen: frozenset[int] = frozenset()  # the ids of arrays that do not train even if `trained`

    def __getitem__(self, name: str) -> "Parts":
        return replace(self, arrays=arrays_under(name, self.arrays))

    def trains(self, name: str) -> bool:
        return self.trained and id(self.arrays[name]) not in self.frozen

    def tensor(self, name: str) -> Tensor:
        """Return the array as a parameter if it trains, and else as a constant."""
        if not self.trains(name):
            return self.constant(name)
        if (key := id(self.arrays[name])) not in self.parameters:
            self.parameters[key] = nn.Parameter(self.constant(name).clone())
        return self.parameters[key]

    def constant(self, name: str) -> Tensor:
        """Return the array as a tensor. On a CPU the two share their memory."""
        return torch.from_numpy(self.arrays[name]).to(self.device)

    def optional(self, name: str) -> Tensor | None:
        return self.tensor(name) if name in self.arrays else None

    def linear(self, name: str) -> "Linear":
        kind = TrainedLinear if self.trains(f"{name}.weight") else FrozenLinear
        return kind(self.tensor(f"{name}.weight"), self.optional(f"{name}.bias"), self.precision)


class _LinearLayer(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor | None, precision: Precision) -> None:
        super().__init__()
        self.weight = weight
        self.bias = bias
        self.precision = precision

    def weight_rows(self, transposed: bool) -> Tensor:
        """Return the weight for sparse products, whose speed is that of reading it."""
        dtype = torch.float32 if self.precision == "fp32" else torch.bfloat16
        weight = self.weight.detach().to(dtype)
        return weight.T.contiguous() if transposed else weight


class TrainedLinear(_LinearLayer):
    """A linear layer with float32 weights, which multiplies in the chosen precision."""

    def product(self, rows: Tensor) -> Tensor:
        dtype = activation_type(float_precision(self.precision))
        bias = None if self.bias is None else self.bias.to(dtype)
        result = functional.linear(rows.to(dtype), self.weight.to(dtype), bias)
        return result.to(activation_type(self.precision))

    forward = product


class FrozenLinear(_LinearLayer):
    """A linear layer with prepacked weights. It passes gradients on, and saves no activations."""

    def __init__(self, weight: Tensor, bias: Tensor | None, precision: Precision) -> None:
        super().__init__(weight, bias, precision)
        self._rows: dict[bool, Tensor] = {}

    def weight_rows(self, transposed: bool) -> Tensor:
        if transposed not in self._rows:
            self._rows[transposed] = super().weight_rows(transposed)
        return self._rows[transposed]

    @cached_property
    def product(self) -> Product:
        return prepacked_product(self.weight, self.bias, self.precision)

    @cached_property
    def transposed_product(self) -> Product:
        return prepacked_product(self.weight.T, None, self.precision)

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
        # The product may be a view, which autograd would not let a ReLU change in place.
        return linear.product(rows).detach()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.linear.transposed_product(gradients[0]), None


class Norm(nn.Module):
    """LayerNorm or RMSNorm, as the architecture says."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.weight = parts.tensor("weight")
        self.bias = parts.optional("bias")
        self.epsilon = parts.architecture.norm_epsilon
        self.is_rms = parts.architecture.rms_norm

    def forward(self, rows: Tensor) -> Tensor:
        return self.with_residual(rows, rows.dtype)[1]

    def with_residual(self, rows: Tensor, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
        """Return the rows for a residual connection, and their normalised form in `dtype`."""
        if can_fuse_norm(rows):
            both: tuple[Tensor, Tensor] = FusedNorm.apply(
                rows, self.weight, self.bias, self.epsilon, not self.is_rms, dtype
            )
            return both
        if self.is_rms:
            inverse_rms = (rows.square().mean(1, keepdim=True) + self.epsilon).rsqrt()
            return rows, (rows * inverse_rms * self.weight).to(dtype)
        shape = rows.shape[1:]
        return rows, functional.layer_norm(rows, shape, self.weight, self.bias, self.epsilon).to(
            dtype
        )
