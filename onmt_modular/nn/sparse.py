"""A ReLU feed-forward block that works on its active units only.

About 5% of T5's hidden units are active for a token. Once the first product has shown which,
the second product and the whole way back need only those units' rows. The result is exact.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.parts import Linear

# Above this share of active units, dense products are faster.
_MAX_DENSITY = 0.12

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


@dataclass(frozen=True)
class _Pattern:
    """Where the non-zero entries of a [rows, units] matrix are, row by row."""

    flat: Tensor
    rows: int
    units: int

    @cached_property
    def columns(self) -> Tensor:
        return self.flat % self.units

    @cached_property
    def row_starts(self) -> Tensor:
        return torch.searchsorted(self.flat, torch.arange(self.rows + 1) * self.units)

    @cached_property
    def _transposed(self) -> tuple["_Pattern", Tensor]:
        narrow = self.columns.numpy().astype(np.min_scalar_type(self.units))  # for a radix sort
        order = torch.from_numpy(narrow.argsort(kind="stable"))
        flat = self.columns * self.rows + self.flat // self.units
        return _Pattern(flat[order], self.units, self.rows), order

    def times(self, values: Tensor, dense: Tensor) -> Tensor:
        """sparse @ dense"""
        starts = self.row_starts[:-1]
        return functional.embedding_bag(
            self.columns, dense.detach(), starts, mode="sum", per_sample_weights=values
        )

    def transposed_times(self, values: Tensor, dense: Tensor) -> Tensor:
        """sparse.T @ dense"""
        pattern, order = self._transposed
        return pattern.times(values[order], dense)

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """The entries of left @ right.T at this pattern."""
        zeros, shape = left.new_zeros(len(self.flat)), (self.rows, self.units)
        places = torch.sparse_csr_tensor(self.row_starts, self.columns, zeros, shape)
        values: Tensor = torch.sparse.sampled_addmm(places, left, right.T, beta=0).values()
        return values


def is_sparse(hidden: Tensor) -> bool:
    return int(hidden.count_nonzero()) <= _MAX_DENSITY * hidden.numel()


def relu_feed_forward(states: Tensor, inner: Linear, out: Linear) -> Tensor:
    """out(relu(inner(states))), for float32 states on a CPU."""
    result: Tensor = _SparseFeedForward.apply(
        states, inner, out, inner.weight, inner.bias, out.weight, out.bias
    )
    return result


class _SparseFeedForward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, inner: Linear, out: Linear, *_: Tensor) -> Tensor:
        hidden = inner.product(states)
        pattern = _Pattern(torch.from_numpy(np.flatnonzero(hidden.numpy() > 0)), *hidden.shape)
        active, out_rows = hidden.view(-1)[pattern.flat], out.transposed_weight
        context.pattern = pattern
        context.save_for_backward(states, active, inner.weight, out_rows)
        result = pattern.times(active, out_rows)
        return result if out.bias is None else result.add_(out.bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, active, inner_weight, out_rows = context.saved_tensors
        pattern, gradient = context.pattern, gradients[0].contiguous()
        for_active = pattern.sample(gradient, out_rows)
        recipes = (
            lambda: pattern.times(for_active, inner_weight),
            None,
            None,
            lambda: pattern.transposed_times(for_active, states),
            lambda: for_active.new_zeros(pattern.units).index_add_(0, pattern.columns, for_active),
            lambda: pattern.transposed_times(active, gradient).T,
            lambda: gradient.sum(0),
        )
        wanted = zip(recipes, context.needs_input_grad, strict=True)
        return tuple(recipe() if recipe and needed else None for recipe, needed in wanted)
