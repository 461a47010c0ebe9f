"""Turn a MODEL argument into a CTranslate2 folder, composing a module with its backbone.

Exporting is slow to import, so those imports wait until the cache has missed.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from onmt_modular.errors import ModularError, is_installed
from onmt_modular.export import cache
from onmt_modular.storage import StrPath, file_sha256, locked_folder, remove_folder, scratch_folder
from onmt_modular.weights.stored.export_folder import ExportDescription, check_export, is_export
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.entry import DESCRIPTION, ZooEntry
from onmt_modular.zoo.index import INDEX_FILE
from onmt_modular.zoo.locations import LocalZoo
from onmt_modular.zoo.models import (
    find_entry,
    is_zoo_name,
    load_checkpoint,
    missing_model,
    with_backbone,
)

if TYPE_CHECKING:
    from onmt_modular.export.parity import ParityProbes
    from onmt_modular.weights.backbone import Backbone
    from onmt_modular.weights.module import TransModule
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
    catalog = ZooCatalog(zoos)
    source = find_entry(model, catalog) or model
    _export(source, output, quantization, backbone, catalog, with_shortlist=True)


def composed_folder(
    model: StrPath,
    catalog: ZooCatalog,
    quantization: str = "int8",
    backbone: str | None = None,
    fast: bool = False,
    is_bare: bool = False,
) -> Path:
    """Return the model's checked folder. If the cache has no usable one, compose it there.

    With `is_bare`, it is that of the model's backbone alone.
    """
    entry = find_entry(model, catalog)
    if not entry and Path(model).is_dir():
        if is_export(Path(model)):
            check_export(Path(model))
        return Path(model)
    folder = _place_in_cache(model, entry, quantization, backbone, fast, is_bare)
    parent = folder.parent
    if not cache.is_usable(folder, catalog):
        with locked_folder(parent):
            if not cache.is_usable(folder, catalog):
                with scratch_folder(folder) as scratch:
                    draft = scratch / folder.name
                    used = _export(
                        entry or model, draft, quantization, backbone, catalog, fast, is_bare
                    )
                    remove_folder(folder)
                    draft.rename(folder)
                names = [used.reference.name, *map(str, used.subword_paths())]
                cache.record_backbone(folder, names, catalog)
                cache.remove_oldest(parent)
    return folder


def cached_folder(
    model: StrPath, catalog: ZooCatalog, quantization: str, backbone: str | None, fast: bool
) -> Path | None:
    """Return the model's folder if it is one, or if the cache has a usable one."""
    entry = find_entry(model, catalog)
    if not entry and Path(model).is_dir():
        return Path(model)
    folder = _place_in_cache(model, entry, quantization, backbone, fast, is_bare=False)
    return folder if cache.is_usable(folder, catalog) else None


def _place_in_cache(
    model: StrPath,
    entry: ZooEntry | None,
    quantization: str,
    backbone: str | None,
    fast: bool,
    is_bare: bool,
) -> Path:
    if entry:
        parent, key = cache.folder_for_entry(os.fspath(model)), entry.key
    elif Path(model).is_file():
        parent, key = cache.folder_for_checkpoints(), file_sha256(model)
    else:
        raise missing_model(model)
    # A backbone that the user names is part of the key, so that it gets checked.
    named = os.path.realpath(backbone) if backbone and os.path.exists(backbone) else backbone
    # CTranslate2 reads a shortlist even if it is not used, so `fast` gets a folder of its own.
    return parent / cache.folder_name(key, quantization, named, fast, is_bare)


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
    for entry in catalog.all_versions():
        if entry.name.startswith(f"{direction}/") and isinstance(entry.zoo, LocalZoo):
            yield entry.zoo.folder / INDEX_FILE
            yield from (entry.zoo.folder / entry.name / file for file in entry.listing.files)
            with suppress(ModularError, OSError), entry.reading(DESCRIPTION):  # it may not be used
                yield from cache.backbone_files(entry.description["backbone"]["name"])


def _export(
    model: ZooEntry | StrPath,
    output: StrPath,
    quantization: str,
    backbone_name: str | None,
    catalog: ZooCatalog,
    with_shortlist: bool,
    is_bare: bool = False,
) -> "Backbone":
    """Export a zoo's entry or a checkpoint, and return the backbone that was used."""
    from onmt_modular.export.folder import export_bare_backbone, export_module

    entry = model if isinstance(model, ZooEntry) else None
    checkpoint = model.checkpoint() if isinstance(model, ZooEntry) else load_checkpoint(model)
    module, backbone = with_backbone(
        checkpoint, entry.name if entry else model, catalog, backbone_name
    )
    shortlist = None
    if with_shortlist:
        shortlist = with_general_shortlist(entry.shortlist() if entry else None, module, catalog)
    # A bare backbone has no stored probes, but the module that runs on it may have.
    of_module = entry if is_bare else entry and entry.implied_by
    if of_module and not is_installed("torch"):
        module, probes = of_module.module(), _stored_probes(of_module)
        export_bare_backbone(
            module, backbone, output, quantization, probes=probes, shortlist=shortlist
        )
    else:
        stored = _stored_probes(entry) if entry and not of_module else None
        module = module.bare() if is_bare else module
        export_module(module, backbone, output, quantization, probes=stored, shortlist=shortlist)
    return backbone


def _stored_probes(entry: ZooEntry) -> "ParityProbes | None":
    from onmt_modular.export.parity import ParityProbes

    with entry.reading(DESCRIPTION):
        stored = entry.description["probes"]  # a `base` from the hub has none
        return None if stored is None else ParityProbes(**stored)


def with_general_shortlist(
    own: "Shortlist | None", module: "TransModule", catalog: ZooCatalog
) -> "Shortlist | None":
    """Add the backbone's general shortlist to a domain's, for words from outside it."""
    base = catalog.base(module.direction.short_name)
    fits = base is not None and base.module().backbone.sha256 == module.backbone.sha256
    general = base.shortlist() if base and fits else None
    if own and general:
        return own | general
    return own or general
