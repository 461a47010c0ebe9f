"""The cache of remote zoos. Files are named by their SHA-256, so a zoo cannot choose a path."""

import hashlib
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.limits import MAX_DOWNLOAD_BYTES, MAX_INDEX_BYTES
from onmt_modular.storage import atomic_write, cache_folder, file_sha256
from onmt_modular.zoo.hosts import Host, TransferError
from onmt_modular.zoo.index import INDEX_FILE, EntryListing, ListedFile, parse_index

_INDEX_FRESH_SECONDS = 24 * 3600


def cached_file(file: ListedFile) -> Path:
    return cache_folder() / "downloads" / file.sha256


def fetch(host: Host, path: str, file: ListedFile) -> Path:
    """Return the cached file, after downloading it if it is missing or damaged."""
    cached = cached_file(file)
    if file.matches(cached):
        return cached
    from filelock import FileLock

    if file.size > MAX_DOWNLOAD_BYTES:
        raise ModularError(f"{host}/{path} is listed with over {MAX_DOWNLOAD_BYTES:,} bytes.")
    cached.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{cached}.lock"):
        if not file.matches(cached):  # whoever had the lock may have downloaded it
            with atomic_write(cached) as draft:
                _download(host, path, file, draft)
    return cached


def _download(host: Host, path: str, file: ListedFile, draft: Path) -> None:
    if (copy := host.local_copy(path)) and file.matches(copy):
        shutil.copyfile(copy, draft)
        return
    try:
        host.download(path, draft, file.size)
    except TransferError as error:
        raise ModularError(
            f"{host}/{path} did not arrive: {str(error).rstrip('.')}. "
            "Nothing is kept without a valid checksum."
        ) from None
    if not file.matches(draft):
        raise ModularError(f"{host}/{path} fails its SHA-256 checksum. Nothing was kept.")


class CachedIndex:
    """The cached copy of a remote zoo's index.

    A stamp file beside it holds its checksum, and the stamp's time says when it was downloaded.
    """

    def __init__(self, host: Host) -> None:
        self._host = host
        self._path = cache_folder() / "indexes" / hashlib.sha256(str(host).encode()).hexdigest()
        self._stamp = self._path.with_suffix(".sha256")

    def read(self) -> dict[str, EntryListing] | None:
        """Return the cached listings, or None if they are missing or damaged."""
        with suppress(FileNotFoundError, ModularError):
            checksum = file_sha256(self._path).encode()
            if not self._stamp.exists() or self._stamp.read_bytes() == checksum:
                return parse_index(self._path.read_bytes(), self._host)
        return None

    def is_fresh(self) -> bool:
        with suppress(FileNotFoundError):
            return time.time() - self._stamp.stat().st_mtime < _INDEX_FRESH_SECONDS
        return False

    def expire(self) -> None:
        """Make the next use download the index again."""
        with suppress(OSError):
            os.utime(self._stamp, (0, 0))

    def update(self) -> dict[str, EntryListing]:
        """Download the index. If the host does not deliver, the cached copy stays in use."""
        try:
            with atomic_write(self._path) as draft:
                self._host.download(INDEX_FILE, draft, MAX_INDEX_BYTES)
                listings = parse_index(draft.read_bytes(), self._host)
                checksum = file_sha256(draft)
                # If the process were killed next, the old stamp would make the index look damaged.
                self._stamp.unlink(missing_ok=True)
        except TransferError as error:
            if (cached := self.read()) is not None:
                return cached
            if copy := self._host.local_copy(INDEX_FILE):
                return parse_index(copy.read_bytes(), self._host)
            raise ModularError(f"The zoo {self._host} cannot be read: {error}") from None
        with atomic_write(self._stamp) as draft:
            draft.write_text(checksum, encoding="ascii")
        return listings
