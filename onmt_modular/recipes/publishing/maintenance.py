"""The commands `zoo verify`, `zoo restore` and `zoo remove`."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.export import cache
from onmt_modular.export.composing import composed_folder, export_model
from onmt_modular.storage import StrPath, locked_folder
from onmt_modular.weights.stored.export_folder import is_unchanged
from onmt_modular.zoo import downloads
from onmt_modular.zoo.backbones import matching_backbone, refuse_if_in_use
from onmt_modular.zoo.catalog import BASE, ZooCatalog
from onmt_modular.zoo.editing import remove_versions, restore_version
from onmt_modular.zoo.entry import ZooEntry
from onmt_modular.zoo.hub_bases import forget_hub_base
from onmt_modular.zoo.index import is_entry_name, split_version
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


def restore(name: str, zoos: Sequence[StrPath] = ()) -> str:
    """Make a version such as `en-de/law@2` the current one, and return a line to print."""
    catalog = ZooCatalog(zoos)
    plain, version = split_version(name)
    if version is None:
        raise ModularError(f"Name the version to restore, such as {plain}@1. See `zoo list`.")
    entry = catalog.find(name)
    folder = _editable_folder(entry, catalog, zoos)
    if folder is None:
        raise ModularError(
            f"{plain} is in the zoo {entry.zoo}. Only your own zoo, or a folder named with --zoo, "
            f"can be changed. To use that version all the same, name the model {name}."
        )
    before = catalog.find(plain).pinned_name
    restore_version(folder, plain, version)
    if before == entry.pinned_name:
        return f"{plain} is already {before}."
    return f"{plain} is now {entry.pinned_name}. The version before is kept as {before}."


def remove(name: str, zoos: Sequence[StrPath] = (), cache_only: bool = False) -> str:
    """Delete an entry's cached copies, and the entry itself if the zoo is the user's.

    A pinned name stands for one version, and a plain name for all. Return a line to print.
    """
    catalog = ZooCatalog(zoos)
    plain, version = split_version(name)
    direction, _, domain = name.partition("/")
    if is_entry_name(name) and domain == BASE and catalog.base(direction) is None:
        return _remove_hub_base(name)
    entry = catalog.find(name)
    entries = entry.versions() if version is None else [entry]
    folder = None if cache_only else _editable_folder(entry, catalog, zoos)
    if folder:
        refuse_if_in_use(entries, catalog)
        remove_versions(folder, plain, [each.listing.version for each in entries])
    _remove_composed(name)
    if folder is None:
        for file in (file for each in entries for file in each.listing.files.values()):
            downloads.cached_file(file).unlink(missing_ok=True)
        return f"Removed {name} from the cache. The zoo {entry.zoo} still has it."
    what = f"all {len(entries)} versions of {name}" if len(entries) > 1 else name
    left = [str(folder / each.name) for each in entries if (folder / each.name).exists()]
    note = f" Files that it did not list are still in {', '.join(left)}." if left else ""
    return f"Removed {what} from the zoo {entry.zoo}.{note}"


def _editable_folder(entry: ZooEntry, catalog: ZooCatalog, zoos: Sequence[StrPath]) -> Path | None:
    """Return the folder of the zoo that lists the entry, if a command may change it.

    A zoo that is only in use, such as a team's shared folder, must be named to be changed.
    """
    is_users = entry.zoo in (catalog.zoos[: len(zoos)] if zoos else [catalog.own])
    if isinstance(entry.zoo, LocalZoo) and is_users and entry.implied_by is None:
        return entry.zoo.folder
    return None


def _remove_hub_base(name: str) -> str:
    _remove_composed(name)
    if not forget_hub_base(name):
        raise ModularError(f"No zoo has {name}, and it has not been fetched from the hub.")
    return f"Removed {name} from the cache. Its download stays in Hugging Face's own cache."


def _remove_composed(name: str) -> None:
    for folder in cache.composed_in(cache.folder_for_entry(name)):
        cache.remove(folder)


def _remove_damaged(parent: Path) -> bool:
    """Delete the composed folders that fail their checksums; return whether there were any."""
    if not parent.is_dir():
        return False
    with locked_folder(parent):
        damaged = [folder for folder in cache.composed_in(parent) if not is_unchanged(folder)]
        for folder in damaged:
            cache.remove(folder)
    return bool(damaged)
