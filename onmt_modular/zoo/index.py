"""A zoo's `index.json`: its entries, and the size and SHA-256 of each of their files."""

import json
import re
from dataclasses import asdict, dataclass

from onmt_modular.errors import ModularError, check_version

INDEX_FILE = "index.json"
_VERSION = 1
_LANGUAGE = r"[a-z]{2,3}(?:_[A-Za-z0-9]{2,8})*"
_NAME = re.compile(rf"{_LANGUAGE}-{_LANGUAGE}/[a-z0-9][a-z0-9_-]{{0,63}}")
# No part of a path is empty or starts with a dot, so it cannot leave its entry's folder.
_FILE = re.compile(r"\w[\w.-]*(?:/\w[\w.-]*)?", re.ASCII)
_SHA256 = re.compile("[0-9a-f]{64}")


def is_entry_name(text: str) -> bool:
    """Return whether the text has the form of an entry's name, such as `en-de/law`."""
    return _NAME.fullmatch(text) is not None


@dataclass(frozen=True)
class ListedFile:
    """What the index records of one file."""

    sha256: str
    size: int


@dataclass(frozen=True)
class EntryListing:
    """What the index records of one entry."""

    kind: str  # module, backbone or model
    summary: str
    files: dict[str, ListedFile]


def parse_index(content: bytes, zoo: object) -> dict[str, EntryListing]:
    """Return the listings by name, once all names are safe as paths. `zoo` is for messages."""
    try:
        index = json.loads(content)
        check_version(index["format_version"], _VERSION, f"The zoo {zoo}")
        listings = {
            name: EntryListing(
                str(entry["kind"]),
                str(entry["summary"]),
                {path: ListedFile(**file) for path, file in entry["files"].items()},
            )
            for name, entry in index["entries"].items()
        }
        for name, listing in listings.items():
            _check_listing(name, listing)
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise ModularError(f"The index of the zoo {zoo} is not valid: {error!r}") from None
    return listings


def format_index(listings: dict[str, EntryListing]) -> bytes:
    entries = {name: asdict(listing) for name, listing in sorted(listings.items())}
    return json.dumps({"format_version": _VERSION, "entries": entries}, indent=1).encode() + b"\n"


def _check_listing(name: str, listing: EntryListing) -> None:
    if not is_entry_name(name):
        raise ValueError(f"bad entry name {name}")
    for path, file in listing.files.items():
        if not (_FILE.fullmatch(path) and _SHA256.fullmatch(file.sha256) and file.size >= 0):
            raise ValueError(f"bad file {path} in {name}")
