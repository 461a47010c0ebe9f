"""Zoos by location: a local folder, or a remote one on a web server or the Hugging Face hub."""

import os
from pathlib import Path
from typing import Protocol

import platformdirs

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath, file_sha256
from onmt_modular.zoo import downloads
from onmt_modular.zoo.hosts import Host, parse_host
from onmt_modular.zoo.index import INDEX_FILE, EntryListing, ListedFile, parse_index

# A wheel holds a copy of the repository's zoo/, which setup.py puts there.
_IN_WHEEL = Path(__file__).parent / "builtin"
_IN_REPOSITORY = Path(__file__).parents[2] / "zoo"
BUILT_IN = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_REPOSITORY


class Zoo(Protocol):
    """A source of entries, wherever it is."""

    def listings(self, refresh: bool = False) -> dict[str, EntryListing]: ...

    def fetch(self, path: str, file: ListedFile) -> Path:
        """Return the path of a local copy of the file, with a verified checksum."""


class LocalZoo:
    """A zoo in a folder. Its files are read where they are."""

    def __init__(self, folder: Path, label: str | None = None) -> None:
        self.folder = folder
        self._label = label or str(folder)

    def __str__(self) -> str:
        return self._label

    def listings(self, refresh: bool = False) -> dict[str, EntryListing]:
        if not (self.folder / INDEX_FILE).is_file():
            raise ModularError(
                f"{self} is not a zoo: it has no {INDEX_FILE}. A zoo is a folder, an https:// "
                "address or hf://OWNER/REPOSITORY."
            )
        return parse_index((self.folder / INDEX_FILE).read_bytes(), self)

    def fetch(self, path: str, file: ListedFile) -> Path:
        if file_sha256(self.folder / path) != file.sha256:
            raise ModularError(f"{self.folder / path} fails its SHA-256 checksum.")
        return self.folder / path


class RemoteZoo:
    """A zoo on a host. Its index and files are read through the cache."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._index = downloads.CachedIndex(host)
        # The index is downloaded at most once, since offline each try may wait for a timeout.
        self._updated: dict[str, EntryListing] | None = None

    def __str__(self) -> str:
        return str(self._host)

    def listings(self, refresh: bool = False) -> dict[str, EntryListing]:
        if self._updated is None:
            if not refresh and self._index.is_fresh() and (cached := self._index.read()):
                return cached
            self._updated = self._index.update()
        return self._updated

    def fetch(self, path: str, file: ListedFile) -> Path:
        try:
            return downloads.fetch(self._host, path, file)
        except ModularError:
            self._index.expire()  # the zoo may have changed since its index was read
            raise


def own_zoo() -> Path:
    """Return the folder to which `zoo add` publishes when no zoo is named."""
    return Path(platformdirs.user_data_dir("onmt-modular")) / "zoo"


def open_zoo(location: StrPath) -> Zoo:
    """Return the zoo at a path or an address. Nothing is read yet."""
    host = parse_host(os.fspath(location))
    return RemoteZoo(host) if host else LocalZoo(Path(location).expanduser())
