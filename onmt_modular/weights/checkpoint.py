"""The `.pt` file that training writes: Trans, its training state, and a backbone's reference."""

import io
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError, check_version
from onmt_modular.storage import StrPath, whole_file
from onmt_modular.weights.module import Module
from onmt_modular.weights.pickles import check_torch_file, load_tensors

_FORMAT = "onmt_modular_checkpoint"
_VERSION = 1


@dataclass(frozen=True)
class Checkpoint:
    module: Module
    record: dict[str, Any] = field(default_factory=dict)  # options, data, step and valid scores
    state: dict[str, Any] | None = None  # what resuming needs; tensors and plain data only

    def save(self, path: StrPath) -> None:
        import torch

        content = {
            _FORMAT: _VERSION,  # first, so that `is_checkpoint` need not unpickle
            **self.module.describe(),
            "trans": {name: torch.from_numpy(array) for name, array in self.module.trans.items()},
            "record": self.record,
            "state": self.state,
        }
        buffer = io.BytesIO()  # torch reports a full disk obscurely
        torch.save(content, buffer)
        with whole_file(path) as draft:
            draft.write_bytes(buffer.getbuffer())

    @classmethod
    def load(cls, path: StrPath) -> "Checkpoint":
        check_torch_file(path)
        if not is_checkpoint(path):
            raise ModularError(f"{path} is not a checkpoint of a module on a `backbone`.")
        content = load_tensors(path)
        check_version(content.get(_FORMAT), _VERSION, path)
        trans = {name: tensor.float().numpy() for name, tensor in content["trans"].items()}
        return cls(Module.from_description(content, trans), content["record"], content["state"])


def is_checkpoint(path: StrPath) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            pickled = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(pickled) as file:
                return _FORMAT.encode() in file.read(64)
    except (OSError, zipfile.BadZipFile, StopIteration):
        return False


def average(paths: Sequence[StrPath]) -> Checkpoint:
    """The mean of several checkpoints' Trans weights."""
    checkpoints = [Checkpoint.load(path) for path in paths]
    modules = [checkpoint.module for checkpoint in checkpoints]
    kinds = [(module.backbone.sha256, module.direction, set(module.trans)) for module in modules]
    for path, kind in zip(paths, kinds, strict=True):
        if kind != kinds[0]:
            raise ModularError(f"{path} and {paths[0]} differ in backbone, direction or depth.")
    trans = {
        name: np.stack([module.trans[name] for module in modules]).mean(0)
        for name in modules[0].trans
    }
    return Checkpoint(replace(modules[0], trans=trans), checkpoints[-1].record)
