"""A model folder as `transformers` saves it, local or from the Hugging Face hub."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from onmt_modular.errors import ModularError
from onmt_modular.weights.architecture import Activation, Array, Arrays
from onmt_modular.weights.pickles import load_tensors

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_SMALL_FILES = ["config.json", "tokenizer_config.json", "vocab.json", "spiece.model", "*.spm"]
_WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")  # in order of preference
_ACTIVATIONS: dict[str, Activation] = {
    "relu": "relu",
    "gelu": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "silu": "silu",
    "swish": "silu",
}


@dataclass(frozen=True)
class Pretrained:
    name: str  # a hub name or an absolute path
    revision: str | None
    folder: Path

    @classmethod
    def find(cls, name: str, revision: str | None = None) -> "Pretrained":
        folder = Path(name).expanduser()
        if folder.is_dir():
            return cls(str(folder.resolve()), None, folder)
        if folder.exists() or not _HUB_NAME.fullmatch(name):
            raise ModularError(f"The backbone {name} is neither a model folder nor a hub name.")
        snapshot = _hub_snapshot(name, revision)
        return cls(name, snapshot.name, snapshot)

    def json(self, file_name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.file(file_name).read_bytes()))
        except (ValueError, TypeError) as error:
            raise ModularError(f"{self.name}: {file_name} is not valid JSON ({error}).") from None

    def file(self, file_name: str) -> Path:
        if not (self.folder / file_name).is_file():
            raise ModularError(f"The backbone {self.name} has no {file_name}.")
        return self.folder / file_name

    def activation(self, name: str) -> Activation:
        if name not in _ACTIVATIONS:
            raise ModularError(f"{self.name}: the activation '{name}' is not supported.")
        return _ACTIVATIONS[name]

    def has(self, name: str) -> bool:
        return name in self._tensors

    def tensor(self, name: str, *shape: int) -> Array:
        """A stored tensor, which must have the shape that the config implies."""
        if not self.has(name):
            raise ModularError(f"The backbone {self.name} lacks the tensor {name}.")
        found = self._tensors[name]
        if found.shape != shape:
            raise ModularError(
                f"{self.name}: the tensor {name} is {found.shape}, but its config implies {shape}."
            )
        return found

    def tensor_or(self, name: str, tied: Array) -> Array:
        """A tensor that files leave out, or repeat, when it is tied to another."""
        found = self.tensor(name, *tied.shape) if self.has(name) else tied
        return tied if found is tied or np.array_equal(found, tied) else found

    def stacked(self, names: list[str], *shape: int) -> Array:
        parts = [self.tensor(name, *shape) for name in names]
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    @cached_property
    def _tensors(self) -> Arrays:
        files = _weight_files(self.folder)
        if not files:
            raise ModularError(f"{self.name} has no model.safetensors or pytorch_model.bin.")
        return {name: array for file in files for name, array in _read(file).items()}


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHT_FILES)), [])


def _read(file: Path) -> Arrays:
    if file.suffix == ".bin":
        return {name: value.detach().float().numpy() for name, value in load_tensors(file).items()}
    try:
        with safe_open(file, framework="pt") as stored:  # numpy has no bfloat16
            return {name: stored.get_tensor(name).float().numpy() for name in stored.keys()}  # noqa: SIM118
    except SafetensorError as error:
        raise ModularError(f"{file} is damaged: {error}") from None


def _hub_snapshot(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if isinstance(config, str) and _is_complete(Path(config).parent):
        return Path(config).parent
    try:
        # Tokenizer files first, so that a folder with weights is complete.
        folder = Path(snapshot_download(name, revision=revision, allow_patterns=_SMALL_FILES))
        for pattern in _WEIGHT_FILES:
            if not _weight_files(folder):
                snapshot_download(name, revision=revision, allow_patterns=[pattern])
    except Exception as error:  # the hub client's errors have no common base across its versions
        reason = str(error).strip().splitlines()[0]
        raise ModularError(
            f"The backbone {name} is not a folder here, and downloading it failed: {reason}"
        ) from None
    return folder


def _is_complete(folder: Path) -> bool:
    weights = _weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    has_tokenizer = any(folder.glob("*.model")) or any(folder.glob("*.spm"))
    return has_tokenizer and len(weights) == (int(shards[1]) if shards else 1)
