"""List the files that are named like a `save_model`'s checkpoints, and the run of each."""

import glob
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.weights.stored.checkpoint import (
    Checkpoint,
    is_checkpoint,
    load_checkpoint_metadata,
)


@dataclass(frozen=True)
class SavedFile:
    """A file `SAVE_MODEL_step_N.pt`. `outline` is its content without the tensors."""

    path: Path
    step: int
    outline: Checkpoint | None  # None if no run of ours can go on from it
    digest: str | None = None  # of its run's identity
    is_damaged: bool = False

    @property
    def state(self) -> dict[str, Any]:
        if self.outline is None:
            return {}
        return self.outline.state or {}

    @property
    def is_last(self) -> bool:
        """Whether its run ended with it."""
        return bool(self.state) and not self.state.get("unfinished")

    @property
    def started(self) -> float:
        """When its run began. This tells a run from its repetition under `overwrite`."""
        return float(self.state.get("started", 0))


def checkpoint_path(save_model: str, step: int) -> Path:
    return Path(f"{save_model}_step_{step}.pt")


def saved_files(save_model: str) -> list[SavedFile]:
    """Return the files of this `save_model`, by rising step."""
    stem = Path(f"{save_model}_step_")
    name = re.compile(re.escape(stem.name) + r"([1-9][0-9]*)\.pt")
    paths = glob.glob(f"{glob.escape(str(stem))}*.pt")
    matches = (name.fullmatch(Path(path).name) for path in paths)
    files: list[SavedFile] = []
    for step in sorted(int(match[1]) for match in matches if match):
        file = _read(checkpoint_path(save_model, step), step)
        # The first release left the digest out of a run's last checkpoint.
        if file.is_last and not file.digest and files and _is_same_run(files[-1], file):
            file = replace(file, digest=files[-1].digest)
        files.append(file)
    return files


def _read(path: Path, step: int) -> SavedFile:
    try:
        outline = load_checkpoint_metadata(path)
    except ModularError:
        is_empty = path.is_file() and not path.stat().st_size
        return SavedFile(path, step, None, is_damaged=is_empty or is_checkpoint(path))
    if not outline.state or outline.record["step"] != step:  # released, averaged or renamed
        return SavedFile(path, step, None)
    digest = outline.state.get("identity", {}).get("digest") or outline.state.get("unfinished")
    return SavedFile(path, step, outline, digest)


def _is_same_run(earlier: SavedFile, last: SavedFile) -> bool:
    """Return whether the run that wrote `last` also wrote `earlier`, by their records."""
    if not (earlier.outline and last.outline):
        return False
    records = earlier.outline.record, last.outline.record
    is_alike = all(records[0][key] == records[1][key] for key in ("options", "data", "origin"))
    is_written_later = earlier.path.stat().st_mtime <= last.path.stat().st_mtime
    return is_alike and is_written_later and earlier.step in last.state["history"]["saved_steps"]
