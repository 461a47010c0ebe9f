"""Finding a backbone by any of its names, a zoo's included."""

import os
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.weights.backbone import Backbone, not_a_backbone
from onmt_modular.weights.checkpoint import Checkpoint
from onmt_modular.weights.reference import BackboneReference
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.entry import Entry
from onmt_modular.zoo.index import is_name


def find_backbone(name: str, catalog: ZooCatalog, revision: str | None = None) -> Backbone:
    is_local = os.path.isfile(name) or Path(name, "config.json").is_file()
    entry = None
    if is_name(name) and not is_local:
        entry = catalog.entries().get(name) or catalog.entries(refresh=True).get(name)
    if entry is None:
        return Backbone(name, revision)
    if entry.is_whole:
        return Backbone(name, model=entry.whole_model())
    if entry.listing.kind == "module":
        raise not_a_backbone(name)
    bare = entry.module().backbone
    return Backbone(bare.name, bare.revision)


def backbone_of(checkpoint: Checkpoint, catalog: ZooCatalog, name: str | None = None) -> Backbone:
    """The checkpoint's own weights, or else the backbone that it refers to."""
    if checkpoint.whole:
        return Backbone(checkpoint.module.backbone.name, model=checkpoint.whole)
    return matching_backbone(checkpoint.module.backbone, catalog, name)


def matching_backbone(
    wanted: BackboneReference, catalog: ZooCatalog, name: str | None = None
) -> Backbone:
    """The backbone that a module was trained on: under `name`, where it was then, or in a zoo."""
    try:
        own = name in (None, wanted.name)
        found = find_backbone(name or wanted.name, catalog, wanted.revision if own else None)
    except ModularError as error:
        if name is not None:
            raise
        if (entry := published_copy(wanted, catalog)) is None:
            hint = "If it has moved, name it with the `backbone` option."
            raise ModularError(f"{error} {hint}") from None
        found = find_backbone(entry.name, catalog)
    if found.reference.sha256 != wanted.sha256 and found.repair():
        found = Backbone(found.reference.name, found.reference.revision)
    if found.reference.sha256 != wanted.sha256:
        raise ModularError(
            f"The module was trained on the backbone {wanted} and cannot run on "
            f"{found.reference}, whose weights differ."
        )
    return found


def published_copy(wanted: BackboneReference, catalog: ZooCatalog) -> Entry | None:
    whole = (entry for entry in catalog.entries().values() if entry.is_whole)
    return next((e for e in whole if e.module().backbone.sha256 == wanted.sha256), None)


def refuse_orphaning(
    entry: Entry | None, catalog: ZooCatalog, kept_hash: str | None = None
) -> None:
    """A zoo's own backbone may go, or change, only once no module needs it."""
    if entry is None or not entry.is_whole or entry.module().backbone.sha256 == kept_hash:
        return
    for other in catalog.entries().values():
        if other.listing.kind == "module" and other.description["backbone"]["name"] == entry.name:
            raise ModularError(f"{other.name} runs on {entry.name}. Remove that module first.")
