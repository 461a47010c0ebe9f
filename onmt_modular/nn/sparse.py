"""A ReLU feed-forward block that works on its active units only.

About 5% of T5's hidden units are active for a token. Once the first product has shown which,
the second product and the whole backward pass need only those units' rows. Nothing is left
out but zeros.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onmt_modular.nn.dropout import dropout_mask
from onmt_modular.nn.kernels import sparse_products
from onmt_modular.nn.kernels.simd import LANES, as_array
from onmt_modular.nn.kernels.sparse_products import Columns, Starts
from onmt_modular.nn.kernels.threads import row_blocks, run_on_threads
from onmt_modular.nn.parts import Linear

# Above this share of active units, dense products are faster.
_MAX_DENSITY = 0.12


@dataclass(frozen=True)
class _Pattern:
    """The sparsity pattern of a [rows, units] matrix, in CSR form."""

    starts: Starts
    columns: Columns
    units: int

    @cached_property
    def _transposed(self) -> tuple["_Pattern", Tensor]:
        """Return the transpose's pattern, and the order in which it takes the values."""
        starts = np.zeros(self.units + 1, np.int64)
        np.cumsum(np.bincount(self.columns, minlength=self.units), out=starts[1:])
        rows, order = np.empty_like(self.columns), np.empty(len(self.columns), np.int64)
        sparse_products.transpose(self.starts, self.columns, starts.copy(), rows, order)
        return _Pattern(starts, rows, len(self.starts) - 1), torch.from_numpy(order)

    def times(self, values: Tensor, dense: Tensor) -> Tensor:
        """Return sparse @ dense, where the sparse matrix has these `values`."""
        result = values.new_empty(len(self.starts) - 1, dense.shape[1])
        self._run(sparse_products.multiply, values, dense, result)
        return result

    def transposed_times(self, values: Tensor, dense: Tensor) -> Tensor:
        """Return sparse.T @ dense."""
        pattern, order = self._transposed
        return pattern.times(values.index_select(0, order), dense)

    def sample(self, left: Tensor, right: Tensor) -> Tensor:
        """Return the entries of left @ right.T at this pattern."""
        values = left.new_empty(len(self.columns))
        self._run(sparse_products.sample, left, right, values)
        return values

    def _run(self, kernel: Any, *tensors: Tensor) -> None:
        blocks = row_blocks(len(self.starts) - 1)
        run_on_threads(kernel, blocks, self.starts, self.columns, *map(as_array, tensors))


def _positive_entries(matrix: Tensor) -> tuple[_Pattern, Tensor]:
    """Return their pattern, and their values in float32."""
    (rows, units), dense = matrix.shape, as_array(matrix)
    starts, blocks = np.zeros(rows + 1, np.int64), row_blocks(rows)
    found = np.empty(dense.size, np.int32), np.empty(dense.size, dense.dtype)
    run_on_threads(sparse_products.find_positive, blocks, dense, starts[1:], *found)
    starts = starts.cumsum()
    columns, values = np.empty(starts[-1], np.int32), matrix.new_empty(int(starts[-1]))
    for listed, joined in zip(found, (columns, as_array(values)), strict=True):
        run_on_threads(sparse_products.join_blocks, blocks, starts, units, listed, joined)
    return _Pattern(starts, columns, units), values.float()


def can_be_sparse(inner: Linear) -> bool:
    """Tell whether the kernels take a block that starts with this layer."""
    return inner.weight.is_cpu and all(size % LANES == 0 for size in inner.weight.shape)


def is_sparse(hidden: Tensor) -> bool:
    """Tell whether so few units are active that the sparse path is the faster one."""
    return int(hidden.count_nonzero()) <= _MAX_DENSITY * hidden.numel()


def relu_feed_forward(states: Tensor, inner: Linear, out: Linear, dropout: float = 0.0) -> Tensor:
    """Return out(dropout(relu(inner(states)))), in float32."""
    # The weights are passed too, so that autograd asks for their gradients.
    result: Tensor = _SparseFeedForward.apply(
        states, inner.weight, inner.bias, out.weight, out.bias, inner, out, dropout
    )
    return result


class _SparseFeedForward(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, states: Tensor, *arguments: Any) -> Tensor:
        inner, out, dropout = arguments[-3:]
        pattern, active = _positive_entries(inner.product(states))
        context.mask = None
        if dropout:
            context.mask = dropout_mask(active, dropout)
            active.mul_(context.mask)
        out_rows = out.weight_rows(transposed=True)
        context.pattern, context.inner = pattern, inner
        context.save_for_backward(states if inner.weight.requires_grad else None, active, out_rows)
        result = pattern.times(active, out_rows)
        return result if out.bias is None else result.add_(out.bias)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        states, active, out_rows = context.saved_tensors
        pattern, needed = context.pattern, context.needs_input_grad
        gradient = gradients[0].contiguous()
        active_gradient = pattern.sample(gradient, out_rows)
        if context.mask is not None:
            active_gradient = active_gradient * context.mask
        results: list[Tensor | None] = [None] * len(needed)
        if needed[0]:  # the states
            results[0] = pattern.times(active_gradient, context.inner.weight_rows(transposed=False))
        if needed[1]:  # inner.weight
            results[1] = pattern.transposed_times(active_gradient, states.to(out_rows.dtype))
        if needed[2]:  # inner.bias
            zeros = active_gradient.new_zeros(pattern.units)
            results[2] = zeros.index_add_(0, torch.from_numpy(pattern.columns), active_gradient)
        if needed[3]:  # out.weight
            results[3] = pattern.transposed_times(active, gradient.to(out_rows.dtype)).T
        if needed[4]:  # out.bias
            results[4] = gradient.sum(0)
        return tuple(results)
