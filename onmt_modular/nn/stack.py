"""An encoder or a decoder: embeddings, positions, layers and the final norm."""

import math
from dataclasses import replace

import torch
from torch import Tensor, nn

from onmt_modular.nn.dropout import dropout_mask
from onmt_modular.nn.layers import Layers, PredictionHead
from onmt_modular.nn.parts import Norm, Parts


class Stack(nn.Module):
    def __init__(self, parts: Parts, depth: int, causal: bool) -> None:
        super().__init__()
        self._architecture, self._causal = parts.architecture, causal
        self.embedding = parts.tensor("embedding")
        norm, head = parts["embedding_norm"], parts["head"]
        # The families with this norm have learnt positions; the others' sinusoids stay as they are.
        self.positions = replace(parts, trained=parts.trained and bool(norm.arrays)).optional(
            "positions"
        )
        # A bias that trained would take attention off its fused kernel.
        self.relative_bias = replace(parts, trained=False).optional("relative_bias")
        self.embedding_norm = Norm(norm) if norm.arrays else nn.Identity()
        self._dropout = parts.dropout
        self.layers = Layers(parts["layers"], range(depth))
        self.final_norm = (
            Norm(parts["final_norm"]) if parts.architecture.pre_norm else nn.Identity()
        )
        self.head = PredictionHead(head) if head.arrays else nn.Identity()

    def embed(self, ids: Tensor, positions: Tensor | int) -> Tensor:
        """[rows] -> [rows, width]"""
        states = self.embedding.index_select(0, ids) * self._architecture.embedding_scale
        if self.positions is not None:
            states = states + self.positions[positions]
        states = self.embedding_norm(states)
        if self.training and self._dropout:
            return states * dropout_mask(states, self._dropout)
        return states

    def position_bias(self, queries: range, keys: range) -> Tensor:
        """[1, heads or 1, queries, keys]: T5's relative bias, and a decoder's causal mask."""
        device = self.embedding.device
        ahead = torch.tensor(keys, device=device) - torch.tensor(queries, device=device)[:, None]
        if self.relative_bias is None:
            bias = torch.zeros(1, *ahead.shape, device=device)
        else:
            bias = self.relative_bias.T[:, self._bucket(ahead, len(self.relative_bias))]
        return (bias.masked_fill(ahead > 0, -math.inf) if self._causal else bias)[None]

    def _bucket(self, ahead: Tensor, buckets: int) -> Tensor:
        """Near offsets have a bucket each; far ones share, on a logarithmic scale."""
        if self._causal:
            first, distance = torch.zeros_like(ahead), (-ahead).clamp_min(0)
        else:
            buckets //= 2
            first, distance = (ahead > 0) * buckets, ahead.abs()
        near = buckets // 2
        assert self._architecture.relative_max_distance is not None
        reach = math.log(self._architecture.relative_max_distance / near)
        far = near + ((distance.clamp_min(near) / near).log() / reach * (buckets - near)).long()
        return first + torch.where(distance < near, distance, far.clamp_max(buckets - 1))
