"""Find a backbone by its name in a zoo, on the hub or on disk, and match it to a module."""

import os
from collections.abc import Sequence
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.weights.backbone import Backbone, not_a_backbone
from onmt_modular.weights.reference import BackboneReference
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.catalog import BASE, ZooCatalog
from onmt_modular.zoo.entry import ZooEntry
from onmt_modular.zoo.index import is_entry_name, split_version


def find_backbone(name: str, catalog: ZooCatalog, revision: str | None = None) -> Backbone:
    """Open the backbone that a user names: a path, a zoo's entry, or else a hub model."""
    entry = _listed_entry(name, catalog)
    cannot_be_hub_name = name.endswith(f"/{BASE}") or split_version(name)[1] is not None
    if entry is None and cannot_be_hub_name and revision is None and _may_be_in_zoo(name):
        entry = catalog.find(name)
    if entry is None:
        return Backbone(name, revision)
    if entry.is_whole:
        return Backbone(name, model=entry.whole_model())
    if entry.listing.kind == "module":
        raise not_a_backbone(name)
    bare = entry.module().backbone
    if entry.implied_by:
        return matching_backbone(bare, catalog)
    _refuse_missing_entry(bare, catalog)
    return Backbone(bare.name, bare.revision)


def default_backbone(direction: Direction, catalog: ZooCatalog) -> Backbone:
    """Open the backbone of the direction's `base`: a zoo's, or else OPUS-MT's from the hub."""
    name = f"{direction.short_name}/{BASE}"
    if not is_entry_name(name):
        raise ModularError(
            f"No backbone can be chosen for '{direction.source}' to '{direction.target}'. "
            "Give language codes such as en and de, or set `backbone`."
        )
    return find_backbone(name, catalog)


def backbone_of(checkpoint: Checkpoint, catalog: ZooCatalog, name: str | None = None) -> Backbone:
    """Return the checkpoint's own weights, or else the backbone that it refers to."""
    if checkpoint.whole:
        return Backbone(checkpoint.module.backbone.name, model=checkpoint.whole)
    return matching_backbone(checkpoint.module.backbone, catalog, name)


def matching_backbone(
    wanted: BackboneReference, catalog: ZooCatalog, name: str | None = None
) -> Backbone:
    """Return the backbone that a module was trained on, and refuse any other weights.

    It is opened by `name` if that is given. Otherwise its recorded name is tried, and then any
    version of a zoo's whole model with the same hash.
    """
    try:
        if not name or name == wanted.name:
            _refuse_missing_entry(wanted, catalog)
            found = find_backbone(wanted.name, catalog, wanted.revision)
        else:
            found = find_backbone(name, catalog)
    except ModularError as error:
        if name is not None:
            raise
        if (entry := find_published_backbone(wanted, catalog)) is None:
            hint = "If it has moved, name it with the `backbone` option."
            raise ModularError(f"{error} {hint}") from None
        found = find_backbone(entry.name, catalog)
    is_replaced = found.reference.sha256 != wanted.sha256 and name in (None, wanted.name)
    if is_replaced and (entry := find_published_backbone(wanted, catalog)):
        found = find_backbone(entry.name, catalog)
    if found.reference.sha256 != wanted.sha256 and found.repair():
        found = Backbone(found.reference.name, found.reference.revision)
    if found.reference.sha256 != wanted.sha256:
        raise ModularError(
            f"The module was trained on the backbone {wanted} and cannot run on "
            f"{found.reference}, whose weights differ."
        )
    return found


def find_published_backbone(wanted: BackboneReference, catalog: ZooCatalog) -> ZooEntry | None:
    """Return a zoo's whole model that has the same weights, under any name or version."""
    for entry in catalog.all_versions():
        if entry.is_whole and entry.module().backbone.sha256 == wanted.sha256:
            return entry
    return None


def refuse_if_in_use(removed: Sequence[ZooEntry], catalog: ZooCatalog) -> None:
    """Refuse to remove versions of a whole model that hold the only weights for some module."""
    names = {entry.name for entry in removed}
    needed = {entry.module().backbone.sha256: entry for entry in removed if entry.is_whole}
    kept = [entry for entry in catalog.all_versions() if needed and entry.name not in names]
    for entry in kept:
        if entry.is_whole:
            needed.pop(entry.module().backbone.sha256, None)
    for entry in kept:
        is_module = entry.listing.kind == "module"
        if is_module and (whole := needed.get(entry.description["backbone"]["sha256"])):
            raise ModularError(f"{entry.name} runs on {whole.name}. Remove that module first.")


def _listed_entry(name: str, catalog: ZooCatalog) -> ZooEntry | None:
    if not _may_be_in_zoo(name):
        return None
    return catalog.listed(name) or catalog.listed(name, refresh=True)


def _may_be_in_zoo(name: str) -> bool:
    is_local = os.path.isfile(name) or Path(name, "config.json").is_file()
    return is_entry_name(name) and not is_local


def _refuse_missing_entry(reference: BackboneReference, catalog: ZooCatalog) -> None:
    """Refuse a reference to a zoo's entry that no zoo has, so that the hub is not asked for it.

    A hub name such as `my-org/t5` has the same form, but is always recorded with a revision.
    """
    name = reference.name
    is_from_zoo = reference.revision is None and _may_be_in_zoo(name)
    if is_from_zoo and _listed_entry(name, catalog) is None:
        raise ModularError(
            f"The backbone {name} is in none of the zoos in use. Name its zoo with --zoo or "
            "in $ONMT_MODULAR_ZOO."
        )
