"""The commands `zoo verify` and `zoo remove`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from onmt_modular.export import cache
from onmt_modular.export.composing import composed_folder, export_model
from onmt_modular.storage import StrPath, locked_folder
from onmt_modular.weights.stored.export_folder import is_unchanged
from onmt_modular.zoo import downloads
from onmt_modular.zoo.backbones import matching_backbone, refuse_if_in_use
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.editing import remove_entry
from onmt_modular.zoo.locations import LocalZoo


def verify(name: str, zoos: Sequence[StrPath] = (), backbone: str | None = None) -> str:
    """Check an entry, and return a line to print.

    Each file must match its checksum, and a new export its stored probe scores. Damaged copies in
    the cache are replaced.
    """
    catalog = ZooCatalog(zoos)
    entry = catalog.find(name, refresh=True)
    for file_name in entry.listing.files:
        entry.fetch(file_name)
    entry.profile()
    if not entry.translates:
        matching_backbone(entry.module().backbone, catalog)
        return f"{name}: ok"
    with tempfile.TemporaryDirectory() as scratch:
        export_model(name, scratch, backbone=backbone, zoos=zoos)
    if not _remove_damaged(cache.folder_for_entry(name)):
        return f"{name}: ok"
    composed_folder(name, catalog, backbone=backbone)
    return f"{name}: ok. A damaged copy in the cache was replaced."


def remove(name: str, zoos: Sequence[StrPath] = (), cache_only: bool = False) -> str:
    """Delete an entry's cached copies, and the entry itself if the zoo is the user's.

    Return a line to print.
    """
    catalog = ZooCatalog(zoos)
    entry = catalog.find(name)
    for folder in cache.composed_in(cache.folder_for_entry(name)):
        cache.remove(folder)
    zoo = entry.zoo
    # A zoo that is only in use, such as a team's shared folder, must be named to be changed.
    may_edit = zoo in (catalog.zoos[: len(zoos)] if zoos else [catalog.own])
    is_listed = entry.implied_by is None
    if isinstance(zoo, LocalZoo) and may_edit and is_listed and not cache_only:
        refuse_if_in_use(entry, catalog)
        remove_entry(zoo.folder, name)
        left = zoo.folder / name
        note = f" Files that it did not list are still in {left}." if left.exists() else ""
        return f"Removed {name} from the zoo {zoo}.{note}"
    for file in entry.listing.files.values():
        downloads.cached_file(file).unlink(missing_ok=True)
    return f"Removed {name} from the cache. The zoo {zoo} still has it."


def _remove_damaged(parent: Path) -> bool:
    """Delete the composed folders that fail their checksums; return whether there were any."""
    if not parent.is_dir():
        return False
    with locked_folder(parent):
        damaged = [folder for folder in cache.composed_in(parent) if not is_unchanged(folder)]
        for folder in damaged:
            cache.remove(folder)
    return bool(damaged)
