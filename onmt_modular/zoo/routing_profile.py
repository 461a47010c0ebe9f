"""A string-frequency index: how common each short byte string is in a body of text.

Strings are hashed into one table, so any script works, no tokenizer is needed, and a whole
buffer of lines is scored with a few array operations. Stored profiles depend on the hash.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onmt_modular.limits import check_zip

_LENGTHS = (5, 8)
_SLOT_BITS = 19
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_GAP = b"\n" * 8  # between lines, so that no string reaches from one into the next
_ONE_DIGIT = bytes.maketrans(b"123456789", b"0" * 9)
_UNIFORM_SHARE = 0.05
_LEVELS_PER_NAT = 8
_HELD_OUT_EVERY = 10
_LINES_AT_ONCE = 4096


class Strings:
    """The table slots of all strings in some lines, without regard to case or to which digit."""

    def __init__(self, lines: Sequence[str]) -> None:
        encoded = [b"\n" + line.lower().encode(errors="replace") for line in lines]
        self._sizes = np.array([len(line) for line in encoded], np.int64)
        buffer = _GAP.join([*encoded, b""]).translate(_ONE_DIGIT)
        self._firsts = np.cumsum(self._sizes) - self._sizes
        gaps_before = np.repeat(np.arange(len(lines)) * len(_GAP), self._sizes)
        overlapping = np.ndarray(max(0, len(buffer) - 7), "<u8", buffer, strides=(1,))
        windows = overlapping[np.arange(len(gaps_before)) + gaps_before]
        self.slots = [
            (windows << np.uint64(64 - 8 * length) >> np.uint64(64 - 8 * length)) * _MULTIPLIER
            >> np.uint64(64 - _SLOT_BITS)
            for length in _LENGTHS
        ]

    def counts(self) -> NDArray[np.int64]:
        return np.bincount(np.concatenate(self.slots).view(np.int64), minlength=1 << _SLOT_BITS)

    def means(self, table: NDArray[np.uint8]) -> NDArray[np.float64]:
        """For each line, the mean of its strings' entries."""
        entries = sum(table[slots.view(np.int64)].astype(np.int64) for slots in self.slots)
        sums: NDArray[np.int64] = np.add.reduceat(entries, self._firsts)
        return sums / (self._sizes * len(_LENGTHS))


@dataclass(frozen=True)
class RoutingProfile:
    """A domain's strings, as log-probabilities above that of an unseen string."""

    levels: NDArray[np.uint8]
    usual_fit: float  # nine in ten unseen lines of the domain fit at least this well

    @classmethod
    def of(cls, lines: Sequence[str]) -> "RoutingProfile":
        held_out = Strings(lines[::_HELD_OUT_EVERY][:_LINES_AT_ONCE])
        starts = range(0, len(lines), _LINES_AT_ONCE)
        counts = np.sum([Strings(lines[at : at + _LINES_AT_ONCE]).counts() for at in starts], 0)
        fits = cls(_levels(counts - held_out.counts()), 0.0).fit(held_out)
        return cls(_levels(counts), float(np.quantile(fits, 0.1)))

    @classmethod
    def load(cls, path: Path) -> "RoutingProfile":
        check_zip(path)
        with np.load(path, allow_pickle=False) as stored:
            levels = stored["levels"].astype(np.uint8).reshape(1 << _SLOT_BITS)
            return cls(levels, float(stored["usual_fit"]))

    def save(self, path: Path) -> None:
        np.savez_compressed(path, levels=self.levels, usual_fit=self.usual_fit)

    def fit(self, strings: Strings) -> NDArray[np.float64]:
        """Each line's mean log-probability per string, in nats. Comparable between profiles."""
        return strings.means(self.levels) / _LEVELS_PER_NAT


def _levels(counts: NDArray[np.int64]) -> NDArray[np.uint8]:
    above_unseen = counts / max(1, counts.sum()) * len(counts) * (1 / _UNIFORM_SHARE - 1)
    levels: NDArray[np.uint8] = np.rint(np.log1p(above_unseen) * _LEVELS_PER_NAT).astype(np.uint8)
    return levels
