"""A pretrained encoder and decoder, whatever its family, and the reference that names it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.text.codec import Codec
from onmt_modular.text.tokenizer import Tokenizer
from onmt_modular.weights import marian, t5
from onmt_modular.weights.architecture import Weights
from onmt_modular.weights.languages import Direction
from onmt_modular.weights.pretrained import Pretrained


class Reader(Protocol):
    def read_weights(self, model: Pretrained) -> Weights: ...
    def read_tokenizer(self, model: Pretrained, direction: Direction) -> Tokenizer: ...
    def translates(self, model: Pretrained, direction: Direction) -> bool: ...


_READERS: dict[str, Reader] = {"t5": t5, "marian": marian}


@dataclass(frozen=True)
class BackboneReference:
    name: str
    revision: str | None
    sha256: str

    def __str__(self) -> str:
        return f"{self.name} ({self.sha256[:12]})"


class Backbone:
    def __init__(self, name: str, revision: str | None = None) -> None:
        self._model = Pretrained.find(name, revision)
        family = self._model.json("config.json").get("model_type")
        if family not in _READERS:
            raise ModularError(
                f"The backbone {name} is of type '{family}'. Supported: {', '.join(_READERS)}."
            )
        self._reader = _READERS[family]

    @classmethod
    def matching(cls, wanted: BackboneReference, name: str | None = None) -> "Backbone":
        """The backbone that a module was trained on: where it was then, or under `name`."""
        try:
            found = cls(wanted.name, wanted.revision) if name in (None, wanted.name) else cls(name)
        except ModularError as error:
            hint = " If it has moved, name it with the `backbone` option." * (name is None)
            raise ModularError(f"{error}{hint}") from None
        if found.reference.sha256 != wanted.sha256:
            raise ModularError(
                f"The module was trained on the backbone {wanted} and cannot run on "
                f"{found.reference}, whose weights differ."
            )
        return found

    @cached_property
    def weights(self) -> Weights:
        with self._complete_config():
            return self._reader.read_weights(self._model)

    @cached_property
    def reference(self) -> BackboneReference:
        """The hash is of the weights, so it survives moving and saving in another format."""
        total = hashlib.sha256()
        digests: dict[int, bytes] = {}  # tied arrays are hashed once
        for name, array in sorted(self.weights.arrays.items()):
            if name.endswith(".positions"):  # may be computed, with a platform's last digits
                continue
            if id(array) not in digests:
                digests[id(array)] = hashlib.sha256(np.ascontiguousarray(array).data).digest()
            total.update(name.encode() + digests[id(array)])
        return BackboneReference(self._model.name, self._model.revision, total.hexdigest())

    def codec(self, direction: Direction) -> Codec:
        with self._complete_config():
            tokenizer = self._reader.read_tokenizer(self._model, direction)
        return Codec(tokenizer, direction.target, self.weights.architecture.max_positions)

    def translates(self, direction: Direction) -> bool:
        return self._reader.translates(self._model, direction)

    @contextmanager
    def _complete_config(self) -> Iterator[None]:
        try:
            yield
        except KeyError as error:
            raise ModularError(f"The files of {self._model.name} do not define {error}.") from None
