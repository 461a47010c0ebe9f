"""From a MODEL argument to a folder that CTranslate2 loads.

Exporting needs numpy and torch, so those imports wait until the cache has missed.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from onmt_modular.errors import ModularError
from onmt_modular.export import cache
from onmt_modular.storage import StrPath, file_sha256, locked_folder, remove_folder, scratch_folder
from onmt_modular.weights.exported import ExportDescription, check_export, is_export
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.entry import DESCRIPTION
from onmt_modular.zoo.index import INDEX_FILE
from onmt_modular.zoo.models import is_zoo_name, load_checkpoint, load_module
from onmt_modular.zoo.places import FolderPlace

if TYPE_CHECKING:
    from onmt_modular.weights.backbone import Backbone
    from onmt_modular.weights.module import Module
    from onmt_modular.weights.shortlist import Shortlist


def export_model(
    model: StrPath,
    output: StrPath,
    *,
    quantization: str = "int8",
    backbone: str | None = None,
    zoos: Sequence[StrPath] = (),
) -> None:
    """Write a folder for plain CTranslate2. `backbone` names the backbone anew if it has moved."""
    _export(model, output, quantization, backbone, ZooCatalog(zoos), with_shortlist=True)


def composed_folder(
    model: StrPath,
    catalog: ZooCatalog,
    quantization: str = "int8",
    backbone: str | None = None,
    fast: bool = False,
) -> Path:
    """Return the model's checked folder. If the cache has no usable one, compose it there."""
    name = os.fspath(model)
    if is_zoo_name(model):
        parent, key = cache.folder_for_entry(name), catalog.find(name).key
    elif Path(model).is_dir():
        if is_export(Path(model)):
            check_export(Path(model))
        return Path(model)
    elif Path(model).is_file():
        parent, key = cache.folder_for_checkpoints(), file_sha256(model)
    else:
        raise ModularError(f"The model {model} does not exist, and is not a name like en-de/law.")
    # Naming a backbone asks for that very one to be checked.
    place = os.path.realpath(backbone) if backbone and os.path.exists(backbone) else backbone
    # CTranslate2 reads a shortlist even if it is not used, so `fast` gets a folder of its own.
    folder = parent / cache.folder_name(key, quantization, place, fast)
    if not cache.is_usable(folder, catalog):
        with locked_folder(parent):
            if not cache.is_usable(folder, catalog):
                with scratch_folder(folder) as scratch:
                    draft = scratch / folder.name
                    used = _export(model, draft, quantization, backbone, catalog, fast)
                    remove_folder(folder)
                    draft.rename(folder)
                names = [used.reference.name, *map(str, used.subword_paths())]
                cache.record_backbone(folder, names, catalog)
                cache.remove_oldest(parent)
    return folder


def model_files(
    model: StrPath,
    catalog: ZooCatalog | None = None,
    backbone: str | None = None,
    composed: Path | None = None,
) -> Iterator[Path]:
    """Yield the local files that a model is made of, which no output may replace.

    With the model's `composed` folder, a checkpoint need not be loaded to find its backbone.
    """
    if backbone:
        yield from cache.backbone_files(backbone)
    if composed:
        yield from cache.recorded_files(composed)
    if is_zoo_name(model):
        yield from _zoo_files(os.fspath(model).partition("/")[0], catalog or ZooCatalog())
    elif is_export(folder := Path(model)):
        yield from (folder / name for name in ExportDescription.load(folder).file_names())
    elif folder.is_dir():
        yield from cache.backbone_files(os.fspath(model))
    elif os.path.isfile(model):
        yield Path(model)
        if not composed:
            yield from cache.backbone_files(load_checkpoint(model).module.backbone.name)


def _zoo_files(direction: str, catalog: ZooCatalog) -> Iterator[Path]:
    """Yield the files of a direction's entries, all of which `auto` and `fast` may read."""
    for name, entry in catalog.entries().items():
        if name.startswith(f"{direction}/") and isinstance(entry.place, FolderPlace):
            yield entry.place.folder / INDEX_FILE
            yield from (entry.place.folder / name / file for file in entry.listing.files)
            with suppress(ModularError, OSError), entry.reading(DESCRIPTION):  # it may not be used
                yield from cache.backbone_files(entry.description["backbone"]["name"])


def _export(
    model: StrPath,
    output: StrPath,
    quantization: str,
    backbone: str | None,
    catalog: ZooCatalog,
    with_shortlist: bool,
) -> "Backbone":
    """Return the backbone that was used."""
    from onmt_modular.export.folder import export_module
    from onmt_modular.export.parity import Probes

    entry = catalog.find(os.fspath(model)) if is_zoo_name(model) else None
    (module, found), probes = load_module(model, catalog, backbone), None
    if entry and entry.listing.kind == entry.description.get("kind"):
        with entry.reading(DESCRIPTION):
            probes = Probes(**entry.description["probes"])
    own_shortlist = entry.shortlist() if entry and with_shortlist else None
    export_module(
        module,
        found,
        output,
        quantization,
        probes=probes,
        shortlist=with_general_shortlist(own_shortlist, module, catalog)
        if with_shortlist
        else None,
    )
    return found


def with_general_shortlist(
    own: "Shortlist | None", module: "Module", catalog: ZooCatalog
) -> "Shortlist | None":
    """A domain's shortlist with the general one of its backbone, for words from outside it."""
    base = catalog.base(module.direction.short_name)
    fits = base is not None and base.module().backbone.sha256 == module.backbone.sha256
    general = base.shortlist() if base and fits else None
    return own | general if own and general else own or general
