"""How a module names its backbone: by place, and by a hash of the weights."""

import hashlib
from dataclasses import dataclass

import numpy as np

from onmt_modular.weights.architecture import Weights


@dataclass(frozen=True)
class BackboneReference:
    name: str
    revision: str | None
    sha256: str

    def __str__(self) -> str:
        return f"{self.name} ({self.sha256[:12]})"


def content_hash(weights: Weights) -> str:
    """It survives moving a model, and saving it in another format."""
    total = hashlib.sha256()
    digests: dict[int, bytes] = {}  # tied arrays are hashed once
    for name, array in sorted(weights.arrays.items()):
        if name.endswith(".positions"):  # may be computed, with a platform's last digits
            continue
        if id(array) not in digests:
            digests[id(array)] = hashlib.sha256(np.ascontiguousarray(array).data).digest()
        total.update(name.encode() + digests[id(array)])
    return total.hexdigest()
