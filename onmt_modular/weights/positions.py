"""Sinusoidal position tables, in the three layouts that toolkits use."""

from typing import Literal

import numpy as np

from onmt_modular.weights.architecture import Array

_WAVELENGTH_BASE = 10000  # Vaswani et al. (2017)


def sinusoids(count: int, width: int, layout: Literal["interleaved", "marian", "fairseq"]) -> Array:
    """Return a [count, width] table of position encodings.

    Marian and fairseq put all sines before all cosines, and fairseq's wavelengths reach one step
    further.
    """
    half = width // 2
    exponents = np.arange(half) / (half - 1 if layout == "fairseq" else half)
    angles = np.arange(count)[:, None] / _WAVELENGTH_BASE**exponents
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=2 if layout == "interleaved" else 1)
    return waves.reshape(count, width).astype(np.float32)
