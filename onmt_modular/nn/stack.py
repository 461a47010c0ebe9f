"""An encoder or a decoder: embeddings, positions, layers and the final norm."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from onmt_modular.nn.attention import PackedContext
from onmt_modular.nn.dropout import dropout_mask
from onmt_modular.nn.kv_cache import KVCache
from onmt_modular.nn.layers import Layers, PredictionHead
from onmt_modular.nn.layout import Layout
from onmt_modular.nn.parts import Norm, Parts


class Stack(nn.Module):
    """Embeddings and layers. The encoder is one; a `causal` one masks later positions."""

    def __init__(self, parts: Parts, depth: int, causal: bool) -> None:
        super().__init__()
        self._architecture = parts.architecture
        self._causal = causal
        self._dropout = parts.dropout
        self.embedding = parts.tensor("embedding")
        norm = parts["embedding_norm"]
        # The families with this norm have learnt positions. The others' sinusoids do not train.
        trains_positions = parts.trained and bool(norm.arrays)
        self.positions = replace(parts, trained=trains_positions).optional("positions")
        # A bias that trained would take attention off its fused kernel.
        self.relative_bias = replace(parts, trained=False).optional("relative_bias")
        self.embedding_norm = Norm(norm) if norm.arrays else nn.Identity()
        self.layers = Layers(parts["layers"], range(depth))
        pre_norm = parts.architecture.pre_norm
        self.final_norm = Norm(parts["final_norm"]) if pre_norm else nn.Identity()

    def embed(self, ids: Tensor, positions: Tensor) -> Tensor:
        """Embed tokens at their positions: [rows] -> [rows, width]."""
        states = self.embedding.index_select(0, ids).float() * self._architecture.embedding_scale
        if self.positions is not None:
            states = states + self.positions[positions]
        states = self.embedding_norm(states)
        if self.training and self._dropout.hidden:
            return states * dropout_mask(states, self._dropout.hidden)
        return states

    def position_bias(self, queries: range, keys: range) -> Tensor:
        """Return T5's relative bias plus the causal mask: [1, heads or 1, queries, keys]."""
        device = self.embedding.device
        query_positions = torch.arange(queries.start, queries.stop, device=device)
        distances = torch.arange(keys.start, keys.stop, device=device) - query_positions[:, None]
        if self.relative_bias is None:
            bias = torch.zeros(1, *distances.shape, device=device)
        else:
            bias = self.relative_bias.T[:, self._bucket(distances, len(self.relative_bias))]
        if self._causal:
            bias = bias.masked_fill(distances > 0, -math.inf)
        return bias[None]

    def _bucket(self, distances: Tensor, buckets: int) -> Tensor:
        """Return T5's bucket of each distance: one each if near, on a logarithmic scale if far."""
        if self._causal:
            first = torch.zeros_like(distances)
            size = (-distances).clamp_min(0)
        else:
            buckets //= 2  # one half for the keys before the query, and one for those after it
            first = torch.where(distances > 0, buckets, 0)
            size = distances.abs()
        near = buckets // 2
        assert self._architecture.relative_max_distance is not None
        log_range = math.log(self._architecture.relative_max_distance / near)
        far = near + ((size.clamp_min(near) / near).log() / log_range * (buckets - near)).long()
        return first + torch.where(size < near, size, far.clamp_max(buckets - 1))


class DecoderStack(Stack):
    """The decoder. Its results are ready for the output layer."""

    def __init__(self, parts: Parts, depth: int) -> None:
        super().__init__(parts, depth, causal=True)
        self.head = PredictionHead(parts["head"]) if parts["head"].arrays else nn.Identity()

    def forward(self, ids: Tensor, layout: Layout, context: PackedContext) -> Tensor:
        """Decode whole targets: [target rows] -> [target tokens, width]."""
        states = self.layers(self.embed(ids, layout.positions()), context)
        return self._finish(states)[: layout.tokens]

    def step(self, ids: Tensor, cache: KVCache) -> Tensor:
        """Decode one more position: [hypotheses] -> [hypotheses, width]."""
        # On a GPU, a sentence may run on for a few steps after it has reached the last position.
        positions = cache.advance().clamp_max(self._architecture.max_positions - 1)
        return self._finish(self.layers(self.embed(ids, positions), cache))

    def _finish(self, states: Tensor) -> Tensor:
        result: Tensor = self.head(self.final_norm(states))
        return result * self._architecture.output_scale
