"""A zoo's `index.json`: its entries, their versions, and the size and SHA-256 of each file."""

import json
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError, check_version
from onmt_modular.storage import file_sha256

INDEX_FILE = "index.json"
_FORMAT = 2
_FORMAT_WITHOUT_VERSIONS = 1
_LANGUAGE = r"[a-z]{2,3}(?:_[A-Za-z0-9]{2,8})*"
_NAME = re.compile(rf"{_LANGUAGE}-{_LANGUAGE}/[a-z0-9][a-z0-9_-]{{0,63}}")
_VERSION = re.compile("[0-9]{1,9}")
# No part of a path is empty or starts with a dot, so it cannot leave its entry's folder.
_FILE = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?", re.ASCII)
_SHA256 = re.compile("[0-9a-f]{64}")


def is_entry_name(text: str) -> bool:
    """Return whether the text has the form of an entry's name: `en-de/law` or `en-de/law@2`."""
    return _NAME.fullmatch(split_version(text)[0]) is not None


def split_version(name: str) -> tuple[str, int | None]:
    """Return a name without its version, and the version if it is pinned to one."""
    plain, _, version = name.partition("@")
    return (plain, int(version)) if _VERSION.fullmatch(version) else (name, None)


def pinned(name: str, version: int) -> str:
    """Return the name of one version. It is also the folder in which that version is kept."""
    return f"{split_version(name)[0]}@{version}"


@dataclass(frozen=True)
class ListedFile:
    """What the index records of one file."""

    sha256: str
    size: int

    def matches(self, path: Path) -> bool:
        """Return whether the path is a file with this checksum."""
        return path.is_file() and file_sha256(path) == self.sha256


@dataclass(frozen=True)
class EntryListing:
    """What the index records of one version of an entry. The current one holds the others."""

    kind: str  # module, backbone or model
    summary: str
    files: dict[str, ListedFile]
    version: int = 1
    published: str | None = None  # ISO 8601, in UTC; the first release did not record it
    others: tuple["EntryListing", ...] = ()

    def versions(self) -> list["EntryListing"]:
        """List all versions singly, the latest first."""
        listings = [replace(self, others=()), *self.others]
        return sorted(listings, key=lambda each: each.version, reverse=True)


def parse_index(content: bytes, zoo: object) -> dict[str, EntryListing]:
    """Return the listings by name, once all names are safe as paths. `zoo` is for messages."""
    return parse_whole_index(content, zoo)[0]


def parse_whole_index(
    content: bytes, zoo: object
) -> tuple[dict[str, EntryListing], dict[str, int]]:
    """Return the listings, and for each name the highest version that has been removed."""
    try:
        index = json.loads(content)
        check_version(index["format_version"], _FORMAT, f"The zoo {zoo}")
        listings = {name: _parse_entry(name, entry) for name, entry in index["entries"].items()}
        removed = {name: _parse_version(last) for name, last in index.get("removed", {}).items()}
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ModularError(f"The index of the zoo {zoo} is not valid: {error!r}") from None
    return listings, removed


def format_index(listings: Mapping[str, EntryListing], removed: Mapping[str, int]) -> bytes:
    # The first release would drop versions when it wrote the index, so it must not open one that
    # has any. It can still share a zoo that has none.
    has_versions = any(listing.others or listing.version > 1 for listing in listings.values())
    index = {
        "format_version": _FORMAT if has_versions else _FORMAT_WITHOUT_VERSIONS,
        "entries": {name: _format_entry(listing) for name, listing in sorted(listings.items())},
    }
    if removed:
        index["removed"] = dict(sorted(removed.items()))
    return json.dumps(index, indent=1).encode() + b"\n"


def _format_entry(listing: EntryListing) -> dict[str, Any]:
    entry = asdict(listing) | {"others": list(map(_format_entry, listing.others))}
    return {key: value for key, value in entry.items() if value not in (None, [])}


def _parse_entry(name: str, entry: Mapping[str, Any]) -> EntryListing:
    if not _NAME.fullmatch(name):
        raise ValueError(f"bad entry name {name}")
    others = tuple(_parse_listing(name, other) for other in entry.get("others", ()))
    listing = replace(_parse_listing(name, entry), others=others)
    if len({each.version for each in listing.versions()}) <= len(others):
        raise ValueError(f"a version of {name} is listed twice")
    return listing


def _parse_listing(name: str, entry: Mapping[str, Any]) -> EntryListing:
    files = {path: ListedFile(**file) for path, file in entry["files"].items()}
    for path, file in files.items():
        if not (_FILE.fullmatch(path) and _SHA256.fullmatch(file.sha256) and file.size >= 0):
            raise ValueError(f"bad file {path} in {name}")
    version = _parse_version(entry.get("version", 1))
    published = str(entry["published"]) if entry.get("published") else None
    return EntryListing(str(entry["kind"]), str(entry["summary"]), files, version, published)


def _parse_version(version: object) -> int:
    if not (isinstance(version, int) and _VERSION.fullmatch(str(version))):
        raise ValueError(f"bad version {version}")
    return version
