"""Scores on disk, shard by shard, so that a new threshold or a resumed run can reuse them."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError, check_version
from onmt_modular.filtering.scores import HIGHEST, LOWEST, SCORE_ROW, Reason, Scores
from onmt_modular.storage import atomic_write, read_json

_FORMAT_VERSION = 1


class ScoreStore:
    """The scores of one corpus by one filter.

    The folder is named by a hash of `identity`, which must hold all that the scores depend on.
    """

    def __init__(self, parent: Path, identity: object) -> None:
        self.folder = parent / hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]
        self._about = self.folder / "about.json"

    def about(self) -> dict[str, Any] | None:
        """Return the default rule and the notes, or None if they are missing or damaged."""
        try:
            content = read_json(self._about)
        except ModularError:
            return None
        if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
            return None
        check_version(content.pop("format_version"), _FORMAT_VERSION, self._about)
        return content if _is_valid_about(content) else None

    def write_about(self, about: dict[str, Any]) -> None:
        content = {"format_version": _FORMAT_VERSION, **about}
        with atomic_write(self._about) as draft:
            draft.write_text(json.dumps(content), encoding="utf-8")

    def has(self, lines: range) -> bool:
        """Return whether these lines' scores are stored, with the right size and valid values."""
        path = self._path(lines)
        if not path.is_file() or path.stat().st_size != len(lines) * SCORE_ROW.itemsize:
            return False
        stored = self.read(lines)
        return bool(
            stored.view(np.uint8).any()  # a crash can leave a file of zeros
            and stored["reason"].max() < len(Reason)
            and LOWEST <= stored["score"].min() <= stored["score"].max() <= HIGHEST
        )

    def read(self, lines: range) -> Scores:
        return np.fromfile(self._path(lines), SCORE_ROW)

    def write(self, lines: range, scores: Scores) -> None:
        with atomic_write(self._path(lines)) as draft:
            draft.write_bytes(scores.tobytes())

    def _path(self, lines: range) -> Path:
        return self.folder / f"{lines.start}-{lines.stop}.rows"


def _is_valid_about(content: dict[str, Any]) -> bool:
    rule = content.get("rule")
    notes = content.get("notes")
    return (
        isinstance(rule, dict)
        and rule.keys() == {"keep", "threshold"}
        and all(isinstance(value, int | float | None) for value in rule.values())
        and isinstance(notes, list)
        and all(isinstance(note, str) for note in notes)
    )
