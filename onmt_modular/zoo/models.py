"""Load what a MODEL argument names: a zoo's entry or a checkpoint.

Loading weights needs numpy, which translating from the cache does not, so those imports wait.
"""

import os
from pathlib import Path
from typing import TYPE_CHECKING

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath
from onmt_modular.weights.stored.export_folder import ExportDescription, is_export
from onmt_modular.zoo.catalog import BASE, ZooCatalog
from onmt_modular.zoo.entry import ZooEntry
from onmt_modular.zoo.index import is_entry_name

if TYPE_CHECKING:
    from onmt_modular.weights.backbone import Backbone
    from onmt_modular.weights.module import TransModule
    from onmt_modular.weights.stored.checkpoint import Checkpoint


def is_zoo_name(model: StrPath) -> bool:
    """Return whether the argument names a zoo's entry, and not a local model.

    Inside a zoo's own folder, `en-de/law` is also a path, but not that of a model.
    """
    path = Path(model)
    return is_entry_name(os.fspath(model)) and not path.is_file() and not is_export(path)


def find_entry(model: StrPath, catalog: ZooCatalog) -> ZooEntry | None:
    """Return the entry that the argument names, or None if it is a path."""
    return catalog.find(os.fspath(model)) if is_zoo_name(model) else None


def missing_model(model: StrPath) -> ModularError:
    """Return the error for an argument that is neither a path nor a zoo's name."""
    plain, has_version, _ = os.fspath(model).partition("@")
    hint = ""
    if has_version and is_entry_name(plain):
        hint = f" A version is a number, as in {plain}@1, and {plain} is the current one."
    elif is_entry_name(base := f"{model}/{BASE}"):
        hint = f" Did you mean '{base}'?"
    return ModularError(
        f"The model {model} does not exist, and is not a name like en-de/law.{hint}"
    )


def load_checkpoint(model: StrPath, catalog: ZooCatalog | None = None) -> "Checkpoint":
    """Load a checkpoint file, or a zoo's entry as a checkpoint with no training state."""
    from onmt_modular.weights.stored.checkpoint import Checkpoint

    if is_zoo_name(model):
        return (catalog or ZooCatalog()).find(os.fspath(model)).checkpoint()
    if Path(model).is_dir():
        raise ModularError(f"{model} is a folder. This needs a checkpoint or a zoo name.")
    return Checkpoint.load(model)


def load_module(
    model: StrPath, catalog: ZooCatalog, backbone: str | None = None
) -> tuple["TransModule", "Backbone"]:
    """Load a model that translates, with the backbone that it runs on."""
    return with_backbone(load_checkpoint(model, catalog), model, catalog, backbone)


def with_backbone(
    checkpoint: "Checkpoint", label: object, catalog: ZooCatalog, backbone: str | None = None
) -> tuple["TransModule", "Backbone"]:
    """Return a checkpoint's module and backbone, if it translates. `label` is for messages."""
    from onmt_modular.zoo.backbones import backbone_of

    if checkpoint.only_denoises:
        raise ModularError(
            f"{label} has only learnt to denoise. Name it as the `backbone` of a training config."
        )
    return checkpoint.module, backbone_of(checkpoint, catalog, backbone)


def model_languages(model: StrPath) -> tuple[str, str]:
    """Return a model's source and target language."""
    if is_zoo_name(model):
        source, target = os.fspath(model).partition("/")[0].split("-")
        return source, target
    if Path(model).is_dir():
        direction = ExportDescription.load(Path(model)).direction
    else:
        direction = load_checkpoint(model).module.direction
    return direction.source, direction.target
