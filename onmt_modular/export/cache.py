"""The cache of composed models: modules that were merged with their backbone and exported.

A folder is used only if it is intact and its backbone unchanged. It is named by a hash of what it
was made from. A `.backbone` file beside it records the backbone's state, so that a cache hit need
not load the backbone.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage import atomic_write, cache_folder, read_json, remove_folder
from onmt_modular.weights.stored.export_folder import is_unchanged
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.index import is_entry_name, split_version

# Raise it whenever the same module and backbone would export differently, tokenizer included.
_EXPORTER_VERSION = 3
_FOLDERS_KEPT = 8
_KEY_DIGITS = 16
_FOLDER_NAME = re.compile(f"[0-9a-f]{{{_KEY_DIGITS}}}")
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".model", ".spm")
_MODEL_TEXT_FILES = ("merges.txt", "vocab.txt")


def folder_for_entry(name: str) -> Path:
    """Return the parent of a zoo entry's composed folders, which all its versions share."""
    return cache_folder() / "composed" / split_version(name)[0]


def folder_for_checkpoints() -> Path:
    """Return the parent of all checkpoints' composed folders."""
    return cache_folder() / "checkpoints"


def folder_name(*settings: object) -> str:
    """Return a hash of the settings and of the versions of the exporter and CTranslate2."""
    from ctranslate2 import __version__ as ctranslate2_version

    key = repr((_EXPORTER_VERSION, ctranslate2_version, settings))
    return hashlib.sha256(key.encode()).hexdigest()[:_KEY_DIGITS]


def composed_in(parent: Path) -> list[Path]:
    """List the composed folders, and none of the user's own that may lie among them."""
    named = (path for path in parent.glob("*") if _FOLDER_NAME.fullmatch(path.name))
    return [path for path in named if path.is_dir() and _record_path(path).is_file()]


def is_usable(folder: Path, catalog: ZooCatalog) -> bool:
    """Return whether a composed folder is complete, undamaged and up to date."""
    recorded = _recorded_backbone(folder)
    # A composed model stays valid after its backbone has been deleted.
    return (
        bool(recorded)
        and all(_backbone_state(name, catalog) in (None, state) for name, state in recorded.items())
        and is_unchanged(folder)
    )


def record_backbone(folder: Path, names: Sequence[str], catalog: ZooCatalog) -> None:
    """Record the state of a backbone, given its name and the paths of its outside files."""
    with atomic_write(_record_path(folder)) as draft:
        states = {name: _backbone_state(name, catalog) for name in names}
        draft.write_text(json.dumps(states), encoding="utf-8")


def recorded_files(folder: Path) -> list[Path]:
    """List the local files of the backbone that a folder was composed with."""
    return [path for name in _recorded_backbone(folder) for path in backbone_files(name)]


def backbone_files(name: str) -> list[Path]:
    """List the weights, configs and tokenizer files of a backbone in a local folder or file."""
    path = Path(os.path.expanduser(name))
    if os.path.isfile(path):  # OpenNMT-py may keep a checkpoint's weights beside it
        return [file for file in (path, path.with_suffix(".safetensors")) if file.is_file()]
    files = sorted(filter(Path.is_file, path.glob("*"))) if os.path.isdir(path) else []
    return [
        file for file in files if file.suffix in _MODEL_SUFFIXES or file.name in _MODEL_TEXT_FILES
    ]


def remove(folder: Path) -> None:
    remove_folder(folder)
    _record_path(folder).unlink(missing_ok=True)


def remove_oldest(parent: Path) -> None:
    """Delete all but the latest few composed folders."""
    for folder in sorted(composed_in(parent), key=os.path.getmtime)[:-_FOLDERS_KEPT]:
        remove(folder)


def _record_path(folder: Path) -> Path:
    return folder.with_suffix(".backbone")


def _recorded_backbone(folder: Path) -> dict[str, object]:
    try:
        recorded = read_json(_record_path(folder))
    except ModularError:
        return {}
    return recorded if isinstance(recorded, dict) else {}


def _backbone_state(name: str, catalog: ZooCatalog) -> str | None:
    """Return a hash that changes with the backbone, or None for a hub or missing model.

    A hub model needs none, since its revision is fixed.
    """
    if files := {path.name: path.stat() for path in backbone_files(name)}:
        # Unlike the modification time, the change time cannot be set back by a copy.
        stamps = [(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in files.items()]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()
    entry = catalog.listed(name) if is_entry_name(name) else None
    return entry.key if entry else None
