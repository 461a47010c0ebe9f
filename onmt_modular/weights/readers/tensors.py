"""A model's stored tensors under their own names, read with the shapes that its options imply."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from onmt_modular.errors import ModularError
from onmt_modular.weights.architecture import Array, Arrays
from onmt_modular.weights.pickles import load_tensors


class Tensors:
    def __init__(self, model_name: str, arrays: Arrays) -> None:
        self._model_name, self._arrays = model_name, arrays

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def renamed(self, new_name: Callable[[str], str]) -> "Tensors":
        return Tensors(self._model_name, {new_name(n): array for n, array in self._arrays.items()})

    def get(self, name: str, *shape: int) -> Array:
        if name not in self:
            raise ModularError(f"The backbone {self._model_name} lacks the tensor {name}.")
        found = self._arrays[name]
        if found.shape != shape:
            raise ModularError(
                f"{self._model_name}: the tensor {name} is {found.shape}, "
                f"but its config implies {shape}."
            )
        return found

    def first(self, names: list[str], *shape: int) -> Array:
        """Of tied tensors, a file may keep any one."""
        return self.get(next((name for name in names if name in self), names[0]), *shape)

    def get_or(self, name: str, tied: Array) -> Array:
        """A tensor that files leave out, or repeat, when it is tied to another."""
        found = self.get(name, *tied.shape) if name in self else tied
        return tied if found is tied or np.array_equal(found, tied) else found

    def module(self, ours: str, theirs: list[str], *shape: int, bias: bool) -> Arrays:
        """The weight and bias of one module, or of several of that shape stacked into one."""

        def stacked(kind: str, *shape: int) -> Array:
            parts = [self.get(f"{name}.{kind}", *shape) for name in theirs]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        found = {f"{ours}.weight": stacked("weight", *shape)}
        return found | ({f"{ours}.bias": stacked("bias", shape[0])} if bias else {})


def as_arrays(tensors: Mapping[str, Any]) -> Arrays:
    return {name: value.detach().float().numpy() for name, value in tensors.items()}


def read_arrays(file: Path) -> Arrays:
    if file.suffix == ".bin":
        return as_arrays(load_tensors(file))
    try:
        with safe_open(file, framework="pt") as stored:  # numpy has no bfloat16
            return {name: stored.get_tensor(name).float().numpy() for name in stored.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ModularError(f"{file} is damaged: {error}") from None
