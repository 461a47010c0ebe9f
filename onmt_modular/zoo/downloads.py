"""Files from a remote zoo. The cache names each by its SHA-256, never by what a zoo calls it."""

import hashlib
import sys
import time
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage import cache_folder, whole_file
from onmt_modular.zoo.index import File, parse_index

Headers = dict[str, str]

_TIMEOUT_SECONDS = 30
_INDEX_TIMEOUT_SECONDS = 10
_INDEX_FRESH_SECONDS = 24 * 3600
_PROGRESS_FROM_BYTES = 1 << 20


def cached_file(file: File) -> Path:
    return cache_folder() / "downloads" / file.sha256


def download(url: str, headers: Headers, file: File) -> None:
    """pooch writes to a temporary name and moves the file into place once its hash is right."""
    import pooch
    from filelock import FileLock

    pooch.get_logger().setLevel("WARNING")
    path = cached_file(file)
    path.parent.mkdir(parents=True, exist_ok=True)
    shown = sys.stderr.isatty() or file.size >= _PROGRESS_FROM_BYTES
    downloader = pooch.HTTPDownloader(
        progressbar=shown, chunk_size=1 << 16, headers=headers, timeout=_TIMEOUT_SECONDS
    )
    try:
        with FileLock(f"{path}.lock"):
            pooch.retrieve(url, f"sha256:{file.sha256}", path.name, path.parent, None, downloader)
    except ValueError:
        raise ModularError(f"{url} fails its SHA-256 checksum. Nothing was kept.") from None
    except OSError as error:
        raise ModularError(
            f"{url} did not arrive whole, so it has no valid checksum. Nothing was kept. ({error})"
        ) from None


def cached_index(place: str) -> Path:
    return cache_folder() / "indexes" / hashlib.sha256(place.encode()).hexdigest()


def is_fresh(index: Path) -> bool:
    return index.is_file() and time.time() - index.stat().st_mtime < _INDEX_FRESH_SECONDS


def update_index(place: str, url: str, headers: Headers) -> None:
    """Offline, the copy in the cache stays in use."""
    import requests

    try:
        reply = requests.get(url, headers=headers, timeout=_INDEX_TIMEOUT_SECONDS)
        reply.raise_for_status()
    except requests.RequestException as error:
        if cached_index(place).is_file():
            return
        raise ModularError(f"The zoo {place} cannot be read: {error}") from None
    parse_index(reply.content, place)
    with whole_file(cached_index(place)) as draft:
        draft.write_bytes(reply.content)
