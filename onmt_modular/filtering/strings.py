"""The strings by which a domain is told: each word, and each two in a row, hashed into a table.

Whole buffers go through a few array operations. A word is its first eight bytes, with all
digits alike. In the scripts of East and South-East Asia, each character is a word.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.spool import Lines

SLOTS = 1 << (_SLOT_BITS := 20)

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
_ONE_DIGIT = bytes.maketrans(b"123456789", b"0" * 9)
_MASKS = np.array([(1 << 8 * size) - 1 for size in range(9)], np.uint64)
_FEED, _SPACE, _FIRST_CJK = np.uint8(ord("\n")), np.uint8(ord(" ")), np.uint8(0xE3)
_BYTES_AT_ONCE = 1 << 17  # so that the arrays stay in cache


@dataclass(frozen=True)
class Strings:
    slots: NDArray[np.int64]  # [2, words]: of each word, and of it with the one before
    firsts: NDArray[np.int64]  # [lines] each line's first word; the line feed counts as one
    sizes: NDArray[np.int64]  # [lines] in words

    @classmethod
    def of(cls, text: bytes) -> "Strings":
        padded = b"".join([b"\n", text.translate(_ONE_DIGIT), b"\n" * 8])
        codes = np.frombuffer(padded, np.uint8)
        visible = codes > _SPACE
        is_start = (codes[1:-7] != _SPACE) > (visible[1:-7] & visible[:-8])
        if not text.isascii():
            is_start |= codes[1:-7] >= _FIRST_CJK
            if b"\xe0" in text or b"\xe1" in text:
                is_start |= _starts_south_east_asian(codes)
        starts = np.flatnonzero(is_start)
        words = np.ndarray(len(text), "<u8", padded, 1, (1,))[starts[:-1]]
        words &= _MASKS.take(starts[1:] - starts[:-1], mode="clip")
        ends = np.flatnonzero(words.astype(np.uint8) == _FEED)
        words[ends] = _FEED
        words ^= words >> np.uint64(29)
        hashes = np.empty((2, len(words)), np.uint64)
        np.multiply(words, _MULTIPLIER, out=hashes[0])
        np.right_shift(np.roll(hashes[0], 1), np.uint64(7), out=hashes[1])
        hashes[1] += words
        hashes[1] *= _MULTIPLIER
        hashes >>= np.uint64(64 - _SLOT_BITS)
        sizes = np.diff(ends, prepend=-1)
        return cls(hashes.view(np.int64), ends + 1 - sizes, sizes)

    @classmethod
    def in_parts(cls, lines: Lines) -> list[bytes]:
        cuts = np.flatnonzero(np.diff(lines.bounds // _BYTES_AT_ONCE)) + 1
        edges = sorted({0, *lines.bounds[cuts].tolist(), len(lines.text)})
        return list(map(lines.text.__getitem__, map(slice, edges, edges[1:])))

    def sums(self, table: NDArray[np.int16]) -> NDArray[np.int64]:
        entries = table.take(self.slots, mode="wrap")
        return np.add.reduceat(entries[0] + entries[1], self.firsts, dtype=np.int64)


def _starts_south_east_asian(codes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Thai, Lao, Tibetan and Myanmar (U+0E00 to U+109F), and Khmer (U+1780 to U+17FF)."""
    lead, second = codes[1:-7], codes[2:-6]
    is_khmer = (second == 0x9E) | (second == 0x9F)
    return ((lead == 0xE0) & (second >= 0xB8)) | ((lead == 0xE1) & ((second <= 0x82) | is_khmer))
