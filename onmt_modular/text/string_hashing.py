"""Hashing short byte strings into a table, a whole buffer at a time.

A string of up to eight bytes is read as one 64-bit integer, so any script works and no tokenizer is
needed. Stored routing profiles and the domain filter's scores depend on every detail of this hash.
"""

import numpy as np
from numpy.typing import NDArray

WINDOW_BYTES = 8
# 2**64 over the golden ratio, as in Fibonacci hashing.
MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# PREFIX_MASKS[n] keeps the first n bytes of a window.
PREFIX_MASKS = np.array([(1 << 8 * size) - 1 for size in range(WINDOW_BYTES + 1)], np.uint64)

_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def unify_digits(text: bytes) -> bytes:
    """Replace each ASCII digit by 0, since a number's shape says more than its value."""
    return text.translate(_DIGITS_TO_ZERO)


def byte_windows(buffer: bytes) -> NDArray[np.uint64]:
    """Return a view whose item i is the eight bytes from i on, as a little-endian integer."""
    return np.ndarray(max(0, len(buffer) - WINDOW_BYTES + 1), "<u8", buffer, strides=(1,))


def hash_to_slots(keys: NDArray[np.uint64], bits: int) -> NDArray[np.int64]:
    """Return each key's slot in a table of 2**bits. This overwrites `keys`, to spare a copy."""
    keys *= MULTIPLIER
    keys >>= np.uint64(64 - bits)
    return keys.view(np.int64)
