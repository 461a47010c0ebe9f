"""Read a model's stored tensors by their own names, checking the shapes that its config implies."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, deserialize, safe_open

from onmt_modular.errors import ModularError, is_installed
from onmt_modular.weights.architecture import Array, Arrays
from onmt_modular.weights.stored.torch_files import load_tensors


class Tensors:
    """A model's tensors as float32 arrays. A missing or misshapen one gives a message."""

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
        """Return the first of these tied tensors that the file has kept."""
        return self.get(next((name for name in names if name in self), names[0]), *shape)

    def get_or(self, name: str, tied: Array) -> Array:
        """Return the tensor, or `tied` if the file leaves it out or holds an equal copy."""
        found = self.get(name, *tied.shape) if name in self else tied
        return tied if found is tied or np.array_equal(found, tied) else found

    def module(self, ours: str, theirs: list[str], *shape: int, bias: bool) -> Arrays:
        """Return the weight and bias of the modules `theirs`, stacked and named `ours`."""

        def stacked(kind: str, *shape: int) -> Array:
            parts = [self.get(f"{name}.{kind}", *shape) for name in theirs]
            return parts[0] if len(parts) == 1 else np.concatenate(parts)

        arrays = {f"{ours}.weight": stacked("weight", *shape)}
        if bias:
            arrays[f"{ours}.bias"] = stacked("bias", shape[0])
        return arrays


def as_arrays(tensors: Mapping[str, Any]) -> Arrays:
    """Convert torch tensors to float32 arrays."""
    return {name: value.detach().float().numpy() for name, value in tensors.items()}


def read_arrays(file: Path) -> Arrays:
    """Read a `.bin` or safetensors file as float32 arrays."""
    if file.suffix == ".bin":
        return as_arrays(load_tensors(file))
    try:
        return _map_with_torch(file) if is_installed("torch") else _read_with_numpy(file)
    except SafetensorError as error:
        raise ModularError(f"{file} is damaged: {error}") from None


def _map_with_torch(file: Path) -> Arrays:
    """Map the file into memory, so that float32 weights are not copied."""
    with safe_open(file, framework="pt") as stored:
        names = stored.keys()
        return {name: stored.get_tensor(name).float().numpy() for name in names}


def _read_with_numpy(file: Path) -> Arrays:
    with safe_open(file, framework="np") as stored:
        names = stored.keys()
        in_bfloat16 = {name for name in names if stored.get_slice(name).get_dtype() == "BF16"}
        arrays = {
            name: stored.get_tensor(name).astype(np.float32, copy=False)
            for name in names
            if name not in in_bfloat16
        }
    if in_bfloat16:  # numpy has no such type, but its 16 bits are the upper half of a float32
        for name, tensor in deserialize(file.read_bytes()):
            if name in in_bfloat16:
                bits = np.frombuffer(tensor["data"], "<u2").astype(np.uint32) << 16
                arrays[name] = bits.view(np.float32).reshape(tensor["shape"])
    return arrays
