"""The KV cache, through which each hypothesis of a search attends from its one new position.

A sentence's hypotheses share most of their past. So the sentence has one cache of keys and values,
and each hypothesis has a beam mask of the slots that hold its own past. Reordering a beam then
moves masks, not keys.
"""

import math
from collections.abc import Callable, Collection

import torch
from torch import Tensor, nn
from torch.nn import functional

from onmt_modular.nn.attention import (
    PositionBias,
    attend,
    mean_attention,
    padding_bias,
    relative_position_vectors,
)
from onmt_modular.weights.architecture import Architecture

# Compacting copies the cache, but waiting longer leaves more dead slots to attend to.
_STEPS_BETWEEN_COMPACTIONS = 6


class KVCache:
    """The attention context of incremental decoding."""

    def __init__(
        self,
        architecture: Architecture,
        position_bias: PositionBias,
        source_states: Tensor,
        source_lengths: Tensor,
    ) -> None:
        """`source_states` is [sentences, longest, width]. Each sentence starts one hypothesis."""
        self._architecture = architecture
        self._position_bias = position_bias
        self._source_states = source_states
        sentences, longest, _ = source_states.shape
        device = source_states.device
        is_real = torch.arange(longest, device=device) < source_lengths[:, None]
        self._source_bias = padding_bias(is_real)
        self._source_kv: dict[nn.Module, Tensor] = {}  # [sentences, longest, 2 * inner]
        self._self_kv: dict[nn.Module, Tensor] = {}  # [sentences, slots, 2 * inner]
        self._sentence_of = torch.arange(sentences, device=device)  # [hypotheses]
        self._slot_positions = self._sentence_of.new_zeros(sentences, 1)  # [sentences, slots]
        self._beam_mask = self._slot_positions.bool()  # [hypotheses, slots]
        self._new_slots = slice(0, 0)  # those of this step
        self.step = -1
        # The `key_value` projections of the layers whose cross-attention is kept, and their
        # attention at the last step: [hypotheses, source positions].
        self.recorded: Collection[nn.Module] = ()
        self.attention: dict[nn.Module, Tensor] = {}

    def select(self, choose: Callable[[Tensor], Tensor]) -> None:
        """Repeat, reorder or drop hypotheses. Those of one sentence must stay together."""
        self._sentence_of = choose(self._sentence_of)
        self._beam_mask = choose(self._beam_mask)

    def advance(self) -> None:
        """Give each hypothesis a slot for the next position, and build that step's mask."""
        self.step += 1
        live, sentence_of, counts = self._sentence_of.unique_consecutive(
            return_inverse=True, return_counts=True
        )
        width = int(counts.max())
        if self._new_slots.stop + width > self._slot_positions.shape[1]:
            self._compact(live, sentence_of, width * _STEPS_BETWEEN_COMPACTIONS)
        self._new_slots = new = slice(self._new_slots.stop, self._new_slots.stop + width)
        hypotheses = torch.arange(len(sentence_of), device=sentence_of.device)
        self._beam_ranks = hypotheses - (counts.cumsum(0) - counts)[sentence_of]
        self._beam_mask[hypotheses, new.start + self._beam_ranks] = True
        self._slot_positions[:, new] = self.step
        by_position = self._position_bias(range(self.step, self.step + 1), range(self.step + 1))
        by_slot = by_position[0, :, 0][:, self._slot_positions[:, : new.stop]].transpose(0, 1)
        is_masked = self._by_sentence(~self._beam_mask[:, : new.stop])
        self._self_bias = by_slot[:, :, None] + torch.where(is_masked, -math.inf, 0.0)[:, None]

    def attend_self(
        self, layer: nn.Module, qkv: Tensor, dropout: float, offsets: Tensor | None
    ) -> Tensor:
        inner = qkv.shape[1] // 3
        qkv = self._by_sentence(qkv)
        if layer not in self._self_kv:
            self._self_kv[layer] = qkv.new_zeros(*self._slot_positions.shape, 2 * inner)
        self._self_kv[layer][:, self._new_slots] = qkv[..., inner:]
        used = slice(self._new_slots.stop)
        keys, values = self._self_kv[layer][:, used].chunk(2, dim=2)
        distances = self._slot_positions[:, None, used] - self.step
        relative = relative_position_vectors(offsets, distances)
        mixed = attend(
            self._architecture, qkv[..., :inner], keys, values, self._self_bias, dropout, relative
        )
        return self._by_hypothesis(mixed)

    def attend_source(self, key_value: nn.Module, queries: Tensor, dropout: float) -> Tensor:
        if key_value not in self._source_kv:
            projected = key_value(self._source_states.flatten(0, 1))
            self._source_kv[key_value] = projected.unflatten(0, self._source_states.shape[:2])
        queries = self._by_sentence(queries)
        keys, values = self._source_kv[key_value].chunk(2, dim=2)
        if key_value in self.recorded:
            weights = mean_attention(self._architecture, queries, keys, self._source_bias)
            self.attention[key_value] = self._by_hypothesis(weights)
        mixed = attend(self._architecture, queries, keys, values, self._source_bias, dropout)
        return self._by_hypothesis(mixed)

    def _by_sentence(self, rows: Tensor) -> Tensor:
        """[hypotheses, size] -> [sentences, widest beam, size], with zeros in narrower beams"""
        shape = (len(self._slot_positions), self._new_slots.stop - self._new_slots.start)
        if len(rows) == math.prod(shape):
            return rows.unflatten(0, shape)
        places = (self._sentence_of, self._beam_ranks)
        return rows.new_zeros(*shape, rows.shape[1]).index_put_(places, rows)

    def _by_hypothesis(self, grouped: Tensor) -> Tensor:
        """The inverse of `_by_sentence`."""
        rows = grouped.flatten(0, 1)
        if len(rows) == len(self._sentence_of):
            return rows
        return grouped[self._sentence_of, self._beam_ranks]

    def _compact(self, live: Tensor, sentence_of: Tensor, room: int) -> None:
        """Drop finished sentences and the slots that no hypothesis uses, and add `room` slots."""
        slots = self._slot_positions.shape[1]
        users = live.new_zeros(len(live), slots).index_add_(0, sentence_of, self._beam_mask.long())
        most_used = int(users.count_nonzero(1).max())
        kept = (users == 0).byte().argsort(dim=1, stable=True)[:, :most_used]
        self._beam_mask = functional.pad(self._beam_mask.gather(1, kept[sentence_of]), (0, room))
        places = live[:, None] * slots + functional.pad(kept, (0, room))
        for layer, cached in self._self_kv.items():
            self._self_kv[layer] = functional.embedding(places, cached.flatten(0, 1))
        if len(live) < len(self._slot_positions):
            self._source_bias = self._source_bias[live]
            for layer, cached in self._source_kv.items():
                self._source_kv[layer] = cached.index_select(0, live)
        self._slot_positions = self._slot_positions.take(places)
        self._sentence_of = sentence_of
        self._new_slots = slice(most_used, most_used)
