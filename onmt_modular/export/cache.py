"""The cache of composed models. A folder is used only if it is intact and its backbone unchanged.

Each folder is named by a hash of what it was made from. A `.backbone` file beside it
records the state of the backbone, so that a hit need not load that.
"""

import hashlib
import json
import os
import re
from collections.abc import Sequence
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.storage import atomic_write, cache_folder, read_json, remove_folder
from onmt_modular.weights.exported import is_unchanged
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.index import is_name

# Raise it whenever the same module and backbone would export differently, tokenizer included.
_EXPORTER_VERSION = 2
_FOLDERS_KEPT = 8
_KEY_DIGITS = 16
_FOLDER_NAME = re.compile(f"[0-9a-f]{{{_KEY_DIGITS}}}")
_MODEL_SUFFIXES = (".json", ".safetensors", ".bin", ".model", ".spm")
_MODEL_TEXT_FILES = ("merges.txt", "vocab.txt")


def folder_for_entry(name: str) -> Path:
    """The parent of a zoo entry's composed folders."""
    return cache_folder() / "composed" / name


def folder_for_checkpoints() -> Path:
    return cache_folder() / "checkpoints"


def folder_name(*settings: object) -> str:
    from ctranslate2 import __version__ as ctranslate2_version

    key = repr((_EXPORTER_VERSION, ctranslate2_version, settings))
    return hashlib.sha256(key.encode()).hexdigest()[:_KEY_DIGITS]


def composed_in(parent: Path) -> list[Path]:
    """List the cache's own folders. The cache may have been pointed at a folder of the user's."""
    named = (path for path in parent.glob("*") if _FOLDER_NAME.fullmatch(path.name))
    return [path for path in named if path.is_dir() and _record(path).is_file()]


def is_usable(folder: Path, catalog: ZooCatalog) -> bool:
    recorded = _recorded_backbone(folder)
    # A backbone that has gone leaves its composed model as good as it was.
    return (
        bool(recorded)
        and all(_state(name, catalog) in (None, state) for name, state in recorded.items())
        and is_unchanged(folder)
    )


def record_backbone(folder: Path, names: Sequence[str], catalog: ZooCatalog) -> None:
    """`names` are the backbone's, and the paths of any files that it reads from elsewhere."""
    with atomic_write(_record(folder)) as draft:
        states = {name: _state(name, catalog) for name in names}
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
    return [f for f in files if f.suffix in _MODEL_SUFFIXES or f.name in _MODEL_TEXT_FILES]


def remove(folder: Path) -> None:
    remove_folder(folder)
    _record(folder).unlink(missing_ok=True)


def remove_oldest(parent: Path) -> None:
    for folder in sorted(composed_in(parent), key=os.path.getmtime)[:-_FOLDERS_KEPT]:
        remove(folder)


def _record(folder: Path) -> Path:
    return folder.with_suffix(".backbone")


def _recorded_backbone(folder: Path) -> dict[str, object]:
    try:
        recorded = read_json(_record(folder))
    except ModularError:
        return {}
    return recorded if isinstance(recorded, dict) else {}


def _state(name: str, catalog: ZooCatalog) -> str | None:
    """A value that changes with the backbone. A hub model has none: its revision is fixed."""
    if files := {path.name: path.stat() for path in backbone_files(name)}:
        # Unlike the modification time, the change time cannot be set back by a copy.
        stamps = [(file, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for file, s in files.items()]
        return hashlib.sha256(repr(stamps).encode()).hexdigest()
    entry = catalog.entries().get(name) if is_name(name) else None
    return entry.key if entry else None
