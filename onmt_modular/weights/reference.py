"""How a module refers to its backbone: by name, and by a hash of the weights."""

import hashlib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from onmt_modular.hardware import available_cores
from onmt_modular.weights.architecture import Array, Weights, map_tied


@dataclass(frozen=True)
class BackboneReference:
    """A backbone's hub name, zoo name or path. Only a hub model has a `revision`."""

    name: str
    revision: str | None
    sha256: str

    def __str__(self) -> str:
        return f"{self.name} ({self.sha256[:12]})"


def content_hash(weights: Weights) -> str:
    """Return a SHA-256 of the arrays, which depends on neither path nor file format."""
    # Position tables may be computed, and then their last digits depend on the platform.
    arrays = {
        name: array for name, array in weights.arrays.items() if not name.endswith(".positions")
    }
    with ThreadPoolExecutor(available_cores()) as pool:
        digests = map_tied(arrays, lambda name: pool.submit(_digest, arrays[name]))
    listed = (name.encode() + digests[name].result() for name in sorted(arrays))
    return hashlib.sha256(b"".join(listed)).hexdigest()


def _digest(array: Array) -> bytes:
    return hashlib.sha256(np.ascontiguousarray(array).data).digest()
