"""Scores, stored shard by shard and apart from any decision."""

import hashlib
import json
from enum import IntEnum
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from onmt_modular.errors import ModularError, check_version
from onmt_modular.filtering.spool import Shard
from onmt_modular.formats.lines import TOO_LONG
from onmt_modular.storage import atomic_write, read_json
from onmt_modular.text.normalizing import clean

UNITS = 10_000  # in a score of 1; whole numbers compare the same everywhere
LOWEST, HIGHEST = -99 * UNITS, 99 * UNITS  # the lowest is never kept
ROW = np.dtype([("score", "<i4"), ("reason", "u1"), ("by_model", "?")])
Scores = NDArray[np.void]

_VERSION = 1
# Bytes that start or end white space, an invisible character or the mark for a long line.
_MAY_START_BLANK = np.isin(np.arange(256), [*range(33), 0x7F, 0xC2, 0xE2, 0xE3, 0xEF])
_MAY_END_BLANK = np.isin(
    np.arange(256), [*range(33), *range(0x7F, 0x8C), 0x9F, 0xA0, 0xA8, 0xA9, 0xAD, 0xAF, 0xBF]
)


class Reason(IntEnum):
    """Why a pair is dropped, if it is. The numbers are stored."""

    EMPTY = 0
    TOO_LONG = 1
    OFF_DOMAIN = 2
    MISMATCH = 3
    WRONG_LANGUAGE = 4
    CUT_OFF = 5
    GARBLED = 6
    COPY = 7
    DISSIMILAR = 8


def rows(scores: ArrayLike, reasons: ArrayLike, by_model: ArrayLike = False) -> Scores:
    units = np.rint(np.multiply(scores, UNITS)).clip(LOWEST + 1, HIGHEST)
    result = np.empty(len(units), ROW)
    result["score"], result["reason"], result["by_model"] = units, reasons, by_model
    return result


def unusable(shard: Shard) -> dict[int, Reason]:
    """The pairs with a side that is blank or too long."""
    found = {}
    for side in shard:
        codes = np.frombuffer(side.text, np.uint8)
        suspects = np.flatnonzero(_MAY_START_BLANK[codes[side.bounds[:-1]]])
        lasts = np.maximum(side.bounds[suspects + 1] - 2, side.bounds[suspects])
        for line in suspects[_MAY_END_BLANK[codes[lasts]]].tolist():
            if side[line] == TOO_LONG:
                found[line] = Reason.TOO_LONG
            elif not clean(side[line]):
                found.setdefault(line, Reason.EMPTY)
    return found


class ScoreStore:
    """A folder for each `identity`, which must hold all that the scores depend on."""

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
        check_version(content.pop("format_version"), _VERSION, self._about)
        return content if _is_about(content) else None

    def describe(self, about: dict[str, Any]) -> None:
        with atomic_write(self._about) as draft:
            draft.write_text(json.dumps({"format_version": _VERSION, **about}), encoding="utf-8")

    def has(self, lines: range) -> bool:
        """Whether these lines' scores are stored, with the right size and possible values."""
        path = self._path(lines)
        if not path.is_file() or path.stat().st_size != len(lines) * ROW.itemsize:
            return False
        stored = self.read(lines)
        return bool(
            stored.view(np.uint8).any()  # a crash can leave a file of zeros
            and stored["reason"].max() < len(Reason)
            and LOWEST <= stored["score"].min() <= stored["score"].max() <= HIGHEST
        )

    def read(self, lines: range) -> Scores:
        return np.fromfile(self._path(lines), ROW)

    def write(self, lines: range, scores: Scores) -> None:
        with atomic_write(self._path(lines)) as draft:
            draft.write_bytes(scores.tobytes())

    def _path(self, lines: range) -> Path:
        return self.folder / f"{lines.start}-{lines.stop}.rows"


def _is_about(content: dict[str, Any]) -> bool:
    rule, notes = content.get("rule"), content.get("notes")
    return (
        isinstance(rule, dict)
        and rule.keys() == {"keep", "threshold"}
        and all(isinstance(value, int | float | None) for value in rule.values())
        and isinstance(notes, list)
        and all(isinstance(note, str) for note in notes)
    )
