"""Store Trans as a small safetensors file, with int8 matrices and a scale for each row.

That is CTranslate2's own quantisation, so the default int8 export loses nothing further.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load, save

from onmt_modular.weights.architecture import Arrays

_SCALE = ".scale"
_INT8_MAX = 127


def pack_trans(trans: Arrays) -> bytes:
    """Return the file's content. Vectors stay in float32."""
    stored: dict[str, NDArray[Any]] = {}
    for name, array in trans.items():
        if array.ndim == 2:
            scale = np.abs(array).max(axis=1, keepdims=True) / np.float32(_INT8_MAX)
            stored[name] = np.rint(array / np.where(scale > 0, scale, 1)).astype(np.int8)
            stored[name + _SCALE] = scale
        else:
            stored[name] = array
    return bytes(save(stored))


def unpack_trans(content: bytes) -> Arrays:
    """Return a file's arrays in float32."""
    stored = load(content)
    return {
        name: array.astype(np.float32) * stored.get(name + _SCALE, np.float32(1))
        for name, array in stored.items()
        if not name.endswith(_SCALE)
    }
