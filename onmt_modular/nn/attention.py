"""Multi-head attention, and its masks for whole sentences that are packed as rows."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.layout import Group, Layout
from onmt_modular.nn.unpadded import PositionBias, UnpaddedAttention, can_attend_unpadded
from onmt_modular.weights.architecture import Architecture


class Context(Protocol):
    """Decides which keys each query attends to: in whole sentences, or through a KV cache."""

    def attend_self(
        self, layer: nn.Module, qkv: Tensor, dropout: float, offsets: Tensor | None
    ) -> Tensor:
        """Run self-attention: [rows, 3 * inner] -> [rows, inner]."""

    def attend_source(self, key_value: nn.Module, queries: Tensor, dropout: float) -> Tensor:
        """Run cross-attention: [rows, inner] -> [rows, inner]. `key_value` projects the source."""


def attend(
    architecture: Architecture,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    bias: Tensor | None,
    dropout: float = 0.0,
    relative: Tensor | None = None,
    causal: bool = False,
) -> Tensor:
    """Return softmax(queries keys' * scale + bias) values, head by head.

    Queries, keys, values and the result are [sentences, positions, heads * head_width].
    `relative` holds Shaw's position vectors: [sentences or 1, queries or 1, keys, head_width].
    Without them, `bias` may also be a boolean mask of the keys to keep, or None. Only with None,
    where `causal` hides later keys, can a GPU use flash attention.
    """
    # CPU kernels for matrices this small are fastest in float32.
    dtype = torch.float32 if queries.device.type == "cpu" else queries.dtype
    queries, keys, values = (
        _split_heads(architecture, part.to(dtype)) for part in (queries, keys, values)
    )
    scale = architecture.attention_scale
    if relative is None:
        if bias is not None and bias.is_floating_point():
            bias = bias.to(dtype)
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values, bias, dropout, is_causal=causal, scale=scale
        )
    else:
        assert bias is not None
        relative = relative.to(dtype)
        scores = queries @ keys.mT + torch.einsum("shqd,sqkd->shqk", queries, relative)
        weights = functional.dropout((scores * scale + bias).softmax(3).to(dtype), dropout)
        mixed = weights @ values + torch.einsum("shqk,sqkd->shqd", weights, relative)
    return mixed.transpose(1, 2).flatten(2)


def mean_attention(
    architecture: Architecture, queries: Tensor, keys: Tensor, bias: Tensor
) -> Tensor:
    """Return the attention weights, averaged over the heads: [sentences, queries, keys].

    The fused kernel of `attend` does not return them, so they are computed apart when asked for.
    """
    queries = _split_heads(architecture, queries.float())
    keys = _split_heads(architecture, keys.float())
    return (queries @ keys.mT * architecture.attention_scale + bias).softmax(3).mean(1)


def relative_position_vectors(offsets: Tensor | None, distances: Tensor) -> Tensor | None:
    """Look up the vector that is added to each key and value (Shaw et al., 2018).

    `distances` are key positions minus query positions. `offsets` is the layer's table, if any.
    """
    if offsets is None:
        return None
    farthest = len(offsets) // 2
    return offsets[distances.clamp(-farthest, farthest) + farthest]


def padding_bias(is_real: Tensor) -> Tensor:
    """Return the bias that masks padded keys: [sentences, keys] -> [sentences, 1, 1, keys]."""
    return torch.where(is_real, 0.0, -math.inf)[:, None, None, :]


def _split_heads(architecture: Architecture, states: Tensor) -> Tensor:
    """[sentences, positions, heads * head_width] -> [sentences, heads, positions, head_width]"""
    return states.unflatten(2, (architecture.heads, -1)).transpose(1, 2)


class PackedContext:
    """The attention context of whole sentences, for training and for forced decoding."""

    def __init__(
        self,
        architecture: Architecture,
        layout: Layout,
        position_bias: PositionBias,
        source: tuple[Layout, Tensor] | None = None,
        recorded: Collection[nn.Module] = (),
    ) -> None:
        """A decoder's context also has the `source`: its layout and its states.

        `recorded` holds the `key_value` projections of the layers whose cross-attention is kept.
        """
        self._architecture = architecture
        self._layout = layout
        self._source = source
        self._recorded = recorded
        # By projection and then by group: [sentences, target positions, source positions]
        self.attention: dict[nn.Module, list[Tensor]] = {}
        self._position_bias = position_bias
        self._is_unpadded = can_attend_unpadded(architecture, layout)

    def attend_self(
        self, layer: nn.Module, qkv: Tensor, dropout: float, offsets: Tensor | None
    ) -> Tensor:
        if self._is_unpadded and offsets is None:
            return self._unpadded_self(qkv, None, dropout)
        needs_bias = offsets is not None or self._architecture.relative_max_distance is not None
        causal = self._source is not None and not needs_bias
        mixed = []
        for index, fused in enumerate(self._layout.padded(qkv)):
            queries, keys, values = fused.chunk(3, dim=2)
            bias = self._self_biases[index] if needs_bias else None
            if not (needs_bias or causal):
                bias = _key_mask(self._layout.groups[index])
            relative = None
            if offsets is not None:
                positions = torch.arange(fused.shape[1], device=fused.device)
                relative = relative_position_vectors(
                    offsets, (positions - positions[:, None])[None]
                )
            mixed.append(
                attend(self._architecture, queries, keys, values, bias, dropout, relative, causal)
            )
        return self._layout.packed(mixed)

    def attend_source(self, key_value: nn.Module, queries: Tensor, dropout: float) -> Tensor:
        assert self._source is not None
        source_layout, states = self._source
        projected = key_value(states)
        if self._is_unpadded and key_value not in self._recorded:
            return self._unpadded_source(queries, projected, dropout)
        padded = (self._layout.padded(queries), source_layout.padded(projected))
        mixed = []
        for group_queries, memory, group in zip(*padded, source_layout.groups, strict=True):
            keys, values = memory.chunk(2, dim=2)
            mask = _key_mask(group)
            mixed.append(attend(self._architecture, group_queries, keys, values, mask, dropout))
            if key_value in self._recorded:
                bias = padding_bias(group.is_real)
                weights = mean_attention(self._architecture, group_queries, keys, bias)
                self.attention.setdefault(key_value, []).append(weights)
        return self._layout.packed(mixed)

    @cached_property
    def _unpadded_self(self) -> UnpaddedAttention:
        layout = self._layout
        return UnpaddedAttention(self._architecture, layout, layout, self._position_bias)

    @cached_property
    def _unpadded_source(self) -> UnpaddedAttention:
        assert self._source is not None
        return UnpaddedAttention(self._architecture, self._layout, self._source[0])

    @cached_property
    def _self_biases(self) -> list[Tensor]:
        """For each group, the position bias with the padding masked."""
        bias = self._position_bias(range(self._layout.longest), range(self._layout.longest))
        biases = []
        for group in self._layout.groups:
            longest = group.is_real.shape[1]
            square = bias[:, :, :longest, :longest].contiguous()
            # A decoder's causal mask already hides the padding, which comes last.
            biases.append(square if self._source else square + padding_bias(group.is_real))
        return biases


def _key_mask(group: Group) -> Tensor | None:
    """Return which keys are real, [sentences, 1, 1, keys], or None if all are."""
    return group.is_real[:, None, None, :] if group.has_padding else None
