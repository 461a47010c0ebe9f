"""The paged memory of the KV cache: slots that rows share, and that are reused once none does."""

from collections.abc import Hashable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.kernels.cached_attention import SPARE_ROWS

# Looking for unused slots waits for a GPU, so it leaves room for this many more steps.
_STEPS_OF_ROOM = 16
_GROWTH = 1.5  # growing copies the caches, so it should be rare
_COLUMN_MULTIPLE = 16
_PADDING = 0  # the slot that fills the table beyond a row's length, and that no row owns


class SlotTable:
    """The slots of each row's positions, with a cache of [slots, width] for each layer."""

    def __init__(self, width: int, dtype: torch.dtype, device: torch.device) -> None:
        self.slots = torch.zeros(0, 0, dtype=torch.int32, device=device)  # [rows, longest]
        self.lengths = self.slots.new_zeros(0)  # [rows]
        self._empty_cache = torch.zeros(0, width, dtype=dtype, device=device)
        self._caches: dict[Hashable, Tensor] = {}
        self._capacity = 1
        self._free = self.slots.new_zeros(0)
        self._longest = 0  # no row is longer, which is known without asking the device
        self._steps = 0

    def cache(self, layer: Hashable) -> Tensor:
        """Return a layer's cache. It has spare rows, which the kernel may read."""
        cache = self._caches.get(layer, self._empty_cache)
        if (missing := self._capacity + SPARE_ROWS - cache.shape[0]) > 0:
            cache = self._caches[layer] = functional.pad(cache, (0, 0, 0, missing))
        return cache

    def add_rows(self, lengths: Sequence[int]) -> Tensor:
        """Append rows of these lengths, and return their new slots, end to end."""
        taken = self._take(sum(lengths), room=0)
        self._measure_longest()
        self._make_room(max(lengths))
        is_real = np.arange(self.slots.shape[1]) < np.array(lengths)[:, None]
        added = self.slots.new_full(is_real.shape, _PADDING)
        added.view(-1)[torch.from_numpy(np.flatnonzero(is_real)).to(added.device)] = taken
        self.slots = torch.cat([self.slots, added])
        self.lengths = torch.cat([self.lengths, self.lengths.new_tensor(lengths)])
        return taken

    def extend_rows(self) -> Tensor:
        """Give each row one more slot, and return the positions of those."""
        rows = len(self.lengths)
        self._steps += 1
        if self._steps % _STEPS_OF_ROOM == 0:
            self._measure_longest()
        taken = self._take(rows, room=rows * _STEPS_OF_ROOM)
        self._make_room(self._longest + 1)
        positions = self.lengths.long()
        self.slots.scatter_(1, positions[:, None], taken[:, None])
        self.lengths = self.lengths + 1
        return positions

    def select(self, rows: Tensor) -> None:
        self.slots = self.slots.index_select(0, rows)
        self.lengths = self.lengths.index_select(0, rows)

    def padded(self, cache: Tensor) -> Tensor:
        """Gather each row's entries: [rows, longest, width]."""
        return functional.embedding(self.slots[:, : self._longest], cache)

    def is_real(self) -> Tensor:
        """Return which entries of `padded` are no padding: [rows, longest]."""
        return self.slots[:, : self._longest] != _PADDING

    def _measure_longest(self) -> None:
        """The longest rows may have left."""
        self._longest = int(self.lengths.max()) if len(self.lengths) else 0

    def _make_room(self, length: int) -> None:
        """Make the table as wide as the longest row, or a new one of this length, needs."""
        self._longest = max(self._longest, length)
        columns = self._longest + -self._longest % _COLUMN_MULTIPLE
        if change := columns - self.slots.shape[1]:
            self.slots = functional.pad(self.slots, (0, change), value=_PADDING).contiguous()

    def _take(self, count: int, room: int) -> Tensor:
        if len(self._free) < count:
            self._collect(count + room)
        taken, self._free = self._free[:count], self._free[count:]
        return taken

    def _collect(self, wanted: int) -> None:
        """Free the slots that no row has any longer, and add slots if fewer than `wanted` are."""
        is_free = self.slots.new_ones(self._capacity, dtype=torch.bool)
        is_free[self.slots] = False
        is_free[_PADDING] = False
        self._free = is_free.nonzero()[:, 0].int()
        if (missing := wanted - len(self._free)) > 0:
            capacity = max(self._capacity + missing, int(self._capacity * _GROWTH))
            added = torch.arange(self._capacity, capacity, device=is_free.device)
            self._free, self._capacity = torch.cat([self._free, added.int()]), capacity
