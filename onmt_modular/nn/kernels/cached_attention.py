"""Attention from one new position to keys and values that lie anywhere in a cache.

A row of the cache holds one position's keys and then its values. Vectors are read whole, also
where a head ends inside one. So each array needs a spare row, and all its numbers must be finite.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.nn.kernels import simd
from onmt_modular.nn.kernels.simd import LANES, broadcast, inlined, kernel, load, load_first, store
from onmt_modular.nn.kernels.threads import Team, shared_items

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]

BLOCK_ROWS = 8  # neighbouring hypotheses share most of their keys, so one thread takes several
_AT_ONCE = 4  # positions, which share each load of a query or of a sum


@kernel
def attend(
    team: Team,
    queries: Floats,
    cache: NDArray[Any],
    slots: Indices,
    lengths: Indices,
    heads: int,
    scale: float,
    bias: Floats,
    offsets: NDArray[Any],
    result: Floats,
) -> None:
    """Write softmax(query keys' * scale + bias) values for each row.

    queries  [rows, inner], or [rows, 3 * inner] with a key and a value to store in the last slot
    slots    [rows, longest], of which each row has its length
    bias     [heads or 0, longest], whose last column is for a row's last slot
    offsets  [distances + 1 or 0, head width], Shaw's position vectors
    """
    inner = result.shape[1]
    head_width, longest = inner // heads, slots.shape[1]
    query = simd.aligned_matrix(heads, -(-head_width // LANES) * LANES, np.float32)
    mixed = simd.aligned_matrix(heads, query.shape[1], np.float32)
    scores = simd.aligned_matrix(heads, -(-longest // LANES) * LANES, np.float32)
    distances = np.empty(longest, np.int32)
    inverse_sums = np.empty(heads, np.float32)
    for block in shared_items(team):
        for row in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(result))):
            length, own = lengths[row], slots[row]
            if queries.shape[1] > inner:
                _copy(queries, (3 * row + 1) * inner, cache, own[length - 1] * 2 * inner, 2 * inner)
            for head in range(heads):
                for at in range(0, head_width, LANES):
                    start = row * queries.shape[1] + head * head_width + at
                    values = load_first(queries, start, head_width - at, 0) * broadcast(scale)
                    store(query, head * query.shape[1] + at, values)
                    store(mixed, head * query.shape[1] + at, broadcast(0))
                for at in range(0, length, LANES):
                    start, count = (head + 1) * longest - length + at, length - at
                    values = load_first(bias, start, count if len(bias) else 0, 0)
                    store(scores, head * scores.shape[1] + at, values)
            add_scores(query, cache, own, length, head_width, scores)
            if len(offsets):
                farthest = len(offsets) // 2 - 1
                for position in range(length):
                    distances[position] = max(position - length + 1 + farthest, 0)
                add_scores(query, offsets, distances, length, 0, scores)
            for head in range(heads):
                inverse_sums[head] = 1 / _exponentiate(scores, head * scores.shape[1], length)
            _add_values(scores, cache, inner, own, length, head_width, mixed)
            if len(offsets):
                _add_values(scores, offsets, 0, distances, length, 0, mixed)
            for head in range(heads):
                for at in range(0, head_width, LANES):
                    values = load(mixed, head * mixed.shape[1] + at) * broadcast(inverse_sums[head])
                    start = row * inner + head * head_width + at
                    simd.store_first(result, start, head_width - at, values)


@kernel
def add_scores(
    query: Floats, keys: NDArray[Any], rows: Indices, count: int, head_stride: int, scores: Floats
) -> None:
    """Add to scores[head, i] the product of query[head] with that head's part of keys[rows[i]]."""
    heads, width = query.shape
    for first in range(0, count, _AT_ONCE):
        a, b, c, d = _starts(keys, rows, first, count)
        next_a, next_b, next_c, next_d = _starts(keys, rows, first + _AT_ONCE, count)
        for head in range(heads):
            sum_a = sum_b = sum_c = sum_d = broadcast(0)
            for lane in range(0, width, LANES):
                part, at = load(query, head * width + lane), head * head_stride + lane
                sum_a += part * load(keys, a + at)
                sum_b += part * load(keys, b + at)
                sum_c += part * load(keys, c + at)
                sum_d += part * load(keys, d + at)
                simd.prefetch(keys, next_a + at)
                simd.prefetch(keys, next_b + at)
                simd.prefetch(keys, next_c + at)
                simd.prefetch(keys, next_d + at)
            simd.add_lane_sums(scores, head * scores.shape[1] + first, (sum_a, sum_b, sum_c, sum_d))


@kernel
def _add_values(
    weights: Floats,
    values: NDArray[Any],
    column: int,
    rows: Indices,
    count: int,
    head_stride: int,
    mixed: Floats,
) -> None:
    """Add to mixed[head] the sum of weights[head, i] times its part of values[rows[i], column:]."""
    heads, width = mixed.shape
    for first in range(0, count, _AT_ONCE):
        a, b, c, d = _starts(values, rows, first, count)
        next_a, next_b, next_c, next_d = _starts(values, rows, first + _AT_ONCE, count)
        for head in range(heads):
            of_a, of_b = broadcast(weights[head, first]), broadcast(weights[head, first + 1])
            of_c, of_d = broadcast(weights[head, first + 2]), broadcast(weights[head, first + 3])
            for lane in range(0, width, LANES):
                at = column + head * head_stride + lane
                total = load(mixed, head * width + lane) + of_a * load(values, a + at)
                total = total + of_b * load(values, b + at) + of_c * load(values, c + at)
                store(mixed, head * width + lane, total + of_d * load(values, d + at))
                simd.prefetch(values, next_a + at)
                simd.prefetch(values, next_b + at)
                simd.prefetch(values, next_c + at)
                simd.prefetch(values, next_d + at)


@inlined
def _starts(matrix: NDArray[Any], rows: Indices, first: int, count: int) -> tuple[int, ...]:
    """Return the offsets of four rows. Past the end, the last row repeats."""
    stride, last = matrix.shape[1], count - 1
    return (
        rows[min(first, last)] * stride,
        rows[min(first + 1, last)] * stride,
        rows[min(first + 2, last)] * stride,
        rows[min(first + 3, last)] * stride,
    )


@inlined
def _exponentiate(scores: Floats, start: int, count: int) -> float:
    """Turn scores into e^(score - maximum), with zeros up to a whole vector. Return their sum."""
    highest, total = broadcast(-np.inf), broadcast(0)
    for at in range(0, count, LANES):
        highest = simd.maximum(load_first(scores, start + at, count - at, -np.inf), highest)
    highest = broadcast(simd.lane_maximum(highest))
    for at in range(0, count, LANES):
        powers = simd.exp(load_first(scores, start + at, count - at, -np.inf) - highest)
        store(scores, start + at, powers)
        total += powers
    result: float = simd.lane_sum(total)
    return result


@inlined
def _copy(source: Floats, start: int, target: NDArray[Any], to: int, count: int) -> None:
    """Copy numbers as the target's type. It touches no others, since threads write side by side."""
    for at in range(0, count - LANES + 1, LANES):
        store(target, to + at, load(source, start + at))
    rest = count % LANES
    if rest:
        last = np.empty(LANES, target.dtype)
        store(last, 0, load_first(source, start + count - rest, rest, 0))
        for index in range(rest):
            target.flat[to + count - rest + index] = last[index]
