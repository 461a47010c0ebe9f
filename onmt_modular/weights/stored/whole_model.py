"""A whole model: one whose encoder and decoder were trained here, stored with its tokenizer."""

import json
from collections.abc import Callable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from safetensors.numpy import load, save

from onmt_modular.errors import ModularError, check_version
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import Tokenizer, TokenizerSettings
from onmt_modular.weights.architecture import Architecture, Arrays, ModelKind, Weights

DESCRIPTION, ARRAYS = "backbone.json", "backbone.safetensors"
_VERSION = 1


@dataclass(frozen=True)
class WholeModel:
    """A self-contained model, which can serve as a backbone."""

    trained: Weights
    settings: dict[Direction, TokenizerSettings]  # for each direction that it can be asked for
    files: dict[str, bytes]
    vocabulary: list[str]
    source_vocabulary: list[str]
    translated: list[Direction]  # empty if it has only learnt to denoise

    def weights(self) -> Weights:
        return self.trained

    def tokenizer(self, direction: Direction) -> Tokenizer:
        alike = [known for known in self.settings if known.is_like(direction)]
        if not alike:
            known = ", ".join(dict.fromkeys(each.source for each in self.settings))
            if len(self.settings) == 1:
                raise ModularError(
                    f"This needs {direction}; the model takes {min(map(str, self.settings))} only."
                )
            raise ModularError(f"The backbone cannot take {direction}. Its languages: {known}.")
        settings = self.settings.get(direction, self.settings[alike[0]])
        return Tokenizer(settings, self.files, self.vocabulary, self.source_vocabulary)

    def translates(self, direction: Direction) -> bool:
        return any(map(direction.is_like, self.translated))

    def pack(self) -> dict[str, bytes]:
        """Return its files by name, as both a checkpoint and a zoo store them."""
        arrays = self.trained.arrays
        owners: dict[int, str] = {}  # tied arrays are stored once, under their first name
        stored_as = {name: owners.setdefault(id(arrays[name]), name) for name in sorted(arrays)}
        description = {
            "format_version": _VERSION,
            "architecture": _describe_architecture(self.trained.architecture),
            "tied": {name: owner for name, owner in stored_as.items() if name != owner},
            "tokenizers": [[asdict(key), asdict(value)] for key, value in self.settings.items()],
            "translated": [asdict(direction) for direction in self.translated],
            "vocabulary": self.vocabulary,
            "source_vocabulary": self.source_vocabulary,
        }
        distinct = {name: np.ascontiguousarray(arrays[name]) for name in owners.values()}
        return {**self.files, DESCRIPTION: json.dumps(description).encode(), ARRAYS: save(distinct)}

    @classmethod
    def unpack(cls, read: Callable[[str], bytes], name: object) -> "WholeModel":
        """Load a model from the files that `read` returns. `name` is for messages."""
        description = json.loads(read(DESCRIPTION))
        check_version(description["format_version"], _VERSION, name)
        arrays = load(read(ARRAYS))
        arrays |= {alias: arrays[owner] for alias, owner in description["tied"].items()}
        settings = {Direction(**k): TokenizerSettings(**v) for k, v in description["tokenizers"]}
        file_names = {file for each in settings.values() for file in each.file_names}
        return cls(
            Weights(_read_architecture(description["architecture"], arrays), arrays),
            settings,
            {file: read(file) for file in file_names},
            description["vocabulary"],
            description["source_vocabulary"],
            [Direction(**direction) for direction in description["translated"]],
        )


def _describe_architecture(architecture: Architecture) -> dict[str, Any]:
    """Return the stored fields. Version 1 has no `kind`, and its first readers would refuse one."""
    return {name: value for name, value in asdict(architecture).items() if name != "kind"}


def _read_architecture(fields: dict[str, Any], arrays: Arrays) -> Architecture:
    """Restore the `kind` too: in version 1, only the alignment model has a prediction head."""
    kind: ModelKind = "alignment" if "decoder.head.dense.weight" in arrays else "transformer"
    return Architecture(**fields, kind=kind)
