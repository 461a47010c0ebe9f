"""What a filter did: as a result that prints itself, and as one self-contained page."""

from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.scores import LOWEST, UNITS, Reason, Scores
from onmt_modular.filtering.selection import Selection
from onmt_modular.filtering.spool import Shard
from onmt_modular.formats.lines import TOO_LONG

_NEAR, _PER_REASON, _BEST = 10, 3, 5
_SHOWN_CHARACTERS = 400
_BARS = 60


@dataclass(frozen=True)
class FilterResult:
    folder: Path
    pairs: int
    kept: int
    threshold: float | None  # the lowest score that was kept
    dropped: dict[str, int]  # by reason
    by_model: int  # pairs whose score a translation model had a part in
    scored: int  # by this run; the other scores were stored
    notes: list[str]

    @property
    def source(self) -> Path:
        return self.folder / "kept.src"

    @property
    def target(self) -> Path:
        return self.folder / "kept.tgt"

    def __str__(self) -> str:
        kept = f"Kept {self.kept:,} of {self.pairs:,} pairs ({self.kept / self.pairs:.1%})"
        kept += f", from a score of {self.threshold:.4f} up." if self.kept else "."
        reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
        parts = [kept, f"Dropped: {reasons}." * bool(reasons), *self.notes]
        return " ".join([*filter(None, parts), f"Report: {self.folder / 'report.html'}"])


@dataclass(frozen=True)
class _Example:
    line: int
    score: float
    reason: str
    source: str
    target: str


class Report:
    """Collects counts and examples as the shards go by."""

    def __init__(self, selection: Selection) -> None:
        self._selection, self.by_model = selection, 0
        self._dropped = np.zeros(len(Reason), np.int64)
        self._examples: dict[str, list[_Example]] = {}
        ranks = (_BEST - 1, selection.kept - _NEAR, selection.kept + _NEAR - 1)
        self._best, self._above, self._below = map(selection.level_at, ranks)

    @property
    def dropped(self) -> dict[str, int]:
        counts = sorted(zip(self._dropped.tolist(), Reason, strict=True), reverse=True)
        return {_wording(reason): count for count, reason in counts if count}

    def add(self, lines: range, shard: Shard, scores: Scores, kept: NDArray[np.bool_]) -> None:
        level, reasons = scores["score"], scores["reason"]
        counts = np.bincount(reasons[~kept], minlength=len(Reason))
        self._dropped += counts
        self.by_model += int(np.count_nonzero(scores["by_model"]))
        groups = [
            ("Kept, just above the threshold", _NEAR, kept & (level <= self._above)),
            ("Dropped, just below it", _NEAR, ~kept & (level >= max(self._below, LOWEST + 1))),
            ("The best", _BEST, kept & (level >= self._best)),
        ]
        for reason in map(Reason, np.flatnonzero(counts).tolist()):
            groups.append(
                (f"Dropped: {_wording(reason)}", _PER_REASON, ~kept & (reasons == reason))
            )
        for title, wanted, chosen in groups:
            examples = self._examples.setdefault(title, [])
            for at in np.flatnonzero(chosen)[: wanted - len(examples)].tolist():
                reason_text = "" if kept[at] else _wording(Reason(reasons[at]))
                texts = (_shown(side[at]) for side in shard)
                examples.append(_Example(lines[at] + 1, level[at] / UNITS, reason_text, *texts))

    def html(self, title: str, settings: dict[str, object], result: FilterResult) -> bytes:
        levels, counts = self._selection.levels / UNITS, self._selection.counts
        # A few extreme scores would squeeze all others into one bar.
        tail = self._selection.pairs // 500
        high, low = (self._selection.level_at(rank) / UNITS for rank in (tail, counts.sum() - tail))
        edges = np.linspace(low, max(high, low + 0.01), _BARS + 1)
        is_kept = self._selection.levels >= self._selection.lowest_kept
        kept, total = (
            np.histogram(levels.clip(low, high), edges, weights=weights)[0].tolist()
            for weights in (counts * is_kept, counts)
        )
        template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
        page = jinja2.Environment(autoescape=True).from_string(template)
        return page.render(
            title=title,
            settings=settings,
            result=result,
            edges=edges.tolist(),
            bars=list(zip(kept, total, strict=True)),
            tallest=max(1, *total),
            examples=self._examples,
        ).encode(errors="replace")


def _wording(reason: Reason) -> str:
    return reason.name.lower().replace("_", " ")


def _shown(text: str) -> str:
    return (
        "…"
        if text == TOO_LONG
        else text[:_SHOWN_CHARACTERS] + "…" * (len(text) > _SHOWN_CHARACTERS)
    )
