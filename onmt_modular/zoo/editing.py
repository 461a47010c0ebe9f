"""Add versions of entries to a local zoo, restore them and remove them.

The current version lies in the folder `en-de/law`, and each other one in a folder such as
`en-de/law@1`. A version is copied there before the next takes its place, and the index is written
last. A reader looks in both folders, so a kill at any point leaves all versions whole.

Only files that the index lists are replaced or deleted, and no link is followed out of an entry.
"""

import filecmp
import logging
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage import atomic_write, file_sha256, locked_folder, scratch_folder, sync
from onmt_modular.zoo.entry import DESCRIPTION, ZooEntry
from onmt_modular.zoo.index import (
    INDEX_FILE,
    EntryListing,
    ListedFile,
    format_index,
    parse_whole_index,
    pinned,
)
from onmt_modular.zoo.locations import LocalZoo

logger = logging.getLogger("onmt_modular")


@contextmanager
def new_version(zoo: Path, name: str, kind: str, summary: str) -> Iterator[Path]:
    """Yield an empty folder for an entry's files, and on success make them its current version.

    Files that equal those of the current version make no new one.
    """
    with locked_folder(zoo):
        listings, removed = _read_index(zoo)
        current = listings.get(name)
        if current is None:
            _refuse_users_folder(zoo / name)
        with scratch_folder(zoo / name) as draft:
            yield draft
            files = _list_files(draft)
            if current and current.files == files:
                listing = current
            else:
                # No number is given twice, so that a pinned name never changes its meaning.
                last = max(current.versions()[0].version if current else 0, removed.get(name, 0))
                listing = EntryListing(kind, summary, files, last + 1, _now())
            _make_current(zoo, name, listing, draft)
    if listing is current:
        logger.warning(f"{pinned(name, listing.version)} is this very model, so it stays current.")
    elif current:
        logger.warning(
            f"{name} is now {pinned(name, listing.version)}. "
            f"The version before is kept as {pinned(name, current.version)}."
        )


def restore_version(zoo: Path, name: str, version: int) -> None:
    """Make one of an entry's versions the current one. All keep their numbers."""
    with locked_folder(zoo), scratch_folder(zoo / name) as draft:
        entry = _find_version(zoo, name, version)
        for file_name in entry.listing.files:
            (draft / file_name).parent.mkdir(exist_ok=True)
            shutil.copyfile(entry.fetch(file_name), draft / file_name)
        _make_current(zoo, name, entry.listing, draft)


def remove_versions(zoo: Path, name: str, versions: Iterable[int]) -> None:
    """Remove versions from the index and delete their files. The current one can only go last."""
    with locked_folder(zoo):
        gone = {version: _find_version(zoo, name, version).listing for version in versions}
        if not gone:
            return
        listings, removed = _read_index(zoo)
        current = listings.pop(name)
        others = tuple(each for each in current.others if each.version not in gone)
        folders = {pinned(name, version): listing for version, listing in gone.items()}
        if current.version not in gone:
            listings[name] = replace(current, others=others)
        elif others:
            raise ModularError(
                f"{pinned(name, current.version)} is the current version. Restore another first, "
                f"as in `zoo restore {pinned(name, others[0].version)}`, or remove all of {name}."
            )
        else:
            folders[name] = current
        removed[name] = max(removed.get(name, 0), *gone)
        with atomic_write(zoo / INDEX_FILE) as index:
            index.write_bytes(format_index(listings, removed))
        for folder, listing in folders.items():
            _remove_folder_links(zoo / folder, listing.files)
            _delete(zoo / folder, listing.files)


def _read_index(zoo: Path) -> tuple[dict[str, EntryListing], dict[str, int]]:
    path = zoo / INDEX_FILE
    return parse_whole_index(path.read_bytes(), zoo) if path.exists() else ({}, {})


def _find_version(zoo: Path, name: str, version: int) -> ZooEntry:
    if listing := _read_index(zoo)[0].get(name):
        for entry in ZooEntry(name, LocalZoo(zoo), listing).versions():
            if entry.listing.version == version:
                return entry
    raise ModularError(f"The zoo {zoo} no longer has {pinned(name, version)}.")


def _list_files(folder: Path) -> dict[str, ListedFile]:
    return {
        path.relative_to(folder).as_posix(): ListedFile(file_sha256(path), path.stat().st_size)
        for path in sorted(folder.rglob("*"))
        if path.is_file()
    }


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")


def _make_current(zoo: Path, name: str, listing: EntryListing, draft: Path) -> None:
    """Move the draft's files into the entry's folder, and keep the version that was there."""
    listings, removed = _read_index(zoo)
    folder, before = zoo / name, listings.get(name)
    listed = set(before.files) if before else set()
    for file_name in listing.files.keys() - listed:
        _refuse_replacing(folder, file_name, draft, listed)
    versions = before.versions() if before else []
    others = tuple(each for each in versions if each.version != listing.version)
    listings[name] = replace(listing, others=others)
    with atomic_write(zoo / INDEX_FILE) as index:
        # The index is drafted first, so that a full disk shows before anything has changed.
        index.write_bytes(format_index(listings, removed))
        if before and before.version != listing.version:
            _keep_version(folder, zoo / pinned(name, before.version), before)
        for file_name in listing.files:
            sync(draft / file_name)
        _remove_folder_links(folder, listed)
        # The description goes first, so that a rerun knows what a killed run left.
        for file_name in sorted(listing.files, key=lambda each: each != DESCRIPTION):
            (folder / file_name).parent.mkdir(parents=True, exist_ok=True)
            (draft / file_name).replace(folder / file_name)
        _delete(folder, listed - listing.files.keys())


def _keep_version(folder: Path, own_folder: Path, listing: EntryListing) -> None:
    """Copy the current version to its own folder. A damaged or edited file is kept as it is."""
    for each in _folders(own_folder, listing.files):
        if each.is_symlink() or each.is_file():
            raise _in_the_way(each)
    missing = []
    for file_name, file in listing.files.items():
        source, copy = folder / file_name, own_folder / file_name
        if not os.path.lexists(copy):
            missing.append(file_name)
        # A restore leaves a copy. So does a killed run, which may have replaced the source.
        elif file.matches(source) and not file.matches(copy):
            raise _in_the_way(copy)
    with scratch_folder(folder) as scratch:
        for file_name in missing:
            if (folder / file_name).is_file():
                draft = Path(shutil.copy(folder / file_name, scratch))
                sync(draft)
                (own_folder / file_name).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(own_folder / file_name)


def _refuse_users_folder(folder: Path) -> None:
    """Refuse to make an entry of a user's folder, which would be shared along with the zoo."""
    if not os.path.lexists(folder):
        return
    is_folder = folder.is_dir() and not folder.is_symlink()
    # With a description, it may be what a killed run left.
    if not is_folder or (any(folder.iterdir()) and not (folder / DESCRIPTION).is_file()):
        raise _in_the_way(folder)


def _refuse_replacing(folder: Path, file_name: str, draft: Path, listed: set[str]) -> None:
    """Refuse to write over an unlisted file, unless a killed run left that very content."""
    path = folder / file_name
    if folder.is_symlink():  # the link itself will be replaced
        return
    if path.parent.is_symlink() or path.parent.is_file():
        if path.parent not in _folders(folder, listed):
            raise _in_the_way(path.parent)
    elif os.path.lexists(path) and not (
        path.is_file() and filecmp.cmp(path, draft / file_name, shallow=False)
    ):
        raise _in_the_way(path)


def _in_the_way(path: Path) -> ModularError:
    return ModularError(
        f"{path} is in the way, and the zoo's index does not list it, so it is left alone. "
        "Move it, or choose another name."
    )


def _folders(folder: Path, file_names: Iterable[str]) -> list[Path]:
    """List the folders that hold these files, the entry's own first."""
    return sorted({folder} | {(folder / file_name).parent for file_name in file_names})


def _remove_folder_links(folder: Path, file_names: Iterable[str]) -> None:
    """Remove links that stand for the entry's folders, but never their targets."""
    for each in _folders(folder, file_names):
        if each.is_symlink():
            each.unlink()


def _delete(folder: Path, file_names: Iterable[str]) -> None:
    """Delete these files, and the folders that they leave empty."""
    for path in (folder / file_name for file_name in file_names):
        if path.is_file() or path.is_symlink():
            path.unlink()
    for each in reversed(_folders(folder, file_names)):
        with suppress(OSError):
            each.rmdir()
