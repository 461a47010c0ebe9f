"""Attention from one new position to keys and values that lie anywhere in a cache.

A row of the cache holds one position's keys and then its values. Vectors are read whole, also
where a head ends inside one. So each array needs spare rows, and all its numbers must be finite.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.nn.kernels import simd
from onmt_modular.nn.kernels.simd import (
    LANES,
    broadcast,
    inlined,
    kernel,
    load,
    load_first,
    load_pair,
    store,
)
from onmt_modular.nn.kernels.threads import Team, shared_items

Floats = NDArray[np.float32]
Indices = NDArray[np.int32]

BLOCK_ROWS = 8  # neighbouring hypotheses share most of their keys, so one thread takes several
PAIR = 2 * LANES
SPARE_ROWS = PAIR  # enough even where a row has one number
_FETCHED_AHEAD = 8  # positions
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
    offsets  [distances + SPARE_ROWS or 0, head width], Shaw's position vectors
    """
    inner = result.shape[1]
    head_width, longest = inner // heads, slots.shape[1]
    query = simd.aligned_matrix(heads, -(-head_width // PAIR) * PAIR, np.float32)
    mixed = simd.aligned_matrix(heads, query.shape[1], np.float32)
    scores = simd.aligned_matrix(heads, -(-longest // LANES) * LANES, np.float32)
    distances = np.empty(longest, np.int32)
    inverse_sums = np.empty(heads, np.float32)
    for block in shared_items(team):
        for row in range(block * BLOCK_ROWS, min((block + 1) * BLOCK_ROWS, len(result))):
            length, own = lengths[row], slots[row]
            if queries.shape[1] > inner:
                _copy(queries, (3 * row + 1) * inner, cache, own[length - 1] * 2 * inner, 2 * inner)
            prepare_query(queries, row, head_width, scale, query)
            for head in range(heads):
                for at in range(0, length, LANES):
                    start, count = (head + 1) * longest - length + at, length - at
                    values = load_first(bias, start, count if len(bias) else 0, 0)
                    store(scores, head * scores.shape[1] + at, values)
            add_scores(query, cache, own, length, head_width, scores)
            if len(offsets):
                farthest = (len(offsets) - SPARE_ROWS) // 2
                for position in range(length):
                    distances[position] = max(position - length + 1 + farthest, 0)
                add_scores(query, offsets, distances, length, 0, scores)
            for head in range(heads):
                inverse_sums[head] = 1 / _exponentiate(scores, head * scores.shape[1], length)
            for at in range(0, mixed.size, LANES):
                store(mixed, at, broadcast(0))
            _add_values(scores, cache, inner, own, length, head_width, mixed)
            if len(offsets):
                _add_values(scores, offsets, 0, distances, length, 0, mixed)
            for head in range(heads):
                factor = broadcast(inverse_sums[head])
                for at in range(0, head_width, PAIR):
                    start, to = head * mixed.shape[1] + at, row * inner + head * head_width + at
                    low, high = simd.interleave(load(mixed, start), load(mixed, start + LANES))
                    simd.store_first(result, to, head_width - at, low * factor)
                    simd.store_first(result, to + LANES, head_width - at - LANES, high * factor)


@inlined
def prepare_query(queries: Floats, row: int, head_width: int, scale: float, query: Floats) -> None:
    """Copy a row into [heads, whole pairs of vectors], in the order in which `load_pair` reads."""
    for head in range(len(query)):
        for at in range(0, head_width, PAIR):
            start, to = row * queries.shape[1] + head * head_width + at, head * query.shape[1] + at
            low = load_first(queries, start, head_width - at, 0)
            high = load_first(queries, start + LANES, head_width - at - LANES, 0)
            even, odd = simd.deinterleave(low, high)
            store(query, to, even * broadcast(scale))
            store(query, to + LANES, odd * broadcast(scale))


@kernel
def add_scores(
    query: Floats, keys: NDArray[Any], rows: Indices, count: int, head_stride: int, scores: Floats
) -> None:
    """Add to scores[head, i] the product of query[head] with that head's part of keys[rows[i]]."""
    heads, width = query.shape
    for first in range(0, count, _AT_ONCE):
        a, b, c, d = _starts(keys, rows, first, count)
        ahead = _starts(keys, rows, first + _FETCHED_AHEAD, count)
        for head in range(heads):
            sum_a = sum_b = sum_c = sum_d = broadcast(0)
            for lane in range(0, width, PAIR):
                start, at = head * width + lane, head * head_stride + lane
                even, odd = load(query, start), load(query, start + LANES)
                sum_a = _add_products(sum_a, even, odd, load_pair(keys, a + at))
                sum_b = _add_products(sum_b, even, odd, load_pair(keys, b + at))
                sum_c = _add_products(sum_c, even, odd, load_pair(keys, c + at))
                sum_d = _add_products(sum_d, even, odd, load_pair(keys, d + at))
                _prefetch(keys, ahead, at)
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
        ahead = _starts(values, rows, first + _FETCHED_AHEAD, count)
        for head in range(heads):
            of_a, of_b = broadcast(weights[head, first]), broadcast(weights[head, first + 1])
            of_c, of_d = broadcast(weights[head, first + 2]), broadcast(weights[head, first + 3])
            for lane in range(0, width, PAIR):
                to, at = head * width + lane, column + head * head_stride + lane
                sums = load(mixed, to), load(mixed, to + LANES)
                sums = _add_multiple(sums, of_a, load_pair(values, a + at))
                sums = _add_multiple(sums, of_b, load_pair(values, b + at))
                sums = _add_multiple(sums, of_c, load_pair(values, c + at))
                sums = _add_multiple(sums, of_d, load_pair(values, d + at))
                store(mixed, to, sums[0])
                store(mixed, to + LANES, sums[1])
                _prefetch(values, ahead, at)


@inlined
def _add_products(total: Any, even: Any, odd: Any, pair: Any) -> Any:
    return total + even * pair[0] + odd * pair[1]


@inlined
def _add_multiple(sums: Any, factor: Any, pair: Any) -> Any:
    return sums[0] + factor * pair[0], sums[1] + factor * pair[1]


@inlined
def _prefetch(matrix: NDArray[Any], starts: tuple[int, ...], at: int) -> None:
    simd.prefetch(matrix, starts[0] + at)
    simd.prefetch(matrix, starts[1] + at)
    simd.prefetch(matrix, starts[2] + at)
    simd.prefetch(matrix, starts[3] + at)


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
