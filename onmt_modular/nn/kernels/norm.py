"""LayerNorm and RMSNorm in one pass over memory, and their gradient in another.

The width is a multiple of LANES. An item is a block of rows. An empty array means there is none.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.nn.kernels.simd import LANES, broadcast, kernel, lane_sum, load, store
from onmt_modular.nn.kernels.threads import Team, rows_of_block, shared_items

Floats = NDArray[np.float32]
Rows = NDArray[Any]  # float32 or bfloat16


@kernel
def forward(
    team: Team,
    rows: Floats,
    gain: Floats,
    bias: Floats,
    epsilon: float,
    centers: bool,
    result: Rows,
    statistics: Floats,
) -> None:
    """Write the result, and into `statistics` each row's mean and inverse deviation."""
    width = rows.shape[1]
    for block in shared_items(team):
        for row in rows_of_block(block, len(rows)):
            start, total, squares = row * width, broadcast(0), broadcast(0)
            for at in range(start, start + width * centers, LANES):
                total = total + load(rows, at)
            statistics[row, 0] = lane_sum(total) / width
            mean = broadcast(statistics[row, 0])
            for at in range(start, start + width, LANES):
                centered = load(rows, at) - mean
                squares = squares + centered * centered
            statistics[row, 1] = 1 / np.sqrt(lane_sum(squares) / width + epsilon)
            inverse = broadcast(statistics[row, 1])
            for column in range(0, width, LANES):
                values = (load(rows, start + column) - mean) * inverse * load(gain, column)
                store(result, start + column, values + load(bias, column) if len(bias) else values)


@kernel
def backward(
    team: Team,
    rows: Floats,
    gain: Floats,
    centers: bool,
    statistics: Floats,
    gradient: Rows,
    residual_gradient: Floats,
    result: Floats,
    block_sums: Floats,
) -> None:
    """Write the rows' gradient plus the residual one.

    Each block adds its gradients of the gain and the bias to `block_sums`, [blocks, 2, width].
    """
    width = rows.shape[1]
    for block in shared_items(team):
        for row in rows_of_block(block, len(rows)):
            start, total, projection = row * width, broadcast(0), broadcast(0)
            mean, inverse = broadcast(statistics[row, 0]), broadcast(statistics[row, 1])
            for column in range(0, width, LANES):
                given = load(gradient, start + column)
                of_gain = given * (load(rows, start + column) - mean) * inverse
                total = total + given * load(gain, column)
                projection = projection + of_gain * load(gain, column)
                if len(block_sums):
                    at = 2 * block * width + column
                    store(block_sums, at, load(block_sums, at) + of_gain)
                    store(block_sums, at + width, load(block_sums, at + width) + given)
            shift = broadcast(lane_sum(total) * centers / width)
            slope = broadcast(lane_sum(projection) / width) * inverse
            for column in range(0, width, LANES):
                at = start + column
                values = load(gradient, at) * load(gain, column) - (load(rows, at) - mean) * slope
                values = (values - shift) * inverse
                if len(residual_gradient):
                    values = values + load(residual_gradient, at)
                store(result, at, values)
