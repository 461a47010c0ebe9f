"""Attention on a CPU without padding: torch's side of kernels/packed_attention.py."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from onmt_modular.nn.dropout import mask_slices
from onmt_modular.nn.kernels import packed_attention
from onmt_modular.nn.kernels.packed_attention import Dropout, Sentences
from onmt_modular.nn.kernels.simd import LANES, as_array
from onmt_modular.nn.kernels.threads import run_on_threads
from onmt_modular.nn.layout import Layout
from onmt_modular.weights.architecture import Architecture

# (query positions, key positions) -> [1, heads or 1, queries, keys], added to the scores
PositionBias = Callable[[range, range], Tensor]

_NO_DROPOUT = Dropout(np.empty(0, np.float32), np.empty((0, 0), np.int64))


def can_attend_unpadded(architecture: Architecture, layout: Layout) -> bool:
    return layout.device.type == "cpu" and architecture.head_width % LANES == 0


class UnpaddedAttention:
    """Attention from the sentences of one layout to those of another, or of the same."""

    def __init__(
        self,
        architecture: Architecture,
        queries: Layout,
        keys: Layout,
        position_bias: PositionBias | None = None,
    ) -> None:
        """`position_bias` must depend on nothing but the distance from a key to its query."""
        distances = keys.longest + queries.longest + LANES
        bias = torch.zeros(architecture.heads, distances)
        if position_bias is not None:
            bias += position_bias(range(distances), range(keys.longest, keys.longest + 1))[
                0, ..., 0
            ]
        self.sentences = Sentences(
            queries.starts,
            keys.starts,
            keys.longest,
            bias.numpy(),
            bool(bias[0, keys.longest - 1].isneginf()),
            float(architecture.attention_scale),
        )
        self.inner = architecture.heads * architecture.head_width
        self.queries, self.keys = queries, keys

    def __call__(self, queries: Tensor, memory: Tensor | None, rate: float) -> Tensor:
        """`memory` holds the keys and values, or is None if these follow in `queries`."""
        dropout = _NO_DROPOUT
        if rate:
            shape = (self.keys.rows, len(self.sentences.bias))
            mask, starts = mask_slices(shape, self.queries.longest + LANES, rate)
            dropout = Dropout(mask.numpy(), starts.numpy())
        result: Tensor = _Attend.apply(queries, memory, self, dropout)
        return result

    def run(self, kernel: Callable[..., None], dropout: Dropout, *tensors: Tensor) -> None:
        # Neighbouring heads lie together in memory, so a thread takes as many as it can.
        splits = min(torch.get_num_threads(), len(self.sentences.bias))
        items = len(self.queries.lengths) * splits
        run_on_threads(kernel, items, splits, self.sentences, dropout, *map(as_array, tensors))


class _Attend(torch.autograd.Function):
    @staticmethod
    def forward(
        context: Any,
        queries: Tensor,
        memory: Tensor | None,
        attention: UnpaddedAttention,
        dropout: Dropout,
    ) -> Tensor:
        context.attention, context.dropout = attention, dropout
        context.save_for_backward(queries, memory)
        mixed = attention.queries.new_rows(attention.inner, queries.dtype)
        memory = queries if memory is None else memory
        attention.run(packed_attention.forward, dropout, queries, memory, mixed)
        return mixed

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        attention, (queries, memory) = context.attention, context.saved_tensors
        of_queries = attention.queries.new_rows(queries.shape[1], queries.dtype)
        of_memory = None
        tensors = (queries, queries, gradients[0], of_queries, of_queries)
        if memory is not None:
            of_memory = attention.keys.new_rows(memory.shape[1], memory.dtype)
            tensors = (queries, memory, gradients[0], of_queries, of_memory)
        attention.run(packed_attention.backward, context.dropout, *tensors)
        return of_queries, of_memory, None, None
