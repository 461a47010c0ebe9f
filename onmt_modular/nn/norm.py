"""LayerNorm and RMSNorm on a CPU: torch's side of kernels/norm.py."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from onmt_modular.nn.kernels import norm
from onmt_modular.nn.kernels.simd import LANES, as_array
from onmt_modular.nn.kernels.threads import row_blocks, run_on_threads

_NO_BIAS = np.empty(0, np.float32)
_NO_RESIDUAL = np.empty((0, 0), np.float32)


def can_fuse_norm(rows: Tensor) -> bool:
    return rows.is_cpu and rows.dtype == torch.float32 and rows.shape[1] % LANES == 0


class FusedNorm(torch.autograd.Function):
    """Returns the rows as they are, and normalised in `dtype`.

    A pre-norm layer uses both, and the backward pass adds their gradients as it goes.
    """

    @staticmethod
    def forward(
        context: Any,
        rows: Tensor,
        gain: Tensor,
        bias: Tensor | None,
        epsilon: float,
        centers: bool,
        dtype: torch.dtype,
    ) -> tuple[Tensor, Tensor]:
        result = torch.empty(rows.shape, dtype=dtype)
        context.centers, context.statistics = centers, np.empty((len(rows), 2), np.float32)
        context.set_materialize_grads(False)
        context.save_for_backward(rows, gain)
        run_on_threads(
            norm.forward,
            row_blocks(len(rows)),
            as_array(rows),
            as_array(gain),
            _NO_BIAS if bias is None else as_array(bias),
            epsilon,
            centers,
            as_array(result),
            context.statistics,
        )
        return rows, result

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (rows, gain), (residual, gradient) = context.saved_tensors, gradients
        trains_gain, trains_bias = context.needs_input_grad[1:3]
        result, blocks = rows.new_empty(rows.shape), row_blocks(len(rows))
        block_sums = rows.new_zeros(blocks if trains_gain or trains_bias else 0, 2, len(gain))
        run_on_threads(
            norm.backward,
            blocks,
            as_array(rows),
            as_array(gain),
            context.centers,
            context.statistics,
            as_array(gradient),
            _NO_RESIDUAL if residual is None else as_array(residual),
            as_array(result),
            as_array(block_sums),
        )
        of_gain = block_sums[:, 0].sum(0) if trains_gain else None
        of_bias = block_sums[:, 1].sum(0) if trains_bias else None
        return result, of_gain, of_bias, None, None, None
