"""Prepacked GEMM: products with a frozen matrix, which is laid out once for oneDNN's kernels."""

from collections.abc import Callable

import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.precision import Precision, activation_type, has_cpu_bf16, has_onednn

# [rows, inputs] -> [rows, outputs]
Product = Callable[[Tensor], Tensor]

_TYPICAL_ROWS = 1024  # the batch size for which oneDNN chooses the layout
_ZERO_POINT = 128  # activations are unsigned bytes
_ACTIVATION_LEVELS = 127
# With 7 bits, the 16-bit pair sums of AVX2's byte multiply cannot saturate.
_WEIGHT_LEVELS = 64
_SMALLEST_SCALE = 1e-30  # keeps a row of zeros from dividing by zero


def prepacked_product(weight: Tensor, bias: Tensor | None, precision: Precision) -> Product:
    """Return the function x -> x @ weight.T + bias, with no gradient."""
    if precision == "int8":
        return _Int8Product(weight, bias)
    dtype = activation_type(precision)
    weight = weight.to(dtype).contiguous()
    bias = None if bias is None else bias.to(dtype)
    if not has_onednn(weight.device) or (precision == "bf16" and not has_cpu_bf16()):
        return lambda rows: functional.linear(rows.to(dtype), weight, bias)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, _TYPICAL_ROWS)
    linear = torch.ops.mkldnn._linear_pointwise
    return lambda rows: linear(rows.to(dtype).contiguous(), packed, bias, "none", [], "")


class _Int8Product:
    """An int8 GEMM. Each row of both operands has its own scale, so an outlier harms no other."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        # Inputs with small weights tend to be large, so moving each column's size from the
        # weights to the inputs evens out both, as SmoothQuant does.
        self._balance = weight.square().mean(0).sqrt_().clamp_min_(_SMALLEST_SCALE)
        weight = (weight / self._balance).contiguous()
        self._scales = _row_magnitudes(weight).div_(_WEIGHT_LEVELS).squeeze(1)
        levels = (weight / self._scales[:, None]).round_().to(torch.int8)
        self._packed = torch.ops.onednn.qlinear_prepack(levels, [_TYPICAL_ROWS, weight.shape[1]])
        self._zero_points = torch.zeros(len(weight), dtype=torch.long)
        self._bias = bias
        # Adding 2**23 rounds a float32 to a whole number, and leaves that in its lowest byte.
        self._rounding_offset = torch.full(weight.shape[1:], 2.0**23 + _ZERO_POINT)

    def __call__(self, rows: Tensor) -> Tensor:
        rows = rows * self._balance
        scales = _row_magnitudes(rows).div_(_ACTIVATION_LEVELS)
        rounded = torch.addcmul(self._rounding_offset, rows, scales.reciprocal(), out=rows)
        levels = rounded.view(torch.int32).to(torch.uint8)
        result: Tensor = torch.ops.onednn.qlinear_pointwise(
            levels.contiguous(),
            1.0,  # the input's scale, which is applied row by row below
            _ZERO_POINT,
            self._packed,
            self._scales,
            self._zero_points,
            None,  # the bias, which is added after that scale
            1.0,  # the output's scale
            0,  # the output's zero point
            torch.float32,
            "none",  # no fused activation, and so no arguments or algorithm for one
            [],
            "",
        )
        result.mul_(scales)
        return result if self._bias is None else result.add_(self._bias)


def _row_magnitudes(matrix: Tensor) -> Tensor:
    """Return each row's largest magnitude, [rows, 1], without a temporary of the matrix's size."""
    highest, lowest = matrix.amax(1, keepdim=True), matrix.amin(1, keepdim=True)
    return torch.maximum(highest, lowest.neg_()).clamp_min_(_SMALLEST_SCALE)
