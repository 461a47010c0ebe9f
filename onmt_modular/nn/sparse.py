"""A ReLU feed-forward block that works on its active units only.

About 5% of T5's hidden units are active for a token. Once the first product has shown which,
the second product and the whole backward pass need only those units' rows. The result is exact.
"""

import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.dropout import dropout_mask
from onmt_modular.nn.parts import Linear

# Above this share of active units, dense products are faster.
_MAX_DENSITY = 0.12

warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")


@dataclass(frozen=True)
class _Pattern:
    """The sparsity pattern of a [rows, units] matrix."""

    flat: Tensor  # the indices of the non-zero entries in the flattened matrix, ascending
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
        """Return the transpose's pattern, and the order in which it takes the values."""
        narrow = self.columns.numpy().astype(np.min_scalar_type(self.units))  # for a radix sort
        order = torch.from_numpy(narrow.argsort(kind="stable"))
        flat = self.columns * self.rows + self.flat // self.units
        return _Pattern(flat[order], self.units, self.rows), order

    def times(self, values: Tensor, dense: Tensor) -> Tensor:
        """Return sparse @ dense, where the sparse matrix has these `values`."""
        starts = self.row_starts[:-1]
        return functional.embedding_bag(
            self.columns, dense.detach(), starts, mode="sum", per_sample_weights=values
        )

    def transposed_times(self, values: Tensor, dense: Tensor) -> Tensor:
        """Return sparse.T @ dense."""
        pattern, order = self._transposed
        return pattern.times(values[order], dense)

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the entries of left @ right.T at this pattern."""
        zeros = left.new_zeros(len(self.flat))
        shape = (self.rows, self.units)
        places = torch.sparse_csr_tensor(self.row_starts, self.columns, zeros, shape)
        values: Tensor = torch.sparse.sampled_addmm(places, left, right.T, beta=0).values()
        return values


def is_sparse(hidden: Tensor) -> bool:
    """Tell whether so few units are active that the sparse path is the faster one."""
    return int(hidden.count_nonzero()) <= _MAX_DENSITY * hidden.numel()


def relu_feed_forward(states: Tensor, inner: Linear, out: Linear, dropout: float = 0.0) -> Tensor:
    """Return out(dropout(relu(inner(states)))), for float32 states on a CPU."""
    # The weights are passed too, so that autograd asks for their gradients.
    result: Tensor = _SparseFeedForward.apply(
        states, inner.weight, inner.bias, out.weight, out.bias, inner, out, dropout
    )
    return result


class _SparseFeedForward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, *arguments: Any) -> Tensor:
        inner, out, dropout = arguments[-3:]
        hidden = inner.product(states)
        pattern = _Pattern(torch.from_numpy(np.flatnonzero(hidden.numpy() > 0)), *hidden.shape)
        active = hidden.view(-1)[pattern.flat]
        context.mask = None
        if dropout:
            context.mask = dropout_mask(active, dropout)
            active.mul_(context.mask)
        out_rows = out.transposed_weight
        context.pattern = pattern
        context.save_for_backward(states, active, inner.weight, out_rows)
        result = pattern.times(active, out_rows)
        return result if out.bias is None else result.add_(out.bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, active, inner_weight, out_rows = context.saved_tensors
        pattern, needed = context.pattern, context.needs_input_grad
        gradient = gradients[0].contiguous()
        active_gradient = pattern.sample(gradient, out_rows)
        if context.mask is not None:
            active_gradient = active_gradient * context.mask
        results: list[Tensor | None] = [None] * len(needed)
        if needed[0]:  # the states
            results[0] = pattern.times(active_gradient, inner_weight)
        if needed[1]:  # inner.weight
            results[1] = pattern.transposed_times(active_gradient, states)
        if needed[2]:  # inner.bias
            zeros = active_gradient.new_zeros(pattern.units)
            results[2] = zeros.index_add_(0, pattern.columns, active_gradient)
        if needed[3]:  # out.weight
            results[3] = pattern.transposed_times(active, gradient).T
        if needed[4]:  # out.bias
            results[4] = gradient.sum(0)
        return tuple(results)
