"""Transformer layers, with the variants that CTranslate2 has. States are [rows, width]."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.attention import Context
from onmt_modular.nn.dropout import DropoutRates, dropout_mask
from onmt_modular.nn.parts import Norm, Parts
from onmt_modular.nn.precision import activation_type
from onmt_modular.nn.sparse import can_be_sparse, is_sparse, relu_feed_forward
from onmt_modular.weights.architecture import Activation

_ACTIVATIONS: dict[Activation, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu_,
    "gelu": functional.gelu,
    "gelu_tanh": partial(functional.gelu, approximate="tanh"),
    "silu": functional.silu,
}
# The sparse path transposes weights that train at each call, which fewer rows do not repay.
_FEWEST_SPARSE_ROWS = 128
_NO_DROPOUT = DropoutRates()


class Sublayer(nn.Module):
    """A residual branch, with its norm before it (pre-norm) or after it (post-norm)."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.norm = Norm(parts["norm"])
        self.out = parts.linear("out")
        self.is_pre_norm = parts.architecture.pre_norm
        self._read_type = activation_type(parts.precision)
        self._training_dropout = parts.dropout

    @property
    def dropout(self) -> DropoutRates:
        return self._training_dropout if self.training else _NO_DROPOUT

    def branch(self, states: Tensor, context: Context) -> Tensor:
        raise NotImplementedError

    def forward(self, states: Tensor, context: Context) -> Tensor:
        read = states
        if self.is_pre_norm:
            states, read = self.norm.with_residual(states, self._read_type)
        change = self.branch(read, context)
        if rate := self.dropout.hidden:
            states = states.addcmul(change, dropout_mask(change, rate))
        else:
            states = states + change
        return states if self.is_pre_norm else self.norm(states)


class SelfAttention(Sublayer):
    """Attention to the positions of the same sentence."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.qkv = parts.linear("qkv")
        self.offsets = parts.linear("offsets") if parts["offsets"].arrays else None

    def branch(self, states: Tensor, context: Context) -> Tensor:
        offsets = None if self.offsets is None else self.offsets.weight
        mixed = context.attend_self(self, self.qkv(states), self.dropout.attention, offsets)
        return self.out(mixed)


class CrossAttention(Sublayer):
    """Attention from the target to the source."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.query = parts.linear("query")
        self.key_value = parts.linear("key_value")

    def branch(self, states: Tensor, context: Context) -> Tensor:
        mixed = context.attend_source(self.key_value, self.query(states), self.dropout.attention)
        return self.out(mixed)


class FeedForward(Sublayer):
    """The position-wise feed-forward block, gated or plain."""

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.inner = parts.linear("inner")
        self.gate = parts.linear("gate") if parts.architecture.gated else None
        self.activation = _ACTIVATIONS[parts.architecture.activation]
        plain_relu = parts.architecture.activation == "relu" and self.gate is None
        self._suits_sparse = plain_relu and can_be_sparse(self.inner)
        self.trained = parts.trains("inner.weight")
        self.is_sparse: bool | None = None  # None makes the next call measure it

    def branch(self, states: Tensor, context: Context) -> Tensor:
        rate = self.dropout.hidden
        if self._takes_sparse_path(states):
            return relu_feed_forward(states, self.inner, self.out, rate)
        hidden = self.activation(self.inner(states))
        if self.gate is not None:
            hidden = hidden * self.gate(states)
        if rate:
            hidden = hidden * dropout_mask(hidden, rate, hidden.dtype)
        return self.out(hidden)

    def _takes_sparse_path(self, states: Tensor) -> bool:
        if not self._suits_sparse or (self.trained and len(states) < _FEWEST_SPARSE_ROWS):
            return False
        if self.is_sparse is None:
            self.is_sparse = is_sparse(self.inner.product(states.detach()).relu())
        return self.is_sparse


class PredictionHead(nn.Module):
    """BERT's dense layer and norm before its output layer."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.dense = parts.linear("dense")
        self.norm = Norm(parts["norm"])
        self.activation = _ACTIVATIONS[parts.architecture.activation]

    def forward(self, states: Tensor) -> Tensor:
        result: Tensor = self.norm(self.activation(self.dense(states)).float())
        return result


_SUBLAYERS = {
    "self_attention": SelfAttention,
    "cross_attention": CrossAttention,
    "feed_forward": FeedForward,
}


class Layers(nn.ModuleList):
    """The layers numbered `indices`, each with the sublayers that it has arrays for."""

    def __init__(self, parts: Parts, indices: range) -> None:
        super().__init__()
        for index in indices:
            layer = nn.ModuleDict()
            for name, kind in _SUBLAYERS.items():
                own = parts[f"{index}.{name}"]
                if own.arrays:
                    layer[name] = kind(own)
            self.append(layer)

    def forward(self, states: Tensor, context: Context, last: nn.Module | None = None) -> Tensor:
        """Run every sublayer in turn, or stop after the `last` one."""
        for layer in self:
            for sublayer in layer.children():
                states = sublayer(states, context)
                if sublayer is last:
                    return states
        return states

    def cross_attentions(self) -> list[CrossAttention]:
        """Return the cross-attention sublayers, lowest first."""
        return [module for module in self.modules() if isinstance(module, CrossAttention)]
