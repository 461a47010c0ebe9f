"""Sentences packed end to end as rows, so that matrix products do no work on padding.

Only torch's attention needs padded tensors. It gets one for each group of sentences of similar
length.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

# CPU kernels are compiled for each number of rows, so few numbers should occur.
_ROW_MULTIPLE = 16
# Padded positions that cost as much as one more call of attention.
_GROUP_COST = {"cpu": 128, "cuda": 8192}
# Wider padding makes fewer groups, and a GPU gains more from that than a CPU.
_PADDING_MULTIPLE = {"cpu": 16, "cuda": 64}


@dataclass(frozen=True)
class Group:
    """Neighbouring sentences that are padded to one length for attention."""

    rows: slice  # its sentences' place among the packed rows
    gather: Tensor  # [sentences * longest] the row for each slot; padding repeats a real row
    real: Tensor  # [rows] the slots that are not padding
    is_real: Tensor  # [sentences, longest]

    @property
    def has_padding(self) -> bool:
        return len(self.real) < len(self.gather)


class Layout:
    """Where each sentence of a batch lies among the packed rows, and in which group."""

    def __init__(
        self, lengths: Sequence[int], cuts: Sequence[int], device: torch.device, multiple: int = 1
    ) -> None:
        """`cuts` are the indices of the sentences that start a group, then their count.

        A group is padded to a `multiple` of positions.
        """
        self.lengths = list(lengths)
        self._multiple = multiple
        self.device = device
        self.tokens = sum(lengths)
        self.rows = _rounded_up(self.tokens, _ROW_MULTIPLE)
        self.longest = _rounded_up(max(lengths), multiple)
        self.starts = np.cumsum([0, *lengths], dtype=np.int64)
        self._cuts = cuts

    @cached_property
    def groups(self) -> list[Group]:
        return [self._group(first, end) for first, end in pairwise(self._cuts)]

    @classmethod
    def evenly_padded(cls, lengths: Sequence[int], device: torch.device) -> "Layout":
        """Return a layout in which a sentence's padding depends on its own length alone.

        Its rounding errors then do not depend on its neighbours.
        """
        multiple = _PADDING_MULTIPLE[device.type]
        padded = [_rounded_up(length, multiple) for length in lengths]
        cuts = np.flatnonzero(np.diff(padded, prepend=0, append=0)).tolist()
        return cls(lengths, cuts, device, multiple)

    def pack(self, sentences: Sequence[Sequence[int]]) -> Tensor:
        """Pack ids or positions end to end: [rows]."""
        filler = [0] * (self.rows - self.tokens)
        return to_device(
            np.array([*chain.from_iterable(sentences), *filler], np.int64), self.device
        )

    def positions(self) -> Tensor:
        """Return each row's position in its sentence: [rows]."""
        return self._positions

    @cached_property
    def _positions(self) -> Tensor:
        return self.pack([range(length) for length in self.lengths])

    def new_rows(self, width: int, dtype: torch.dtype) -> Tensor:
        """Return [rows, width] to write into, with zeros in the rows after the last token."""
        rows = torch.empty(self.rows, width, dtype=dtype, device=self.device)
        rows[self.tokens :] = 0
        return rows

    def split(self, rows: Tensor) -> Sequence[Tensor]:
        """Unpack: [rows, width] -> for each sentence, [length, width]."""
        return rows[: self.tokens].split(self.lengths)

    def join(self, sentences: Sequence[Tensor]) -> Tensor:
        """Pack each sentence's states. This is the inverse of `split`."""
        filler = sentences[0].new_zeros(self.rows - self.tokens, sentences[0].shape[1])
        return torch.cat([*sentences, filler])

    def padded(self, rows: Tensor) -> Sequence[Tensor]:
        """Pad: [rows, width] -> for each group, [sentences, longest, width]."""
        result: Sequence[Tensor] = _Pad.apply(self, rows)
        return result

    def packed(self, padded_groups: Sequence[Tensor]) -> Tensor:
        """Remove the padding. This is the inverse of `padded`."""
        result: Tensor = _Unpad.apply(self, *padded_groups)
        return result

    def _group(self, first: int, end: int) -> Group:
        lengths = np.array(self.lengths[first:end])[:, None]
        slots = np.arange(_rounded_up(lengths.max(), self._multiple))
        gather = self.starts[first:end, None] + np.minimum(slots, lengths - 1)
        is_real = slots < lengths
        return Group(
            rows=slice(int(self.starts[first]), int(self.starts[end])),
            gather=to_device(gather.ravel(), self.device),
            real=to_device(np.flatnonzero(is_real), self.device),
            is_real=to_device(is_real, self.device),
        )


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Return an array as a tensor. Only from pinned memory does a copy not wait for the GPU."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def group_cuts(lengths: Sequence[int], device: torch.device) -> list[int]:
    """Return where groups start, then the count, for sentences that are sorted longest first.

    A group is split wherever that saves more padding than another call of attention costs.
    """

    def cuts(first: int, end: int) -> list[int]:
        savings = [(lengths[first] - lengths[at]) * (end - at) for at in range(first, end)]
        if max(savings) <= _GROUP_COST[device.type]:
            return [first]
        best = first + savings.index(max(savings))
        return cuts(first, best) + cuts(best, end)

    return [*cuts(0, len(lengths)), len(lengths)]


def _rounded_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _to_padded(layout: Layout, rows: Tensor) -> tuple[Tensor, ...]:
    return tuple(
        rows.index_select(0, group.gather).view(*group.is_real.shape, -1) for group in layout.groups
    )


def _to_rows(layout: Layout, padded_groups: Sequence[Tensor]) -> Tensor:
    rows = layout.new_rows(padded_groups[0].shape[-1], padded_groups[0].dtype)
    for group, padded in zip(layout.groups, padded_groups, strict=True):
        torch.index_select(padded.flatten(0, 1), 0, group.real, out=rows[group.rows])
    return rows


class _Pad(torch.autograd.Function):
    """Pad the rows. Padding gets no gradient, so the backward pass is a gather, not a scatter."""

    @staticmethod
    def forward(context: Any, layout: Layout, rows: Tensor) -> tuple[Tensor, ...]:
        context.layout = layout
        return _to_padded(layout, rows)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[None, Tensor]:
        return None, _to_rows(context.layout, gradients)


class _Unpad(torch.autograd.Function):
    """Remove the padding, with a gather in both passes."""

    @staticmethod
    def forward(context: Any, layout: Layout, *padded_groups: Tensor) -> Tensor:
        context.layout = layout
        return _to_rows(layout, padded_groups)

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        padded_groups = _to_padded(context.layout, gradients[0])
        pairs = zip(padded_groups, context.layout.groups, strict=True)
        return None, *(padded.mul_(group.is_real[..., None]) for padded, group in pairs)
