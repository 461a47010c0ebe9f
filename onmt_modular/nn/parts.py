"""Linear layers and norms, frozen or trained, built from named arrays."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.dropout import DropoutRates
from onmt_modular.nn.precision import Precision, activation_type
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


class TrainedLinear(_LinearLayer):
    """A linear layer with float32 weights, which multiplies in the chosen precision."""

    @property
    def transposed_weight(self) -> Tensor:
        return self.weight.T.contiguous()

    def product(self, rows: Tensor) -> Tensor:
        dtype = activation_type(self.precision)
        bias = None if self.bias is None else self.bias.to(dtype)
        return functional.linear(rows.to(dtype), self.weight.to(dtype), bias)

    forward = product


class FrozenLinear(_LinearLayer):
    """A linear layer with prepacked weights. It passes gradients on, and saves no activations."""

    @cached_property
    def transposed_weight(self) -> Tensor:
        return self.weight.T.contiguous()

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
        return linear.product(rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        return context.linear.transposed_product(gradients[0]), None


class Norm(nn.Module):
    """LayerNorm or RMSNorm, as the architecture says."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.weight = parts.tensor("weight")
        self.bias = parts.optional("bias")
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
    """RMSNorm with a hand-written gradient, in about a third of autograd's passes over memory."""

    @staticmethod
    def forward(context: Any, rows: Tensor, gain: Tensor, epsilon: float) -> Tensor:
        length = torch.linalg.vector_norm(rows, dim=1, keepdim=True)
        inverse_rms = length.square_().div_(rows.shape[1]).add_(epsilon).rsqrt_()
        normalized: Tensor = rows * inverse_rms
        context.save_for_backward(normalized, inverse_rms, gain)
        return normalized * gain

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, Tensor | None, None]:
        normalized, inverse_rms, gain = context.saved_tensors
        gradient = gradients[0]
        product = gradient * normalized
        projection = (product @ gain).div_(-normalized.shape[1])
        gain_gradient = product.sum(0) if context.needs_input_grad[1] else None
        rows_gradient = torch.mul(gradient, gain, out=product).addcmul_(
            normalized, projection[:, None]
        )
        return rows_gradient.mul_(inverse_rms), gain_gradient, None
