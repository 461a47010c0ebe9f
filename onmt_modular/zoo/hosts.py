"""The hosts of remote zoos: a web server, read with pooch, or the hub, read with its own client.

Both libraries are imported only for a download, so that a cached zoo starts fast.
"""

import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Protocol
from urllib.parse import unquote, unquote_to_bytes, urlsplit

from onmt_modular.errors import ModularError
from onmt_modular.weights.hub import explain_hub_error
from onmt_modular.zoo.index import INDEX_FILE

_TIMEOUT_SECONDS = 30
_INDEX_TIMEOUT_SECONDS = 10
_PROGRESS_FROM_BYTES = 1 << 20
_CHUNK_BYTES = 1 << 16
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
# As in the hub's own paths, a revision ends at a slash, unless it is a pull request or conversion.
_HUB_ADDRESS = re.compile(
    r"""
    (?:hf://|hf:|(?P<web>https://huggingface\.co/))
    (?:(?P<kind>model|dataset|space)s/)?
    (?P<repository>[\w.-]+/[\w.-]+)
    (?:(?(web)(?:@|/tree/|/resolve/)|@)(?P<revision>refs/(?:pr|convert)/[\w.-]+|[\w.%+-]+))?
    (?P<folder>(?:/\w[\w.-]*)*)
    """,
    re.VERBOSE,
)


class TransferError(Exception):
    """A download failed. It is no OSError, because those stand for local faults here."""


class Host(Protocol):
    """A server that holds a zoo's files."""

    def download(self, path: str, output: Path, max_bytes: int) -> None:
        """Write one of the zoo's files to `output`, or raise a `TransferError`."""

    def local_copy(self, path: str) -> Path | None:
        """Return a copy of the file that another program has downloaded, if there is one."""


class WebHost:
    """Any static web server. A user name and password may be part of its address."""

    def __init__(self, address: str) -> None:
        self._address = address

    def __str__(self) -> str:
        return _without_password(self._address)

    def download(self, path: str, output: Path, max_bytes: int) -> None:
        import pooch
        import requests

        is_index = path == INDEX_FILE
        downloader = pooch.HTTPDownloader(
            progressbar=not is_index and max_bytes >= _PROGRESS_FROM_BYTES,
            chunk_size=_CHUNK_BYTES,
            timeout=_INDEX_TIMEOUT_SECONDS if is_index else _TIMEOUT_SECONDS,
            auth=self._login(),  # not in the URL, which error messages show
        )
        with open(output, "wb") as file:
            try:
                downloader(f"{self}/{path}", _LimitedFile(file, max_bytes), None)
            except (requests.RequestException, ValueError) as error:
                raise TransferError(error) from None

    def local_copy(self, path: str) -> None:
        return None

    def _login(self) -> tuple[bytes, bytes] | None:
        parts = urlsplit(self._address)
        if not parts.username:
            return None
        return unquote_to_bytes(parts.username), unquote_to_bytes(parts.password or "")


@dataclass(frozen=True)
class HubHost:
    """A repository on the Hugging Face hub, or a folder in one."""

    kind: str  # model, dataset or space
    repository: str
    revision: str | None  # as it is written in an address
    folder: str  # empty, or with a slash before it

    def __str__(self) -> str:
        revision = f"@{self.revision}" if self.revision else ""
        return f"hf://{self._repository_path}{revision}{self.folder}"

    def download(self, path: str, output: Path, max_bytes: int) -> None:
        from huggingface_hub import get_hf_file_metadata, hf_hub_download, hf_hub_url

        file = self._client_arguments(path)
        # The zoo's cache keeps the file, so a second copy in the hub's cache would waste space.
        with tempfile.TemporaryDirectory(dir=output.parent) as scratch:
            try:
                _check_size(get_hf_file_metadata(hf_hub_url(**file)).size or 0, max_bytes)
                downloaded = hf_hub_download(**file, local_dir=scratch)
            except TransferError:
                raise
            except Exception as error:  # its errors have no common base across its versions
                raise TransferError(
                    explain_hub_error(error, self._repository_path, file["filename"])
                ) from None
            shutil.move(downloaded, output)

    def local_copy(self, path: str) -> Path | None:
        from huggingface_hub import errors, try_to_load_from_cache

        try:
            found = try_to_load_from_cache(**self._client_arguments(path))
        except errors.HFValidationError as error:
            raise ModularError(f"The zoo {self} is not a valid address: {error}") from None
        return Path(found) if isinstance(found, str) else None

    @property
    def _repository_path(self) -> str:
        return self.repository if self.kind == "model" else f"{self.kind}s/{self.repository}"

    def _client_arguments(self, path: str) -> dict[str, Any]:
        return {
            "repo_id": self.repository,
            "filename": f"{self.folder}/{path}".lstrip("/"),
            "repo_type": self.kind,
            "revision": self.revision and unquote(self.revision),
        }


def parse_host(text: str) -> Host | None:
    """Return the host that an address names, or None if the text is a folder's path."""
    address = text.removesuffix(f"/{INDEX_FILE}").rstrip("/")
    if hub := _HUB_ADDRESS.fullmatch(address):
        return HubHost(hub["kind"] or "model", hub["repository"], hub["revision"], hub["folder"])
    if "://" not in text:
        return None
    shown = _without_password(text)
    if text.startswith("hf://"):
        raise ModularError(
            f"The zoo {shown} must have the form hf://[datasets/]OWNER/NAME[@REVISION][/FOLDER]."
        )
    try:
        parts = urlsplit(address)
    except ValueError as error:
        raise ModularError(f"The zoo {shown} is not an address: {error}.") from None
    # The index holds the checksums of all other files, so it must arrive unaltered.
    if parts.scheme != "https" and (parts.scheme != "http" or parts.hostname not in _LOOPBACK):
        raise ModularError(f"The zoo {shown} must be an https:// address.")
    return WebHost(address)


class _LimitedFile:
    """A file that refuses to grow beyond a size."""

    def __init__(self, file: BinaryIO, max_bytes: int) -> None:
        self._file = file
        self._max_bytes = max_bytes

    def write(self, chunk: bytes) -> None:
        _check_size(self._file.tell() + len(chunk), self._max_bytes)
        self._file.write(chunk)

    def flush(self) -> None:
        self._file.flush()


def _check_size(size: int, max_bytes: int) -> None:
    if size > max_bytes:
        raise TransferError(f"it sends over {max_bytes:,} bytes")


def _without_password(address: str) -> str:
    return re.sub("//[^/]*@", "//", address)
