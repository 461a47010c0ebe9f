"""Products with a sparse matrix in CSR form: `starts` of its rows, `columns` and `values`.

Dense matrices are float32 or bfloat16, and their widths are multiples of LANES. Results are
float32. An item is a block of the sparse matrix's rows.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.nn.kernels.lanes import lowest_bit, positive_lanes
from onmt_modular.nn.kernels.simd import LANES, broadcast, kernel, lane_sum, load, store
from onmt_modular.nn.kernels.threads import Team, rows_of_block, shared_items

Floats = NDArray[np.float32]
Dense = NDArray[Any]
Starts = NDArray[np.int64]
Columns = NDArray[np.int32]

_BITS_PER_WORD = 64
_TOGETHER = 4  # dense rows that are read at once, which hides the wait for each


@kernel
def find_positive(
    team: Team, dense: Dense, counts: Starts, columns: Columns, values: Dense
) -> None:
    """Count each row's positive entries, and list those of a block from its first entry's place."""
    width = dense.shape[1]
    for block in shared_items(team):
        rows = rows_of_block(block, len(dense))
        to = np.uintp(rows.start * width)
        for row in rows:
            before = to
            for first in range(0, width, _BITS_PER_WORD):
                word = np.uint64(0)
                for lane in range(0, _BITS_PER_WORD, LANES):
                    if first + lane < width:
                        word |= positive_lanes(
                            load(dense, row * width + first + lane)
                        ) << np.uint64(lane)
                while word:
                    column = np.uintp(first + lowest_bit(word))
                    columns[to], values[to] = column, dense[row, column]
                    word &= word - np.uint64(1)
                    to += np.uintp(1)
            counts[row] = to - before


@kernel
def join_blocks(team: Team, starts: Starts, width: int, listed: Dense, joined: Dense) -> None:
    """Close the gaps between the lists of `find_positive`."""
    for block in shared_items(team):
        rows = rows_of_block(block, len(starts) - 1)
        first, to = np.uintp(rows.start * width), np.uintp(starts[rows.start])
        for index in range(np.uintp(starts[rows.stop] - starts[rows.start])):
            joined[to + index] = listed[first + index]


@kernel
def multiply(
    team: Team, starts: Starts, columns: Columns, values: Floats, dense: Dense, result: Floats
) -> None:
    """Write sparse @ dense."""
    width = dense.shape[1]
    for block in shared_items(team):
        for row in rows_of_block(block, len(result)):
            to, last = row * width, starts[row + 1] - 1
            for at in range(to, to + width, LANES):
                store(result, at, broadcast(0))
            for entry in range(starts[row], last + 1, _TOGETHER):
                # Beyond the row's end, its last entry is repeated with a factor of zero.
                b, c, d = min(entry + 1, last), min(entry + 2, last), min(entry + 3, last)
                from_a, by_a = columns[entry] * width, broadcast(values[entry])
                from_b, by_b = columns[b] * width, broadcast(values[b] * (b > entry))
                from_c, by_c = columns[c] * width, broadcast(values[c] * (c > b))
                from_d, by_d = columns[d] * width, broadcast(values[d] * (d > c))
                for at in range(0, width, LANES):
                    total = load(result, to + at) + load(dense, from_a + at) * by_a
                    total = total + load(dense, from_b + at) * by_b
                    total = total + load(dense, from_c + at) * by_c
                    store(result, to + at, total + load(dense, from_d + at) * by_d)


@kernel
def sample(
    team: Team, starts: Starts, columns: Columns, left: Floats, right: Dense, values: Floats
) -> None:
    """Write the entries of left @ right.T that the sparse matrix has."""
    width = left.shape[1]
    for block in shared_items(team):
        for row in rows_of_block(block, len(left)):
            last = starts[row + 1] - 1
            for entry in range(starts[row], last + 1, _TOGETHER):
                b, c, d = min(entry + 1, last), min(entry + 2, last), min(entry + 3, last)
                from_a, from_b = columns[entry] * width, columns[b] * width
                from_c, from_d = columns[c] * width, columns[d] * width
                sum_a = sum_b = sum_c = sum_d = broadcast(0)
                for at in range(0, width, LANES):
                    own = load(left, row * width + at)
                    sum_a = sum_a + own * load(right, from_a + at)
                    sum_b = sum_b + own * load(right, from_b + at)
                    sum_c = sum_c + own * load(right, from_c + at)
                    sum_d = sum_d + own * load(right, from_d + at)
                values[entry], values[b] = lane_sum(sum_a), lane_sum(sum_b)
                values[c], values[d] = lane_sum(sum_c), lane_sum(sum_d)


@kernel
def transpose(starts: Starts, columns: Columns, free: Starts, rows: Columns, order: Starts) -> None:
    """Write the transpose's columns, and the order in which it takes the values.

    `free` holds the starts of the transpose's rows, and is used up.
    """
    for row in range(len(starts) - 1):
        for entry in range(starts[row], starts[row + 1]):
            at = free[columns[entry]]
            rows[at], order[at] = row, entry
            free[columns[entry]] = at + 1
