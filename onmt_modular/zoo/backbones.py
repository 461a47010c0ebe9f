"""Find a backbone by its name in a zoo, on the hub or on disk, and match it to a module."""

import os
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.weights.backbone import Backbone, not_a_backbone
from onmt_modular.weights.reference import BackboneReference
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.entry import ZooEntry
from onmt_modular.zoo.index import is_entry_name


def find_backbone(name: str, catalog: ZooCatalog, revision: str | None = None) -> Backbone:
    """Open the backbone that a user names: a path, a zoo's entry, or else a hub model."""
    entry = _find_entry(name, catalog)
    if entry is None:
        return Backbone(name, revision)
    if entry.is_whole:
        return Backbone(name, model=entry.whole_model())
    if entry.listing.kind == "module":
        raise not_a_backbone(name)
    bare = entry.module().backbone
    _refuse_missing_entry(bare, catalog)
    return Backbone(bare.name, bare.revision)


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
    zoo's whole model with the same hash.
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
    if found.reference.sha256 != wanted.sha256 and found.repair():
        found = Backbone(found.reference.name, found.reference.revision)
    if found.reference.sha256 != wanted.sha256:
        raise ModularError(
            f"The module was trained on the backbone {wanted} and cannot run on "
            f"{found.reference}, whose weights differ."
        )
    return found


def find_published_backbone(wanted: BackboneReference, catalog: ZooCatalog) -> ZooEntry | None:
    """Return a zoo's whole model that has the same weights, under any name."""
    for entry in catalog.entries().values():
        if entry.is_whole and entry.module().backbone.sha256 == wanted.sha256:
            return entry
    return None


def refuse_if_in_use(
    entry: ZooEntry | None, catalog: ZooCatalog, kept_hash: str | None = None
) -> None:
    """Refuse to remove a whole model that a module runs on.

    It may be replaced by the same weights, whose hash is then given as `kept_hash`.
    """
    if entry is None or not entry.is_whole or entry.module().backbone.sha256 == kept_hash:
        return
    for other in catalog.entries().values():
        if other.listing.kind == "module" and other.description["backbone"]["name"] == entry.name:
            raise ModularError(f"{other.name} runs on {entry.name}. Remove that module first.")


def _find_entry(name: str, catalog: ZooCatalog) -> ZooEntry | None:
    if not is_entry_name(name) or _is_local(name):
        return None
    return catalog.entries().get(name) or catalog.entries(refresh=True).get(name)


def _is_local(name: str) -> bool:
    return os.path.isfile(name) or Path(name, "config.json").is_file()


def _refuse_missing_entry(reference: BackboneReference, catalog: ZooCatalog) -> None:
    """Refuse a reference to a zoo's entry that no zoo has, so that the hub is not asked for it.

    A hub name such as `my-org/t5` has the same form, but is always recorded with a revision.
    """
    name = reference.name
    is_from_zoo = is_entry_name(name) and reference.revision is None and not _is_local(name)
    if is_from_zoo and _find_entry(name, catalog) is None:
        raise ModularError(
            f"The backbone {name} is in none of the zoos in use. Name its zoo with --zoo or "
            "in $ONMT_MODULAR_ZOO."
        )
