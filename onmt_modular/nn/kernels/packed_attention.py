"""Attention over sentences that are packed as rows, with no padding, and its gradient.

An item is one of so many `splits` of a sentence's heads. A head takes 16 queries at a time. Their
scores are kept as [keys, 16], so that each lane of a vector is one query and the softmax never
crosses lanes. The backward pass computes the weights again. All sums are in float32.

`memory` ends in the columns of the keys and then of the values. For self-attention it is the same
array as `queries`, which come first.

`Sentences` is unpacked before the loops. Inside them numba would count references to its arrays,
with one counter for all threads.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from onmt_modular.nn.kernels import simd
from onmt_modular.nn.kernels.lanes import reciprocal
from onmt_modular.nn.kernels.simd import LANES, broadcast, inlined, kernel, load, store
from onmt_modular.nn.kernels.threads import Team, shared_items
from onmt_modular.nn.kernels.tiles import (
    Floats,
    aligned_zeros,
    multiply,
    multiply_transposed,
    transpose,
)

Rows = NDArray[Any]  # float32 or bfloat16
Indices = NDArray[np.int64]


class Sentences(NamedTuple):
    """Which keys each query attends to, and how."""

    query_starts: Indices  # [sentences + 1]
    key_starts: Indices
    longest: int  # the most keys in a sentence
    # [heads, distances], at the query's position minus the key's, plus `longest`. It goes on for
    # LANES positions after the last query.
    bias: Floats
    causal: bool  # the bias hides later keys, so most of them can be skipped
    scale: float


class Dropout(NamedTuple):
    """A key's weights are multiplied by `mask[starts[key's row, head] + query's position]`."""

    mask: Floats  # empty if there is no dropout
    starts: Indices


@kernel
def forward(
    team: Team,
    splits: int,
    sentences: Sentences,
    dropout: Dropout,
    queries: Rows,
    memory: Rows,
    mixed: Rows,
) -> None:
    """Write the attention's result into `mixed`."""
    query_starts, key_starts, longest, bias, causal, scale = sentences
    heads, inner = len(bias), mixed.shape[1]
    width, most, lanes = inner // heads, longest + LANES, np.intp(LANES)
    keys, values = aligned_zeros(most, width), aligned_zeros(most, width)
    tile, turned = aligned_zeros(lanes, width), aligned_zeros(width, lanes)
    weights = aligned_zeros(most, lanes)
    for item in shared_items(team):
        sentence, split = item // splits, item % splits
        first_key, key_count = _span(key_starts, sentence)
        first_query, query_count = _span(query_starts, sentence)
        for head in range(heads * split // splits, heads * (split + 1) // splits):
            column, value_column = head * width, memory.shape[1] - inner + head * width
            _read(memory, first_key, key_count, value_column - inner, keys)
            _read(memory, first_key, key_count, value_column, values)
            for position in range(0, query_count, LANES):
                row, count = first_query + position, min(LANES, query_count - position)
                seen = min(key_count, position + LANES) if causal else key_count
                _read(queries, row, count, column, tile)
                transpose(tile, turned)
                multiply(keys, turned, weights, seen, np.bool_(False))
                _add_bias(weights, seen, scale, bias, head * bias.shape[1] + longest + position)
                _softmax(weights, seen)
                _drop(weights, seen, dropout, first_key, head, position)
                multiply_transposed(weights, values, tile, seen)
                _write(tile, mixed, row, count, column)


@kernel
def backward(
    team: Team,
    splits: int,
    sentences: Sentences,
    dropout: Dropout,
    queries: Rows,
    memory: Rows,
    mixed_gradient: Rows,
    query_gradient: Rows,
    memory_gradient: Rows,
) -> None:
    """Write the gradients of the queries and of the memory, given that of the result."""
    query_starts, key_starts, longest, bias, causal, scale = sentences
    heads, inner = len(bias), mixed_gradient.shape[1]
    width, most, lanes = inner // heads, longest + LANES, np.intp(LANES)
    keys, values = aligned_zeros(most, width), aligned_zeros(most, width)
    key_sums, value_sums = aligned_zeros(most, width), aligned_zeros(most, width)
    tile, gradient_tile = aligned_zeros(lanes, width), aligned_zeros(lanes, width)
    turned = aligned_zeros(width, lanes)
    weights, gradients = aligned_zeros(most, lanes), aligned_zeros(most, lanes)
    for item in shared_items(team):
        sentence, split = item // splits, item % splits
        first_key, key_count = _span(key_starts, sentence)
        first_query, query_count = _span(query_starts, sentence)
        for head in range(heads * split // splits, heads * (split + 1) // splits):
            column, value_column = head * width, memory.shape[1] - inner + head * width
            _read(memory, first_key, key_count, value_column - inner, keys)
            _read(memory, first_key, key_count, value_column, values)
            for at in range(0, key_count * width, LANES):
                store(key_sums, at, broadcast(0))
                store(value_sums, at, broadcast(0))
            for position in range(0, query_count, LANES):
                row, count = first_query + position, min(LANES, query_count - position)
                seen = min(key_count, position + LANES) if causal else key_count
                _read(queries, row, count, column, tile)
                transpose(tile, turned)
                multiply(keys, turned, weights, seen, np.bool_(False))
                _add_bias(weights, seen, scale, bias, head * bias.shape[1] + longest + position)
                _softmax(weights, seen)

                _read(mixed_gradient, row, count, column, gradient_tile)
                transpose(gradient_tile, turned)
                multiply(values, turned, gradients, seen, np.bool_(False))
                _drop(gradients, seen, dropout, first_key, head, position)
                _softmax_backward(weights, gradients, seen, scale)
                _drop(weights, seen, dropout, first_key, head, position)

                multiply(weights, gradient_tile, value_sums, seen, np.bool_(True))
                multiply(gradients, tile, key_sums, seen, np.bool_(True))
                multiply_transposed(gradients, keys, tile, seen)
                _write(tile, query_gradient, row, count, column)
            _write(key_sums, memory_gradient, first_key, key_count, value_column - inner)
            _write(value_sums, memory_gradient, first_key, key_count, value_column)


@inlined
def _span(starts: Indices, sentence: int) -> tuple[int, int]:
    return starts[sentence], starts[sentence + 1] - starts[sentence]


@kernel
def _read(rows: Rows, first: int, count: int, column: int, head: Floats) -> None:
    """Copy one head of some rows. Zeros follow, so that spare queries add nothing to any sum."""
    width = head.shape[1]
    for row in range(count):
        start = (first + row) * rows.shape[1] + column
        for at in range(0, width, LANES):
            store(head, row * width + at, load(rows, start + at))
            simd.prefetch(rows, start + width + at)  # the next head
    for at in range(count * width, LANES * width, LANES):
        store(head, at, broadcast(0))


@kernel
def _write(head: Floats, rows: Rows, first: int, count: int, column: int) -> None:
    width = head.shape[1]
    for row in range(count):
        start = (first + row) * rows.shape[1] + column
        for at in range(0, width, LANES):
            store(rows, start + at, load(head, row * width + at))
            simd.prefetch(rows, start + width + at)


@kernel
def _add_bias(scores: Floats, keys: int, scale: float, bias: Floats, of_first_key: int) -> None:
    """Scale a tile's scores and add their biases. The first key's start at `of_first_key`."""
    for key in range(keys):
        scaled = load(scores, key * LANES) * broadcast(scale)
        store(scores, key * LANES, scaled + load(bias, of_first_key - key))


@kernel
def _softmax(scores: Floats, keys: int) -> None:
    highest = broadcast(-np.inf)
    for key in range(keys):
        highest = simd.maximum(load(scores, key * LANES), highest)
    total = broadcast(0)
    for key in range(keys):
        exponentials = simd.exp(load(scores, key * LANES) - highest)
        store(scores, key * LANES, exponentials)
        total = total + exponentials
    inverse = reciprocal(total)
    for key in range(keys):
        store(scores, key * LANES, load(scores, key * LANES) * inverse)


@kernel
def _softmax_backward(weights: Floats, gradients: Floats, keys: int, scale: float) -> None:
    """Turn the gradients of the weights into those of the scores."""
    mean = broadcast(0)
    for at in range(0, keys * LANES, LANES):
        mean = mean + load(weights, at) * load(gradients, at)
    for at in range(0, keys * LANES, LANES):
        store(gradients, at, (load(gradients, at) - mean) * load(weights, at) * broadcast(scale))


@kernel
def _drop(
    weights: Floats, keys: int, dropout: Dropout, first_key: int, head: int, position: int
) -> None:
    mask, starts = dropout
    for key in range(keys if len(mask) else 0):
        factors = load(mask, starts[first_key + key, head] + position)
        store(weights, key * LANES, load(weights, key * LANES) * factors)
