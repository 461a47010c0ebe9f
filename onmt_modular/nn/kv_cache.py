"""The KV cache, through which each hypothesis of a search attends from its one new position.

Keys and values are written once, each position's to a free slot, and each hypothesis has a table
of its slots. So hypotheses share their common past and their source, nothing is padded, and
reordering a beam moves only tables. Sentences can join at any step.
"""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.attention import (
    attend,
    mean_attention,
    padding_bias,
    relative_position_vectors,
)
from onmt_modular.nn.kernels import cached_attention
from onmt_modular.nn.kernels.simd import as_array
from onmt_modular.nn.kernels.threads import run_on_threads
from onmt_modular.nn.slots import SlotTable
from onmt_modular.nn.unpadded import PositionBias
from onmt_modular.weights.architecture import Architecture

_NO_BIAS = np.empty((0, 0), np.float32)


class KVCache:
    """The attention context of incremental decoding."""

    def __init__(
        self,
        architecture: Architecture,
        position_bias: PositionBias,
        source_projections: Sequence[nn.Module],
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        """`source_projections` are the `key_value` layers of the decoder's cross-attentions."""
        self._architecture = architecture
        self._position_bias = position_bias
        self._source_projections = source_projections
        width = 2 * architecture.heads * architecture.head_width
        self._source = SlotTable(width, dtype, device)
        self._target = SlotTable(width, dtype, device)
        self._bias = torch.empty(1, 0, device=device)  # from the last position to each one
        self.is_fused = device.type == "cpu"
        # The source projections of the layers whose cross-attention is kept, and their attention
        # at the last step: [hypotheses, source positions].
        self.recorded: Collection[nn.Module] = ()
        self.attention: dict[nn.Module, Tensor] = {}

    def __len__(self) -> int:
        return len(self._target.lengths)

    def add(self, transferred: Tensor, lengths: Sequence[int]) -> None:
        """Start one more hypothesis for each sentence of H', which is packed as rows."""
        slots = self._source.add_rows(lengths)
        self._target.add_rows([0] * len(lengths))
        for key_value in self._source_projections:
            cache = self._source.cache(key_value)
            cache[slots] = key_value(transferred)[: len(slots)].to(cache.dtype)

    def select(self, hypotheses: Tensor) -> None:
        """Keep the hypotheses with these indices, which may repeat."""
        self._source.select(hypotheses)
        self._target.select(hypotheses)

    def advance(self) -> Tensor:
        """Give each hypothesis a slot for its next position, and return those positions."""
        positions = self._target.extend_rows()
        longest = self._target.slots.shape[1]
        if self._architecture.relative_max_distance and self._bias.shape[1] != longest:
            self._bias = self._position_bias(range(longest - 1, longest), range(longest))[0, :, 0]
        return positions

    def attend_self(
        self, layer: nn.Module, qkv: Tensor, dropout: float, offsets: Tensor | None
    ) -> Tensor:
        table = self._target
        cache = table.cache(layer)
        bias = self._bias if self._architecture.relative_max_distance else None
        if self._takes_kernel(qkv, dropout):
            return self._attend_fused(qkv, cache, table, bias, offsets)
        inner = qkv.shape[1] // 3
        last = table.lengths[:, None].long() - 1
        cache[table.slots.gather(1, last)[:, 0]] = qkv[:, inner:].to(cache.dtype)
        keys, values = table.padded(cache).chunk(2, dim=2)
        is_real = table.is_real()
        mask = is_real[:, None, None]
        distances = (torch.arange(keys.shape[1], device=qkv.device) - last).clamp_max(0)
        if bias is not None or offsets is not None:
            mask = padding_bias(is_real)
        if bias is not None:
            mask = mask + bias[:, distances - 1].transpose(0, 1)[:, :, None]
        relative = relative_position_vectors(offsets, distances[:, None])
        queries = qkv[:, None, :inner]
        return attend(self._architecture, queries, keys, values, mask, dropout, relative)[:, 0]

    def attend_source(self, key_value: nn.Module, queries: Tensor, dropout: float) -> Tensor:
        table = self._source
        cache = table.cache(key_value)
        if self._takes_kernel(queries, dropout) and key_value not in self.recorded:
            return self._attend_fused(queries, cache, table)
        keys, values = table.padded(cache).chunk(2, dim=2)
        queries, is_real = queries[:, None], table.is_real()
        if key_value in self.recorded:
            weights = mean_attention(self._architecture, queries, keys, padding_bias(is_real))
            self.attention[key_value] = weights[:, 0]
        mask = is_real[:, None, None]
        return attend(self._architecture, queries, keys, values, mask, dropout)[:, 0]

    def _takes_kernel(self, queries: Tensor, dropout: float) -> bool:
        return self.is_fused and not dropout and not queries.requires_grad

    def _attend_fused(
        self,
        queries: Tensor,
        cache: Tensor,
        table: SlotTable,
        bias: Tensor | None = None,
        offsets: Tensor | None = None,
    ) -> Tensor:
        stored, rows = as_array(cache), len(queries)
        vectors = stored[:0]
        if offsets is not None:
            spacious = functional.pad(offsets.detach(), (0, 0, 0, cached_attention.SPARE_ROWS))
            vectors = as_array(spacious.to(cache.dtype))
        result = torch.empty(rows, cache.shape[1] // 2)
        run_on_threads(
            cached_attention.attend,
            -(-rows // cached_attention.BLOCK_ROWS),
            as_array(queries.float()),
            stored,
            table.slots.numpy(),
            table.lengths.numpy(),
            self._architecture.heads,
            self._architecture.attention_scale,
            _NO_BIAS if bias is None else as_array(bias),
            vectors,
            result.numpy(),
        )
        return result
