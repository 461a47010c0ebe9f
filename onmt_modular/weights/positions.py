"""Sinusoidal position tables, in the three layouts that toolkits use."""

from typing import Literal

import numpy as np

from onmt_modular.weights.architecture import Array


def sinusoids(count: int, width: int, layout: Literal["interleaved", "marian", "fairseq"]) -> Array:
    """Marian and fairseq put all sines first; fairseq's wavelengths reach one step further."""
    half = width // 2
    exponents = np.arange(half) / (half - 1 if layout == "fairseq" else half)
    angles = np.arange(count)[:, None] / 10000**exponents
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2 if layout == "interleaved" else 1)
    return waves.reshape(count, width).astype(np.float32)
