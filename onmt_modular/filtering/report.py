"""What a filter did: as a result that prints itself, and as one self-contained HTML page."""

from dataclasses import dataclass
from pathlib import Path

import jinja2
import numpy as np
from numpy.typing import NDArray

from onmt_modular.filtering.corpus import Shard
from onmt_modular.filtering.scores import LOWEST, UNITS, Reason, Scores
from onmt_modular.filtering.selection import Selection
from onmt_modular.formats.lines import TOO_LONG

_EXAMPLES_NEAR_THRESHOLD = 10  # on each side of it
_EXAMPLES_PER_REASON = 3
_BEST_EXAMPLES = 5
_SHOWN_CHARACTERS = 400
_BARS = 60
# One pair in this many, at each end, is counted in the outermost bar. Otherwise a few extreme
# scores would squeeze all others into one bar.
_OUTLIER_EVERY = 500
_MIN_HISTOGRAM_WIDTH = 0.01


@dataclass(frozen=True)
class FilterResult:
    """The counts and the files of one run of a filter."""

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
        sentences = [kept]
        if self.dropped:
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in self.dropped.items())
            sentences.append(f"Dropped: {reasons}.")
        return " ".join([*sentences, *self.notes, f"Report: {self.folder / 'report.html'}"])


@dataclass(frozen=True)
class _Example:
    line: int
    score: float
    reason: str
    source: str
    target: str


class FilterReport:
    """Collects counts and example pairs as the shards go by, for report.html."""

    def __init__(self, selection: Selection) -> None:
        self.by_model = 0
        self._selection = selection
        self._dropped = np.zeros(len(Reason), np.int64)
        self._examples: dict[str, list[_Example]] = {}  # by heading
        self._best_from = selection.score_at(_BEST_EXAMPLES - 1)
        self._near_up_to = selection.score_at(selection.kept - _EXAMPLES_NEAR_THRESHOLD)
        near_from = selection.score_at(selection.kept + _EXAMPLES_NEAR_THRESHOLD - 1)
        self._near_from = max(near_from, LOWEST + 1)

    @property
    def dropped(self) -> dict[str, int]:
        """The number of dropped pairs by reason, the commonest first."""
        counts = sorted(zip(self._dropped.tolist(), Reason, strict=True), reverse=True)
        return {_wording(reason): count for count, reason in counts if count}

    def add(self, lines: range, shard: Shard, scores: Scores, kept: NDArray[np.bool_]) -> None:
        """Count a shard's pairs, and take examples from it where more are needed."""
        score, reasons = scores["score"], scores["reason"]
        counts = np.bincount(reasons[~kept], minlength=len(Reason))
        self._dropped += counts
        self.by_model += int(np.count_nonzero(scores["by_model"]))
        just_above = kept & (score <= self._near_up_to)
        just_below = ~kept & (score >= self._near_from)
        groups = [
            ("Kept, just above the threshold", _EXAMPLES_NEAR_THRESHOLD, just_above),
            ("Dropped, just below it", _EXAMPLES_NEAR_THRESHOLD, just_below),
            ("The best", _BEST_EXAMPLES, kept & (score >= self._best_from)),
        ]
        for reason in map(Reason, np.flatnonzero(counts).tolist()):
            heading = f"Dropped: {_wording(reason)}"
            groups.append((heading, _EXAMPLES_PER_REASON, ~kept & (reasons == reason)))
        for heading, wanted, candidates in groups:
            examples = self._examples.setdefault(heading, [])
            for at in np.flatnonzero(candidates)[: wanted - len(examples)].tolist():
                example = _Example(
                    line=lines[at] + 1,
                    score=score[at] / UNITS,
                    reason="" if kept[at] else _wording(Reason(reasons[at])),
                    source=_shortened(shard[0][at]),
                    target=_shortened(shard[1][at]),
                )
                examples.append(example)

    def html(self, title: str, settings: dict[str, object], result: FilterResult) -> bytes:
        edges, kept, total = self._histogram()
        template = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
        page = jinja2.Environment(autoescape=True).from_string(template)
        return page.render(
            title=title,
            settings=settings,
            result=result,
            edges=edges,
            bars=list(zip(kept, total, strict=True)),
            tallest=max(1, *total),
            examples=self._examples,
        ).encode(errors="replace")

    def _histogram(self) -> tuple[list[float], list[int], list[int]]:
        """Return the edges of the bars, the kept pairs in each, and all pairs in each."""
        selection = self._selection
        outliers = selection.pairs // _OUTLIER_EVERY
        high = selection.score_at(outliers) / UNITS
        low = selection.score_at(int(selection.counts.sum()) - outliers) / UNITS
        edges = np.linspace(low, max(high, low + _MIN_HISTOGRAM_WIDTH), _BARS + 1)
        scores = (selection.scores / UNITS).clip(low, high)
        kept_counts = np.where(selection.scores >= selection.lowest_kept, selection.counts, 0)
        kept, _ = np.histogram(scores, edges, weights=kept_counts)
        total, _ = np.histogram(scores, edges, weights=selection.counts)
        return edges.tolist(), kept.tolist(), total.tolist()


def _wording(reason: Reason) -> str:
    return reason.name.lower().replace("_", " ")


def _shortened(text: str) -> str:
    if text == TOO_LONG:
        return "…"
    return text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…"
