"""The `.pt` file that training writes: Trans and its backbone's reference, or a whole model."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError, check_version
from onmt_modular.storage import StrPath, atomic_write
from onmt_modular.weights.architecture import Arrays, map_tied
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.reference import BackboneReference, content_hash
from onmt_modular.weights.stored.torch_files import (
    ZIP_ERRORS,
    check_checksums,
    check_torch_file,
    load_tensors,
    load_without_tensors,
    open_pickle,
)
from onmt_modular.weights.stored.whole_model import WholeModel

_FORMAT = "onmt_modular_checkpoint"
_VERSION = 2
_HEAD_BYTES = 256  # these hold the format's name, after the header of the first zip member


@dataclass(frozen=True)
class Checkpoint:
    """A saved step of training: the model, a record of the run, and the state to resume from."""

    module: TransModule
    record: dict[str, Any] = field(default_factory=dict)  # options, data, step and valid scores
    state: dict[str, Any] | None = None  # what resuming needs; tensors and plain data only
    whole: WholeModel | None = None  # if set, there is no Trans and this file is the backbone

    def with_weights(self, arrays: Arrays) -> "Checkpoint":
        """Return a copy in which these arrays replace the trained ones."""
        if self.whole is None:
            return replace(self, module=replace(self.module, trans=arrays))
        weights = replace(self.whole.trained, arrays=arrays)
        module = replace(self.module, backbone=BackboneReference("", None, content_hash(weights)))
        return replace(self, module=module, whole=replace(self.whole, trained=weights))

    @property
    def only_denoises(self) -> bool:
        """Whether this is a pretrained model that has not learnt to translate."""
        return self.whole is not None and not self.whole.translates(self.module.direction)

    @property
    def trained(self) -> Arrays:
        """The arrays that training changes: Trans's, or all of a whole model's."""
        return self.whole.trained.arrays if self.whole else self.module.trans

    def save(self, path: StrPath) -> None:
        import torch

        content: dict[str, Any] = {
            _FORMAT: _VERSION,  # first, so that `is_checkpoint` need not unpickle
            **self.module.describe(),
            "trans": {name: torch.from_numpy(array) for name, array in self.module.trans.items()},
            "record": self.record,
            "state": self.state,
        }
        if self.whole:
            content["backbone"]["name"] = ""  # stands for this file, which may be moved
            # Files are stored as tensors, since unpickling bytes would need a function call.
            content["whole"] = {
                name: torch.frombuffer(bytearray(file), dtype=torch.uint8)
                for name, file in self.whole.pack().items()
            }
        with atomic_write(path) as draft, open(draft, "wb") as file:
            try:
                torch.save(content, file)
            except RuntimeError as error:  # torch hides a full disk behind an error of its own
                raise error.__context__ or error from None

    @classmethod
    def load(cls, path: StrPath) -> "Checkpoint":
        _require_checkpoint(path)
        content = load_tensors(path)
        check_version(content.get(_FORMAT), _VERSION, path)
        trans = {name: tensor.float().numpy() for name, tensor in content["trans"].items()}
        module = TransModule.from_description(content, trans)
        whole = None
        if files := content.get("whole"):
            whole = WholeModel.unpack(lambda name: files[name].numpy().tobytes(), path)
            module = replace(module, backbone=replace(module.backbone, name=os.path.realpath(path)))
        return cls(module, content["record"], content["state"], whole)


def is_checkpoint(path: StrPath) -> bool:
    """Return whether the file is a checkpoint of ours, even a damaged one."""
    if not os.path.isfile(path):
        return False
    with suppress(*ZIP_ERRORS), open_pickle(path) as pickled:
        return _FORMAT.encode() in pickled.read(_HEAD_BYTES)
    with suppress(OSError), open(path, "rb") as file:
        head = file.read(_HEAD_BYTES)
        return head.startswith(b"PK") and _FORMAT.encode() in head
    return False


def load_checkpoint_metadata(path: StrPath) -> Checkpoint:
    """Read a checkpoint's description, record and state, but none of its tensors."""
    _require_checkpoint(path)
    content = load_without_tensors(path)
    check_version(content.get(_FORMAT), _VERSION, path)
    return Checkpoint(
        TransModule.from_description(content, {}), content["record"], content["state"]
    )


def _require_checkpoint(path: StrPath) -> None:
    check_torch_file(path)
    if not is_checkpoint(path):
        check_checksums(path)
        raise ModularError(f"{path} is not a checkpoint of a module on a `backbone`.")


def average(paths: Sequence[StrPath]) -> Checkpoint:
    """Return the last checkpoint, with the mean of all the checkpoints' trained weights."""
    checkpoints = [replace(Checkpoint.load(path), state=None) for path in paths]
    for path, checkpoint in zip(paths, checkpoints, strict=True):
        if _signature(checkpoint) != _signature(checkpoints[0]):
            raise ModularError(f"{path} and {paths[0]} differ in backbone, direction or depth.")

    def mean(name: str) -> Any:
        return np.stack([checkpoint.trained[name] for checkpoint in checkpoints]).mean(0)

    last = checkpoints[-1]
    return last.with_weights(map_tied(last.trained, mean))


def _signature(checkpoint: Checkpoint) -> object:
    """Return what must be equal in checkpoints that are averaged."""
    shapes = {name: array.shape for name, array in checkpoint.trained.items()}
    origin = checkpoint.whole.vocabulary if checkpoint.whole else checkpoint.module.backbone.sha256
    return origin, checkpoint.module.direction, shapes
