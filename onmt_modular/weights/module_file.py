"""Trans as a small safetensors file. Matrices have 8 bits and a scale for each row.

That is CTranslate2's own rounding, so the default int8 export loses nothing further.
"""

import numpy as np
from safetensors.numpy import load, save

from onmt_modular.weights.architecture import Arrays

_SCALE = ".scale"


def pack_trans(trans: Arrays) -> bytes:
    stored = {name: array for name, array in trans.items() if array.ndim != 2}
    levels = {}
    for name in trans.keys() - stored.keys():
        scale = np.abs(trans[name]).max(axis=1, keepdims=True) / np.float32(127)
        levels[name] = np.rint(trans[name] / np.where(scale > 0, scale, 1)).astype(np.int8)
        stored[name + _SCALE] = scale
    return bytes(save({**stored, **levels}))


def unpack_trans(content: bytes) -> Arrays:
    stored = load(content)
    return {
        name: array.astype(np.float32) * stored.get(name + _SCALE, np.float32(1))
        for name, array in stored.items()
        if not name.endswith(_SCALE)
    }
