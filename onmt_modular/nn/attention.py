"""Who attends to whom: whole packed sentences, or one new position of each hypothesis."""

import math
from collections.abc import Callable, Sequence
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.layout import Group, Layout
from onmt_modular.weights.architecture import Architecture

# (query positions, key positions) -> [1, heads or 1, queries, keys], added to the scores
PositionBias = Callable[[range, range], Tensor]


class Context(Protocol):
    def attend_self(
        self, layer: nn.Module, qkv: Tensor, dropout: float, offsets: Tensor | None
    ) -> Tensor: ...
    def attend_source(self, key_value: nn.Module, queries: Tensor) -> Tensor: ...


def attend(
    architecture: Architecture,
    parts: Sequence[Tensor],
    bias: Tensor,
    dropout: float = 0.0,
    offsets: Tensor | None = None,
) -> Tensor:
    """Queries, keys, values and the result are [sentences, positions, heads * head_width]."""
    # CPU kernels for matrices this small are fastest in float32.
    dtype = torch.float32 if bias.device.type == "cpu" else parts[0].dtype
    queries, keys, values = (
        part.to(dtype).unflatten(2, (architecture.heads, -1)).transpose(1, 2) for part in parts
    )
    scale = architecture.attention_scale
    if offsets is None:
        mixed = functional.scaled_dot_product_attention(
            queries, keys, values, bias.to(dtype), dropout, scale=scale
        )
    else:
        near = _offset_vectors(offsets.to(dtype), queries.shape[2], keys.shape[2])
        scores = queries @ keys.mT + torch.einsum("shqd,qkd->shqk", queries, near)
        shares = functional.dropout((scores * scale + bias).softmax(3).to(dtype), dropout)
        mixed = shares @ values + torch.einsum("shqk,qkd->shqd", shares, near)
    return mixed.transpose(1, 2).flatten(2)


def _offset_vectors(offsets: Tensor, queries: int, keys: int) -> Tensor:
    """[queries, keys, head_width], to add to keys and values (Shaw et al., 2018)."""
    reach, positions = len(offsets) // 2, torch.arange(keys, device=offsets.device)
    return offsets[(positions - positions[-queries:, None]).clamp(-reach, reach) + reach]


def padding_bias(is_real: Tensor) -> Tensor:
    """[sentences, keys] -> [sentences, 1, 1, keys]"""
    return torch.where(is_real, 0.0, -math.inf)[:, None, None, :]


class PackedContext:
    """Whole sentences. A decoder's context also has the source's layout and states."""

    def __init__(
        self,
        architecture: Architecture,
        layout: Layout,
        position_bias: PositionBias,
        source: tuple[Layout, Tensor] | None = None,
    ) -> None:
        self._architecture, self._layout, self._source = architecture, layout, source
        bias = position_bias(range(layout.longest), range(layout.longest))

        def self_bias(group: Group) -> Tensor:
            longest = group.is_real.shape[1]
            square = bias[:, :, :longest, :longest].contiguous()
            # A causal bias already hides the padding, which comes last.
            return square if source else square + padding_bias(group.is_real)

        self._self_biases = [self_bias(group) for group in layout.groups]
        self._source_biases = [padding_bias(g.is_real) for g in source[0].groups] if source else []

    def attend_self(
        self, layer: nn.Module, qkv: Tensor, dropout: float, offsets: Tensor | None
    ) -> Tensor:
        groups = zip(self._layout.padded(qkv), self._self_biases, strict=True)
        return self._layout.packed(
            [
                attend(self._architecture, fused.chunk(3, dim=2), bias, dropout, offsets)
                for fused, bias in groups
            ]
        )

    def attend_source(self, key_value: nn.Module, queries: Tensor) -> Tensor:
        assert self._source is not None
        source_layout, states = self._source
        memories = source_layout.padded(key_value(states))
        groups = zip(self._layout.padded(queries), memories, self._source_biases, strict=True)
        return self._layout.packed(
            [
                attend(self._architecture, (asking, *memory.chunk(2, dim=2)), bias)
                for asking, memory, bias in groups
            ]
        )


class IncrementalContext:
    """One position at a time, with caches. Hypotheses of a sentence share its source's keys."""

    def __init__(
        self,
        architecture: Architecture,
        position_bias: PositionBias,
        states: Tensor,
        lengths: Tensor,
    ) -> None:
        """`states` is [sentences, longest, width]."""
        self._architecture, self._position_bias, self._states = architecture, position_bias, states
        slots = torch.arange(states.shape[1], device=states.device)
        self._source_bias = padding_bias(slots < lengths[:, None])
        self._memories: dict[nn.Module, Tensor] = {}  # [live sentences, longest, 2 * inner]
        self._history: dict[nn.Module, Tensor] = {}  # [hypotheses, step, 2 * inner]
        self._owners = torch.arange(len(states), device=states.device)  # of each hypothesis
        self._parents = self._owners  # each hypothesis's row in the history
        self.step = -1

    def select(self, choose: Callable[[Tensor], Tensor]) -> None:
        """Repeat, reorder or drop hypotheses, by a function that does so to rows."""
        self._owners, self._parents = choose(self._owners), choose(self._parents)

    def advance(self) -> None:
        self.step += 1
        self._self_bias = self._position_bias(range(self.step, self.step + 1), range(self.step + 1))
        self._previous, self._parents = (
            self._parents,
            torch.arange(len(self._owners), device=self._owners.device),
        )
        live, owners, counts = self._owners.unique_consecutive(
            return_inverse=True, return_counts=True
        )
        if counts.min() != counts.max():  # sampled hypotheses end one by one
            live, owners = self._owners, self._parents
        self._owners = owners
        if not torch.equal(live, torch.arange(len(self._source_bias), device=live.device)):
            self._states, self._source_bias = self._states[live], self._source_bias[live]
            self._memories = {layer: memory[live] for layer, memory in self._memories.items()}

    def attend_self(
        self, layer: nn.Module, qkv: Tensor, dropout: float, offsets: Tensor | None
    ) -> Tensor:
        inner = qkv.shape[1] // 3
        history = qkv.new_empty(len(qkv), self.step + 1, 2 * inner)
        if self.step:
            torch.index_select(self._history[layer], 0, self._previous, out=history[:, :-1])
        history[:, -1] = qkv[:, inner:]
        self._history[layer] = history
        parts = (qkv[:, None, :inner], *history.chunk(2, dim=2))
        return attend(self._architecture, parts, self._self_bias, offsets=offsets)[:, 0]

    def attend_source(self, key_value: nn.Module, queries: Tensor) -> Tensor:
        if key_value not in self._memories:
            projected = key_value(self._states.flatten(0, 1))
            self._memories[key_value] = projected.unflatten(0, self._states.shape[:2])
        memory = self._memories[key_value]
        parts = (queries.unflatten(0, (len(memory), -1)), *memory.chunk(2, dim=2))
        return attend(self._architecture, parts, self._source_bias).flatten(0, 1)
