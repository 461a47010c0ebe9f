"""Add entries to a local zoo, and remove them.

Only files that the index lists are replaced or deleted, and no link is followed out of an entry.
"""

import filecmp
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage import atomic_write, file_sha256, locked_folder, scratch_folder, sync
from onmt_modular.zoo.entry import DESCRIPTION
from onmt_modular.zoo.index import INDEX_FILE, EntryListing, ListedFile, format_index
from onmt_modular.zoo.locations import LocalZoo


@contextmanager
def new_entry(zoo: Path, name: str, kind: str, summary: str, replace: bool) -> Iterator[Path]:
    """Yield an empty folder for the entry's files, and add them to the zoo on success."""
    folder = zoo / name
    with _editing_index(zoo) as (listings, index):
        if name not in listings:
            _refuse_users_folder(folder)
        elif not replace:
            raise ModularError(f"The zoo {zoo} already has {name}. Add --force to replace it.")
        listed = set(listings[name].files) if name in listings else set()
        with scratch_folder(folder) as draft:
            yield draft
            files = {
                path.relative_to(draft).as_posix(): ListedFile(
                    file_sha256(path), path.stat().st_size
                )
                for path in sorted(draft.rglob("*"))
                if path.is_file()
            }
            for file_name in files.keys() - listed:
                _refuse_replacing(folder, file_name, draft, listed)
            # The index is drafted first, or a full disk could leave new files with old checksums.
            index.write_bytes(format_index(listings | {name: EntryListing(kind, summary, files)}))
            for file_name in files:
                sync(draft / file_name)
            _remove_folder_links(folder, listed)
            # The description goes first, so that a rerun knows what a killed run left.
            for file_name in sorted(files, key=lambda each: each != DESCRIPTION):
                (folder / file_name).parent.mkdir(parents=True, exist_ok=True)
                (draft / file_name).replace(folder / file_name)
            _delete(folder, listed - files.keys())


def remove_entry(zoo: Path, name: str) -> None:
    """Remove an entry from the index, and delete its listed files."""
    with locked_folder(zoo):
        listings = LocalZoo(zoo).listings()
        if listing := listings.pop(name, None):
            with atomic_write(zoo / INDEX_FILE) as index:
                index.write_bytes(format_index(listings))
            _remove_folder_links(zoo / name, listing.files)
            _delete(zoo / name, listing.files)


@contextmanager
def _editing_index(zoo: Path) -> Iterator[tuple[dict[str, EntryListing], Path]]:
    """Lock the zoo, and yield its listings and the draft of its next index."""
    with locked_folder(zoo), atomic_write(zoo / INDEX_FILE) as draft:
        yield LocalZoo(zoo).listings() if (zoo / INDEX_FILE).exists() else {}, draft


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
        f"{path} is in the way, and the zoo's index does not list it, so even --force leaves it "
        "alone. Move it, or choose another name."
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
