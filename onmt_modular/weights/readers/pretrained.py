"""A model folder as `transformers` saves it, local or from the Hugging Face hub."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from onmt_modular.errors import ModularError, require
from onmt_modular.weights.architecture import Activation, Arrays
from onmt_modular.weights.hub import HubError, cached_snapshots, download_snapshot, repair_snapshot
from onmt_modular.weights.readers.tensors import Tensors, read_arrays

_HUB_NAME = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_TOKENIZER_FILES = ["*.model", "*.spm", "merges.txt", "tokenizer.json", "vocab.txt"]
_SMALL_FILES = [
    "config.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "*vocab.json",
    *_TOKENIZER_FILES,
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


Result = TypeVar("Result")


@dataclass
class Pretrained:
    """A model's local files: a user's folder, or a snapshot in the hub's cache."""

    name: str  # a hub name or an absolute path
    revision: str | None
    folder: Path
    _repaired: bool = field(default=False, init=False)

    @classmethod
    def find(
        cls, name: str, revision: str | None = None, check: Callable[["Pretrained"], object] = id
    ) -> "Pretrained":
        """Open a folder or a hub model, downloading it if need be.

        `check` may refuse a model by its config, before its weights are downloaded.
        """
        folder = Path(name).expanduser()
        if folder.is_dir():
            found = cls(str(folder.resolve()), None, folder)
            check(found)
            return found
        if folder.suffix == ".pt":
            raise ModularError(f"The model {name} does not exist.")
        if not _HUB_NAME.fullmatch(name):
            raise _not_a_model(name)
        snapshot = _cached_snapshot(name, revision) or _download_model(name, revision, check)
        found = cls(name, snapshot.name, snapshot)
        found.read_or_repair(lambda: check(found))
        return found

    def read_or_repair(self, read: Callable[[], Result]) -> Result:
        """Call `read`, and once more if it failed on a cached download that could be repaired."""
        try:
            return read()
        except ModularError:
            if not self.repair():
                raise
        return read()

    def repair(self) -> bool:
        """Download damaged files again, and return whether there were any.

        This reads every file, so it is tried only once.
        """
        if self.revision is None or self._repaired:
            return False
        self._repaired = True
        return repair_snapshot(self.name, self.folder)

    @cached_property
    def config(self) -> dict[str, Any]:
        return self.json("config.json")

    @cached_property
    def tokenizer_config(self) -> dict[str, Any]:
        return self.json("tokenizer_config.json") if self.has("tokenizer_config.json") else {}

    def json(self, file_name: str) -> dict[str, Any]:
        try:
            return dict(json.loads(self.read(file_name)))
        except (ValueError, TypeError, RecursionError) as error:
            raise ModularError(f"{self.name}: {file_name} is not valid JSON ({error}).") from None

    def has(self, file_name: str) -> bool:
        return (self.folder / file_name).is_file()

    def read(self, file_name: str) -> bytes:
        if not self.has(file_name):
            raise ModularError(f"The model {self.name} has no {file_name}.")
        return (self.folder / file_name).read_bytes()

    def activation(self, name: str) -> Activation:
        """Return our name for one of the activation functions of `transformers`."""
        if name not in _ACTIVATIONS:
            raise ModularError(f"{self.name}: the activation '{name}' is not supported.")
        return _ACTIVATIONS[name]

    def tensors(self) -> Tensors:
        files = _weight_files(self.folder)
        if not files:
            raise ModularError(f"{self.name} has no model.safetensors or pytorch_model.bin.")
        arrays: Arrays = {}
        for file in files:
            arrays |= read_arrays(file)
        return Tensors(self.name, arrays)

    @cached_property
    def auto_tokenizer(self) -> Any:
        """The tokenizer of `transformers`, for families whose special tokens are in its code.

        The other families avoid it, because it is slow to import and to load.
        """
        require("transformers", f"The tokenizer of {self.name}")
        from transformers import AutoTokenizer

        try:
            return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        except Exception as error:  # its errors have no common base
            raise ModularError(
                f"The tokenizer of {self.name} does not load: {_first_line(error)}"
            ) from None


def _not_a_model(name: str) -> ModularError:
    return ModularError(f"The model {name} is neither a model folder nor a hub name.")


def _weight_files(folder: Path) -> list[Path]:
    """List the weight files in the best format that the folder has."""
    for pattern in _WEIGHT_FILES:
        # `is_file` leaves out a link whose blob was deleted from the cache.
        if files := sorted(filter(Path.is_file, folder.glob(pattern))):
            return files
    return []


def _cached_snapshot(name: str, revision: str | None) -> Path | None:
    """Return the folder of this revision if the cache has all of it."""
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
    except errors.HFValidationError:
        raise _not_a_model(name) from None
    if isinstance(config, str) and _is_complete(Path(config).parent):
        return Path(config).parent
    return None


def _download_model(name: str, revision: str | None, check: Callable[[Pretrained], object]) -> Path:
    """Download a model and return its folder. Offline, any cached revision may stand in."""
    try:
        snapshot = download_snapshot(name, revision, _SMALL_FILES)
        partial = Pretrained(name, snapshot.name, snapshot)
        partial.read_or_repair(lambda: check(partial))
        for pattern in _WEIGHT_FILES:  # after the tokenizer, so a folder with weights is complete
            if not _has_all_weights(snapshot):
                snapshot = download_snapshot(name, revision, [pattern])
    except HubError:
        if revision is None and (other := _any_cached_snapshot(name)):
            return other
        raise
    if revision is None and not _is_complete(snapshot):  # offline, the client returns what it has
        return _any_cached_snapshot(name) or snapshot
    return snapshot


def _any_cached_snapshot(name: str) -> Path | None:
    """Return the latest complete revision in the cache.

    A zoo's module downloads its backbone by commit, and the hub's client does not find that as
    `main`.
    """
    return next(filter(_is_complete, cached_snapshots(name)), None)


def _is_complete(folder: Path) -> bool:
    has_tokenizer = any(any(folder.glob(pattern)) for pattern in _TOKENIZER_FILES)
    return has_tokenizer and (folder / "config.json").is_file() and _has_all_weights(folder)


def _has_all_weights(folder: Path) -> bool:
    weights = _weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    return len(weights) == (int(shards[1]) if shards else 1)


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
