"""From a MODEL argument to a checkpoint or a module.

Loading weights needs numpy, which translating from the cache does not, so those imports wait.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath
from onmt_modular.weights.exported import ExportDescription, is_export
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.index import is_name

if TYPE_CHECKING:
    from onmt_modular.weights.backbone import Backbone
    from onmt_modular.weights.checkpoint import Checkpoint
    from onmt_modular.weights.module import Module


def is_zoo_name(model: StrPath) -> bool:
    """Inside a zoo's own folder, `en-de/law` is also a path, but not that of a model."""
    path = Path(model)
    return is_name(os.fspath(model)) and not path.is_file() and not is_export(path)


def load_checkpoint(model: StrPath, catalog: ZooCatalog | None = None) -> "Checkpoint":
    """A checkpoint file, or a zoo's module as a checkpoint with no training state."""
    from onmt_modular.weights.checkpoint import Checkpoint

    if is_zoo_name(model):
        entry = (catalog or ZooCatalog()).find(os.fspath(model))
        return Checkpoint(entry.module(), whole=entry.whole_model() if entry.is_whole else None)
    if Path(model).is_dir():
        raise ModularError(f"{model} is a folder. This needs a checkpoint or a zoo name.")
    return Checkpoint.load(model)


def load_module(
    model: StrPath, catalog: ZooCatalog, backbone: str | None = None
) -> tuple["Module", "Backbone"]:
    """A model that translates, with the backbone that it runs on."""
    from onmt_modular.zoo.backbones import backbone_of

    checkpoint = load_checkpoint(model, catalog)
    if checkpoint.only_denoises:
        raise ModularError(
            f"{model} has only learnt to denoise. Name it as the `backbone` of a training config."
        )
    return checkpoint.module, backbone_of(checkpoint, catalog, backbone)


def model_languages(model: StrPath) -> tuple[str, str]:
    if is_zoo_name(model):
        source, target = os.fspath(model).partition("/")[0].split("-")
        return source, target
    if Path(model).is_dir():
        direction = ExportDescription.load(Path(model)).direction
    else:
        direction = load_checkpoint(model).module.direction
    return direction.source, direction.target
