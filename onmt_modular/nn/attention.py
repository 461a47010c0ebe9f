"""Multi-head attention, and its masks for whole sentences that are packed as rows."""

import math
from collections.abc import Callable, Collection
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.layout import Group, Layout
from onmt_modular.weights.architecture import Architecture

# (query positions, key positions) -> [1, heads or 1, queries, keys], added to the scores
PositionBias = Callable[[range, range], Tensor]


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
    bias: Tensor,
    dropout: float = 0.0,
    relative: Tensor | None = None,
) -> Tensor:
    """Return softmax(queries keys' * scale + bias) values, head by head.

    Queries, keys, values and the result are [sentences, positions, heads * head_width].
    `relative` holds Shaw's position vectors: [sentences or 1, queries or 1, keys, head_width].
    """
    # CPU kernels for matrices this small are fastest in float32.
    dtype = torch.float32 if bias.device.type == "cpu" else queries.dtype
    queries, keys, values = (
        _split_heads(architecture, part.to(dtype)) for part in (queries, keys, values)
    )
    scale = architecture.attention_scale
    if relative is None:
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values, bias.to(dtype), dropout, scale=scale
        )
    else:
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
        positions = torch.arange(layout.longest, device=layout.device)
        self._distances = (positions - positions[:, None])[None]
        bias = position_bias(range(layout.longest), range(layout.longest))
        self._self_biases = [self._self_bias(bias, group) for group in layout.groups]
        source_groups = source[0].groups if source else []
        self._source_biases = [padding_bias(group.is_real) for group in source_groups]

    def attend_self(
        self, layer: nn.Module, qkv: Tensor, dropout: float, offsets: Tensor | None
    ) -> Tensor:
        mixed = []
        for fused, bias in zip(self._layout.padded(qkv), self._self_biases, strict=True):
            longest = fused.shape[1]
            relative = relative_position_vectors(offsets, self._distances[:, :longest, :longest])
            queries, keys, values = fused.chunk(3, dim=2)
            mixed.append(attend(self._architecture, queries, keys, values, bias, dropout, relative))
        return self._layout.packed(mixed)

    def attend_source(self, key_value: nn.Module, queries: Tensor, dropout: float) -> Tensor:
        assert self._source is not None
        source_layout, states = self._source
        memories = source_layout.padded(key_value(states))
        groups = zip(self._layout.padded(queries), memories, self._source_biases, strict=True)
        mixed = []
        for group_queries, memory, bias in groups:
            keys, values = memory.chunk(2, dim=2)
            mixed.append(attend(self._architecture, group_queries, keys, values, bias, dropout))
            if key_value in self._recorded:
                weights = mean_attention(self._architecture, group_queries, keys, bias)
                self.attention.setdefault(key_value, []).append(weights)
        return self._layout.packed(mixed)

    def _self_bias(self, position_bias: Tensor, group: Group) -> Tensor:
        longest = group.is_real.shape[1]
        square = position_bias[:, :, :longest, :longest].contiguous()
        # A decoder's causal mask already hides the padding, which comes last.
        return square if self._source else square + padding_bias(group.is_real)
