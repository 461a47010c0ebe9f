"""Adding entries to a zoo in a folder, and removing them. The index changes last, and whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from onmt_modular.errors import ModularError
from onmt_modular.storage import file_sha256, whole_file, whole_folder
from onmt_modular.zoo.index import INDEX_FILE, File, Listing, format_index
from onmt_modular.zoo.places import FolderPlace


@contextmanager
def new_entry(zoo: Path, name: str, kind: str, summary: str, replace: bool) -> Iterator[Path]:
    """Yield a folder to fill with the entry's files."""
    with _index(zoo) as listings:
        if not replace and (name in listings or (zoo / name).exists()):
            raise ModularError(f"The zoo {zoo} already has {name}. Add --force to replace it.")
        with whole_folder(zoo / name) as draft:
            yield draft
            files = {
                path.relative_to(draft).as_posix(): File(file_sha256(path), path.stat().st_size)
                for path in sorted(draft.rglob("*"))
                if path.is_file()
            }
        listings[name] = Listing(kind, summary, files)


def remove_entry(zoo: Path, name: str) -> None:
    with _index(zoo) as listings:
        listings.pop(name, None)
    shutil.rmtree(zoo / name, ignore_errors=True)


@contextmanager
def _index(zoo: Path) -> Iterator[dict[str, Listing]]:
    zoo.mkdir(parents=True, exist_ok=True)
    with FileLock(zoo / ".lock"):
        listings = FolderPlace(zoo).listings() if (zoo / INDEX_FILE).exists() else {}
        yield listings
        with whole_file(zoo / INDEX_FILE) as draft:
            draft.write_text(format_index(listings), encoding="utf-8")
