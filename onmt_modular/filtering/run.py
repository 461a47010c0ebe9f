"""What both filters do: read, score what is not yet scored, decide, and write."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Protocol

from onmt_modular.errors import ModularError
from onmt_modular.filtering.executors import map_shards
from onmt_modular.filtering.report import FilterResult, Report
from onmt_modular.filtering.score_table import HEADER, table_rows
from onmt_modular.filtering.scores import LOWEST, UNITS, Scores, ScoreStore, unusable
from onmt_modular.filtering.selection import Rule, Selection
from onmt_modular.filtering.spool import Shard, Spool
from onmt_modular.formats.memories import member_files
from onmt_modular.hardware import available_cores
from onmt_modular.storage import (
    StrPath,
    atomic_writes,
    locked_folder,
    refuse_clashes,
    scratch_folder,
)

_OUTPUTS = ("kept.src", "kept.tgt", "scores.tsv", "report.html")
# Text near the start of each that shows it to be a filter's.
_SIGNATURES = {"scores.tsv": HEADER.rstrip(), "report.html": b"--kept: #"}
_SIGNATURE_BYTES = 1000


@dataclass(frozen=True)
class Fitted:
    score: Callable[[Shard], Scores]  # travels to the workers
    default_rule: Rule
    notes: list[str] = field(default_factory=list)


class Filter(Protocol):
    title: str
    shard_pairs: tuple[int, int]  # fewest and most
    inputs: Sequence[StrPath]
    settings: dict[str, object]  # for the report
    identity: object  # all that the scores depend on, beside the corpus; plain data

    def fit(self, spool: Spool) -> Fitted: ...


def run_filter(
    method: Filter,
    source: StrPath,
    target: StrPath,
    output: StrPath,
    rule: Rule,
    *,
    encoding: str = "utf-8",
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[int, int], object] = lambda done, total: None,
) -> FilterResult:
    folder, workers = Path(output), available_cores() if workers is None else workers
    if workers < 1:
        raise ModularError("`workers` must be at least 1.")
    refuse_clashes(
        [folder / name for name in _OUTPUTS], member_files(source, target, *method.inputs)
    )
    with locked_folder(folder), scratch_folder(folder / "spool") as scratch:
        _refuse_foreign_files(folder)
        spool = Spool.write(source, target, encoding, scratch, workers)
        store = ScoreStore(folder / ".scores", [method.identity, *(s.sha256 for s in spool.sides)])
        shards = spool.shards(*method.shard_pairs)
        about, missing = store.about(), [lines for lines in shards if not store.has(lines)]
        if missing or about is None:
            fitted = method.fit(spool)
            store.describe(about := {"rule": asdict(fitted.default_rule), "notes": fitted.notes})
        if missing:
            job = partial(_score_shard, fitted.score)
            done = len(spool) - sum(map(len, missing))
            for lines, scores in map_shards(job, spool, missing, workers, cluster):
                store.write(lines, scores)
                progress(done := done + len(lines), len(spool))
        selection = Selection(map(store.read, shards), rule or Rule(**about["rule"]))
        report = Report(selection)
        with ExitStack() as stack:
            drafts = stack.enter_context(atomic_writes([folder / name for name in _OUTPUTS]))
            *sides, table, page = (stack.enter_context(open(draft, "wb")) for draft in drafts)
            table.write(HEADER)
            decisions = selection.decide(map(store.read, shards))
            for lines, (scores, kept) in zip(shards, decisions, strict=True):
                shard = spool.read(lines)
                for file, side in zip(sides, shard, strict=True):
                    file.write(side.where(kept))
                table.write(table_rows(scores, kept))
                report.add(lines, shard, scores, kept)
            threshold = selection.lowest_kept / UNITS if selection.kept else None
            counts = (report.dropped, report.by_model, sum(map(len, missing)))
            result = FilterResult(
                folder, len(spool), selection.kept, threshold, *counts, about["notes"]
            )
            settings = {"Source": source, "Target": target, **method.settings}
            page.write(report.html(method.title, settings, result))
    return result


def _score_shard(score: Callable[[Shard], Scores], shard: Shard) -> Scores:
    scores = score(shard)
    for line, reason in unusable(shard).items():
        scores[line] = (LOWEST, reason, False)
    return scores


def _refuse_foreign_files(folder: Path) -> None:
    """Refuse to replace files that have the names of a filter's, but that no filter wrote."""
    present = [name for name in _OUTPUTS if (folder / name).is_file()]
    signed = [name for name in present if name in _SIGNATURES and _is_signed(folder / name)]
    for name in present:
        # The kept lines have no signature, so the files beside them vouch for them.
        is_own = name in signed if name in _SIGNATURES else bool(signed)
        if not is_own and (folder / name).stat().st_size:
            raise ModularError(
                f"{folder / name} was not written by a filter, and this one would replace it. "
                "Move it, or name another folder."
            )


def _is_signed(path: Path) -> bool:
    with open(path, "rb") as file:
        return _SIGNATURES[path.name] in file.read(_SIGNATURE_BYTES)
