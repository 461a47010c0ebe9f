"""Prepacked GEMM: products with a frozen matrix, which is laid out once for its kernel."""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.kernels import int8
from onmt_modular.nn.kernels.simd import as_array
from onmt_modular.nn.kernels.threads import run_on_threads
from onmt_modular.nn.precision import Precision, activation_type, has_cpu_bf16, has_onednn

# [rows, inputs] -> [rows, outputs]
Product = Callable[[Tensor], Tensor]

_TYPICAL_ROWS = 1024  # the batch size for which oneDNN chooses the layout
_ROW_MULTIPLE = 16  # oneDNN compiles and keeps a kernel for each number of rows


def prepacked_product(weight: Tensor, bias: Tensor | None, precision: Precision) -> Product:
    """Return the function x -> x @ weight.T + bias, with no gradient."""
    if precision == "int8":
        return Int8Product(weight, bias)
    dtype = activation_type(precision)
    weight = weight.to(dtype).contiguous()
    bias = None if bias is None else bias.to(dtype)
    if not has_onednn(weight.device) or (precision == "bf16" and not has_cpu_bf16()):
        return lambda rows: functional.linear(rows.to(dtype), weight, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    linear = torch.ops.mkldnn._linear_pointwise

    def product(rows: Tensor) -> Tensor:
        count = len(rows)
        if count > _ROW_MULTIPLE and count % _ROW_MULTIPLE:
            return product(functional.pad(rows, (0, 0, 0, -count % _ROW_MULTIPLE)))[:count]
        result: Tensor = linear(rows.to(dtype).contiguous(), packed, bias, "none", [], "")
        return result

    return product


class RmsNorm(NamedTuple):
    gain: Tensor
    epsilon: float


class Int8Product:
    """An int8 GEMM, which may take in the step before it.

    That is a ReLU, whose zeros it then skips, if it `rectifies`; or a `norm`.
    """

    def __init__(
        self,
        weight: Tensor,
        bias: Tensor | None,
        rectifies: bool = False,
        norm: RmsNorm | None = None,
    ) -> None:
        self.matrix = int8.pack(as_array(weight.float()), None if bias is None else as_array(bias))
        if norm:
            self.matrix.balance[:] *= as_array(norm.gain)
        self._outputs = len(weight)
        self._first_step = (rectifies, norm.epsilon if norm else 0.0)

    def __call__(self, rows: Tensor) -> Tensor:
        given = as_array(rows.detach().float())
        count = len(given)
        result = torch.empty(count + -count % int8.TILE_ROWS, len(self.matrix.scales))
        blocks = -(-count // int8.BLOCK_ROWS)
        # Splitting the columns too gives each thread an equal share, however few the rows are.
        threads = torch.get_num_threads()
        splits = threads // math.gcd(threads, blocks)
        arguments = (given, *self._first_step, splits, result.numpy(), *self.matrix)
        run_on_threads(int8.product, blocks * splits, *arguments)
        return result[:count, : self._outputs]
