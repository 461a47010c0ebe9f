"""The strings of the string-frequency index: word unigrams and bigrams, hashed into a table.

Whole buffers go through a few array operations, with no loop over lines. A word is its first eight
bytes, with all digits alike. In a script without spaces, and in Korean, each character is a word.
"""

import re
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from onmt_modular.formats.indexed_lines import LineBuffer
from onmt_modular.text.scripts import UNSPACED
from onmt_modular.text.string_hashing import (
    MULTIPLIER,
    PREFIX_MASKS,
    WINDOW_BYTES,
    byte_windows,
    hash_to_slots,
    unify_digits,
)

_SLOT_BITS = 20
SLOTS = 1 << _SLOT_BITS

_LINE_FEED = np.uint8(ord("\n"))
_SPACE = np.uint8(ord(" "))
# Every character from here on counts as a word: Chinese, Japanese, Korean and emoji among them.
_FIRST_CJK = "\u3000"
_FIRST_CJK_BYTE = np.uint8(_FIRST_CJK.encode()[0])
_FIRST_THREE_BYTE_CHARACTER = 0x800
_CHARACTERS_PER_PREFIX = 64  # that share the first two of their three bytes
# The shifts of the hash. The first mixes a word's high bytes into its low ones, and the second
# makes a bigram's hash depend on the order of its words.
_MIXING_SHIFT = np.uint64(29)
_BIGRAM_SHIFT = np.uint64(7)
_BLOCK_BYTES = 1 << 17  # so that the arrays stay in the CPU's cache


@dataclass(frozen=True)
class HashedNgrams:
    """The table slots of the n-grams in some lines. A line's line feed counts as its last word."""

    slots: NDArray[np.int64]  # [2, words]: of each word, and of its bigram with the word before
    line_starts: NDArray[np.int64]  # [lines], in words
    lengths: NDArray[np.int64]  # [lines], in words

    @classmethod
    def of(cls, text: bytes) -> "HashedNgrams":
        """Hash UTF-8 lines, each of which ends in a line feed."""
        padded = b"".join([b"\n", unify_digits(text), b"\n" * WINDOW_BYTES])
        starts = _word_starts(padded)
        words = byte_windows(padded)[1:][starts[:-1]]
        words &= PREFIX_MASKS.take(starts[1:] - starts[:-1], mode="clip")
        line_ends = np.flatnonzero(words.astype(np.uint8) == _LINE_FEED)
        words[line_ends] = _LINE_FEED
        lengths = np.diff(line_ends, prepend=-1)
        return cls(_hash_ngrams(words), line_ends + 1 - lengths, lengths)

    def line_sums(self, table: NDArray[np.int16]) -> NDArray[np.int64]:
        """Return, for each line, the sum of its n-grams' entries in a table of SLOTS."""
        entries = table.take(self.slots, mode="wrap")  # this mode is the fastest
        return np.add.reduceat(entries[0] + entries[1], self.line_starts, dtype=np.int64)


def cache_sized_blocks(lines: LineBuffer) -> list[bytes]:
    """Cut a buffer, between lines, into blocks of the size that is hashed fastest."""
    cuts = np.flatnonzero(np.diff(lines.offsets // _BLOCK_BYTES)) + 1
    edges = sorted({0, *lines.offsets[cuts].tolist(), len(lines.text)})
    return [lines.text[start:end] for start, end in pairwise(edges)]


def _word_starts(padded: bytes) -> NDArray[np.int64]:
    """Return where each word starts in the text before padding, and then that text's size."""
    codes = np.frombuffer(padded, np.uint8)
    size = len(codes) - WINDOW_BYTES
    before, here, after = slice(0, size), slice(1, size + 1), slice(2, size + 2)
    is_visible = codes > _SPACE
    continues_word = is_visible[here] & is_visible[before]
    is_start = (codes[here] != _SPACE) & ~continues_word
    if not padded.isascii():
        is_start |= codes[here] >= _FIRST_CJK_BYTE
        for lead, first, last in _unspaced_prefixes():
            if lead in padded:
                is_start |= (codes[here] == lead) & (codes[after] >= first) & (codes[after] <= last)
    return np.flatnonzero(is_start)


@cache
def _unspaced_prefixes() -> list[tuple[int, int, int]]:
    """Return how the unspaced scripts below CJK, such as Thai, start in UTF-8.

    Each item is a first byte, with the lowest and the highest second byte of one range.
    """
    is_unspaced = re.compile(f"[{UNSPACED}]").match
    ranges: list[tuple[int, int, int]] = []
    for code in range(_FIRST_THREE_BYTE_CHARACTER, ord(_FIRST_CJK), _CHARACTERS_PER_PREFIX):
        if is_unspaced(chr(code)):
            lead, second, _ = chr(code).encode()
            if ranges and ranges[-1][0] == lead and ranges[-1][2] == second - 1:
                ranges[-1] = (lead, ranges[-1][1], second)
            else:
                ranges.append((lead, second, second))
    return ranges


def _hash_ngrams(words: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Return the slots [2, words] of unigrams and of bigrams. This overwrites `words`."""
    words ^= words >> _MIXING_SHIFT
    keys = np.empty((2, len(words)), np.uint64)
    unigrams, bigrams = keys
    unigrams[:] = words
    words *= MULTIPLIER
    words >>= _BIGRAM_SHIFT
    # The last word, a line feed, stands before the first too.
    np.add(unigrams[1:], words[:-1], out=bigrams[1:])
    np.add(unigrams[:1], words[-1:], out=bigrams[:1])
    return hash_to_slots(keys, _SLOT_BITS)
