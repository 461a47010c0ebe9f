"""A model folder as `transformers` saves it, local or from the Hugging Face hub."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.weights.architecture import Activation
from onmt_modular.weights.readers.tensors import Tensors, read_arrays

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_TOKENIZER_FILES = ["*.model", "*.spm", "merges.txt", "tokenizer.json", "vocab.txt"]
_SMALL_FILES = [
    *("config.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"),
    *("*vocab.json", *_TOKENIZER_FILES),
]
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
    def find(
        cls, name: str, revision: str | None = None, check: Callable[["Pretrained"], object] = id
    ) -> "Pretrained":
        """`check` may refuse a model by its config, before its weights are downloaded."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            check(found := cls(str(folder.resolve()), None, folder))
            return found
        if folder.suffix == ".pt":
            raise ModularError(f"The model {name} does not exist.")
        if not _HUB_NAME.fullmatch(name):
            raise ModularError(f"The model {name} is neither a model folder nor a hub name.")
        snapshot = _cached_snapshot(name, revision)
        check(cls(name, None, snapshot or _download(name, revision, _SMALL_FILES)))
        for pattern in _WEIGHT_FILES:  # after the tokenizer, so a folder with weights is complete
            if not (snapshot and _weight_files(snapshot)):
                snapshot = _download(name, revision, [pattern])
        assert snapshot is not None
        return cls(name, snapshot.name, snapshot)

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.json("config.json")

    @cached_property
    def tokenizer_config(self) -> dict[str, Any]:
        return self.json("tokenizer_config.json") if self.has("tokenizer_config.json") else {}

    def json(self, file_name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.read(file_name)))
        except (ValueError, TypeError) as error:
            raise ModularError(f"{self.name}: {file_name} is not valid JSON ({error}).") from None

    def has(self, file_name: str) -> bool:
        return (self.folder / file_name).is_file()

    def read(self, file_name: str) -> bytes:
        if not self.has(file_name):
            raise ModularError(f"The model {self.name} has no {file_name}.")
        return (self.folder / file_name).read_bytes()

    def activation(self, name: str) -> Activation:
        if name not in _ACTIVATIONS:
            raise ModularError(f"{self.name}: the activation '{name}' is not supported.")
        return _ACTIVATIONS[name]

    def tensors(self) -> Tensors:
        files = _weight_files(self.folder)
        if not files:
            raise ModularError(f"{self.name} has no model.safetensors or pytorch_model.bin.")
        return Tensors(self.name, {n: a for file in files for n, a in read_arrays(file).items()})

    @cached_property
    def auto_tokenizer(self) -> Any:
        """Slow to import and load, so only for families whose special tokens live in its code."""
        from transformers import AutoTokenizer

        try:
            return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        except Exception as error:  # its errors have no common base
            raise ModularError(
                f"The tokenizer of {self.name} does not load: {_first_line(error)}"
            ) from None


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHT_FILES)), [])


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    from huggingface_hub import try_to_load_from_cache

    config = try_to_load_from_cache(name, "config.json", revision=revision)
    is_complete = isinstance(config, str) and _is_complete(Path(config).parent)
    return Path(str(config)).parent if is_complete else None


def _download(name: str, revision: str | None, patterns: list[str]) -> Path:
    from huggingface_hub import snapshot_download

    try:
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns))
    except Exception as error:  # the hub client's errors have no common base across its versions
        raise ModularError(
            f"The model {name} is not a folder here, and downloading it failed: "
            f"{_first_line(error)}"
        ) from None


def _is_complete(folder: Path) -> bool:
    weights = _weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    has_tokenizer = any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES)
    return has_tokenizer and len(weights) == (int(shards[1]) if shards else 1)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
