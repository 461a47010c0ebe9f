"""A domain's routing profile: how common each byte n-gram is in its text.

N-grams are hashed into one table, so any script works, no tokenizer is needed, and a whole
buffer of lines is scored with a few array operations. Stored profiles depend on the hash.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from onmt_modular.limits import check_zip
from onmt_modular.text.string_hashing import PREFIX_MASKS, byte_windows, hash_to_slots, unify_digits

_LENGTHS = (5, 8)  # in bytes: about a word's stem, and a word with some context
_SLOT_BITS = 19
_GAP = b"\n" * max(_LENGTHS)  # between lines, so that no n-gram reaches into the next
_UNIFORM_SHARE = 0.05  # of the probability, spread over all slots so that none has zero
_LEVELS_PER_NAT = 8  # the resolution at which a log-probability is stored in a byte
_HELD_OUT_EVERY = 10
_USUAL_FIT_QUANTILE = 0.1
_LINES_AT_ONCE = 4096


class ByteNgrams:
    """The table slots of all n-grams in some lines, with case and digits folded."""

    def __init__(self, lines: Sequence[str]) -> None:
        encoded = [b"\n" + line.lower().encode(errors="replace") for line in lines]
        self._sizes = np.array([len(line) for line in encoded], np.int64)
        self._line_starts = np.cumsum(self._sizes) - self._sizes
        buffer = unify_digits(_GAP.join([*encoded, b""]))
        gaps_before = np.repeat(np.arange(len(lines), dtype=np.int64) * len(_GAP), self._sizes)
        positions = np.arange(len(gaps_before), dtype=np.int64) + gaps_before
        windows = byte_windows(buffer)[positions]
        self.slots = [
            hash_to_slots(windows & PREFIX_MASKS[length], _SLOT_BITS) for length in _LENGTHS
        ]

    def counts(self) -> NDArray[np.int64]:
        """Return the number of n-grams in each slot."""
        return np.bincount(np.concatenate(self.slots), minlength=1 << _SLOT_BITS)

    def means(self, table: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Return, for each line, the mean of its n-grams' entries in the table."""
        entries = sum(table[slots].astype(np.int64) for slots in self.slots)
        sums: NDArray[np.int64] = np.add.reduceat(entries, self._line_starts)
        return sums / (self._sizes * len(_LENGTHS))


@dataclass(frozen=True)
class RoutingProfile:
    """The log-probability of each slot in a domain, above that of an unseen n-gram."""

    levels: NDArray[np.uint8]
    usual_fit: float  # nine in ten unseen lines of the domain fit at least this well

    @classmethod
    def of(cls, lines: Sequence[str]) -> "RoutingProfile":
        """Count a profile from a domain's lines."""
        held_out = ByteNgrams(lines[::_HELD_OUT_EVERY][:_LINES_AT_ONCE])
        starts = range(0, len(lines), _LINES_AT_ONCE)
        counts = np.sum([ByteNgrams(lines[at : at + _LINES_AT_ONCE]).counts() for at in starts], 0)
        fits = cls(_levels(counts - held_out.counts()), 0.0).fit(held_out)
        return cls(_levels(counts), float(np.quantile(fits, _USUAL_FIT_QUANTILE)))

    @classmethod
    def load(cls, path: Path) -> "RoutingProfile":
        check_zip(path)
        with np.load(path, allow_pickle=False) as stored:
            levels = stored["levels"].astype(np.uint8).reshape(1 << _SLOT_BITS)
            return cls(levels, float(stored["usual_fit"]))

    def save(self, path: Path) -> None:
        np.savez_compressed(path, levels=self.levels, usual_fit=self.usual_fit)

    def fit(self, ngrams: ByteNgrams) -> NDArray[np.float64]:
        """Return each line's mean log-probability per n-gram, comparable between profiles."""
        return ngrams.means(self.levels) / _LEVELS_PER_NAT


def _levels(counts: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Return log(P / P_unseen) in levels, where P mixes the counts with a uniform share."""
    above_unseen = counts / max(1, counts.sum()) * len(counts) * (1 / _UNIFORM_SHARE - 1)
    levels: NDArray[np.uint8] = np.rint(np.log1p(above_unseen) * _LEVELS_PER_NAT).astype(np.uint8)
    return levels
