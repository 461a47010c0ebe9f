"""Where a zoo lies: a folder, an HTTPS address or a Hugging Face repository."""

import os
from pathlib import Path
from typing import Protocol

import platformdirs

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath, file_sha256
from onmt_modular.zoo import downloads
from onmt_modular.zoo.hosts import Host, parse_host
from onmt_modular.zoo.index import INDEX_FILE, File, Listing, parse_index

# A wheel holds a copy of the repository's zoo/, which setup.py puts there.
_IN_WHEEL = Path(__file__).parent / "builtin"
_IN_REPOSITORY = Path(__file__).parents[2] / "zoo"
BUILT_IN = _IN_WHEEL if _IN_WHEEL.is_dir() else _IN_REPOSITORY


class Place(Protocol):
    def listings(self, refresh: bool = False) -> dict[str, Listing]: ...

    def fetch(self, path: str, file: File) -> Path:
        """A local copy whose checksum is right."""


class FolderPlace:
    def __init__(self, folder: Path, label: str | None = None) -> None:
        self.folder, self._label = folder, label or str(folder)

    def __str__(self) -> str:
        return self._label

    def listings(self, refresh: bool = False) -> dict[str, Listing]:
        if not (self.folder / INDEX_FILE).is_file():
            raise ModularError(
                f"{self} is not a zoo: it has no {INDEX_FILE}. A zoo is a folder, an https:// "
                "address or hf://OWNER/REPOSITORY."
            )
        return parse_index((self.folder / INDEX_FILE).read_bytes(), self)

    def fetch(self, path: str, file: File) -> Path:
        if file_sha256(self.folder / path) != file.sha256:
            raise ModularError(f"{self.folder / path} fails its SHA-256 checksum.")
        return self.folder / path


class RemotePlace:
    def __init__(self, host: Host) -> None:
        self._host, self._index = host, downloads.CachedIndex(host)
        # One update is enough, and offline each try may wait for a timeout.
        self._updated: dict[str, Listing] | None = None

    def __str__(self) -> str:
        return str(self._host)

    def listings(self, refresh: bool = False) -> dict[str, Listing]:
        if self._updated is None:
            if not refresh and self._index.is_fresh() and (cached := self._index.read()):
                return cached
            self._updated = self._index.update()
        return self._updated

    def fetch(self, path: str, file: File) -> Path:
        try:
            return downloads.fetch(self._host, path, file)
        except ModularError:
            self._index.expire()  # the zoo may have changed since its index was read
            raise


def own_zoo() -> Path:
    """Where `zoo add` publishes when no zoo is named."""
    return Path(platformdirs.user_data_dir("onmt-modular")) / "zoo"


def parse_place(place: StrPath) -> Place:
    host = parse_host(os.fspath(place))
    return RemotePlace(host) if host else FolderPlace(Path(place).expanduser())
