"""The `base` of a direction that no zoo has: OPUS-MT's model for that pair, from the hub.

Its first use records the model's revision and hash in the cache. Later uses need no network, and
get the same weights.
"""

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError, require
from onmt_modular.storage import atomic_write, cache_folder
from onmt_modular.text.languages import Direction, base_language
from onmt_modular.weights.hub import HubError, MissingModelError
from onmt_modular.zoo.entry import DESCRIPTION, VERSION, ZooEntry
from onmt_modular.zoo.index import EntryListing, ListedFile

logger = logging.getLogger("onmt_modular")

_OPUS_MT = "Helsinki-NLP/opus-mt-{}"
_OTHER_BACKBONES = (
    "a larger or multilingual model from https://huggingface.co/Helsinki-NLP, "
    "facebook/m2m100_418M (100 languages), "
    "facebook/nllb-200-distilled-600M (200, not for commercial use) "
    "or google/madlad400-3b-mt (400)"
)
_COMMIT_DIGITS_SHOWN = 7


@dataclass(frozen=True)
class _Record:
    """A zoo whose one file is a cached description."""

    path: Path

    def __str__(self) -> str:
        return "hub"

    def listings(self, refresh: bool = False) -> dict[str, EntryListing]:
        return {}

    def fetch(self, path: str, file: ListedFile) -> Path:
        return self.path


def hub_base(name: str, in_zoos: Sequence[str] = ()) -> ZooEntry:
    """Return the entry for a name such as `en-es/base`, and say which model it is.

    `in_zoos` names the direction's other models, to offer if the hub has none.
    """
    entry = _recorded_entry(name)
    if entry is None:
        description = _download(name, in_zoos)
        with atomic_write(_record_folder(name) / _checksum(description)) as draft:
            draft.write_bytes(description)
        entry = _entry(name, description)
    backbone = entry.description["backbone"]
    _announce(name, backbone["name"], backbone["revision"])
    return entry


def forget_hub_base(name: str) -> bool:
    """Delete the record, so that the name is looked up anew. Return whether there was one."""
    records = _records(name)
    for path in records:
        path.unlink(missing_ok=True)
    return bool(records)


def _download(name: str, in_zoos: Sequence[str]) -> bytes:
    """Fetch the model, and return its description."""
    from onmt_modular.weights.backbone import Backbone
    from onmt_modular.weights.module import TransModule

    direction = Direction(*name.partition("/")[0].split("-"))
    model = _OPUS_MT.format(direction.short_name)
    if base_language(direction.source) == base_language(direction.target):
        raise _no_base(name, "both its languages are the same.", in_zoos)
    require("torch", f"No zoo has {name}, and converting {model}")
    try:
        backbone = Backbone(model)
    except MissingModelError:
        raise _no_base(name, f"the hub has no {model}.", in_zoos) from None
    except HubError as error:
        raise _no_base(name, f"{model} could not be fetched. {error.advice}", in_zoos) from None
    if not backbone.translates(direction):
        raise _no_base(name, f"{model} does not translate {direction}.", in_zoos)
    description: dict[str, Any] = {
        "format_version": VERSION,
        "kind": "backbone",
        **TransModule(backbone.reference, direction, {}).describe(),
        "backbone_translates": True,
        "probes": None,
    }
    return json.dumps(description, indent=1).encode()


def _no_base(name: str, reason: str, in_zoos: Sequence[str]) -> ModularError:
    at_hand = f" Translate with or train from {' or '.join(in_zoos)}." if in_zoos else ""
    return ModularError(
        f"No zoo has {name}, and {reason}{at_hand} For another backbone, set `backbone` in "
        f"training or run `onmt_modular zoo add MODEL --name {name}`, with {_OTHER_BACKBONES}."
    )


@cache  # a command looks a name up several times
def _announce(name: str, model: str, revision: str | None) -> None:
    commit = f" at revision {revision[:_COMMIT_DIGITS_SHOWN]}" if revision else ""
    logger.warning(f"{name} is {model}{commit}, fetched from the hub.")


def _recorded_entry(name: str) -> ZooEntry | None:
    """Return the entry of an intact record. A record's file is named by its checksum."""
    for path in _records(name):
        with suppress(FileNotFoundError):
            if _checksum(description := path.read_bytes()) == path.name:
                return _entry(name, description)
    return None


def _entry(name: str, description: bytes) -> ZooEntry:
    file = ListedFile(_checksum(description), len(description))
    listing = EntryListing("backbone", "The bare backbone, from the hub", {DESCRIPTION: file})
    return ZooEntry(name, _Record(_record_folder(name) / file.sha256), listing)


def _record_folder(name: str) -> Path:
    return cache_folder() / "hub" / name


def _records(name: str) -> list[Path]:
    return sorted(_record_folder(name).glob("[0-9a-f]" * len(_checksum(b""))))


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
