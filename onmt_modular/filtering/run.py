"""What both filters do: index the corpus, score what is not yet scored, select, and write."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Protocol

from onmt_modular.filtering.corpus import Shard, ShardedCorpus
from onmt_modular.filtering.executors import map_shards
from onmt_modular.filtering.options import FilterOptions
from onmt_modular.filtering.outputs import (
    OutputFiles,
    open_outputs,
    output_paths,
    refuse_foreign_files,
)
from onmt_modular.filtering.report import FilterReport, FilterResult
from onmt_modular.filtering.score_store import ScoreStore
from onmt_modular.filtering.scores import LOWEST, UNITS, Scores, unusable_pairs
from onmt_modular.filtering.scores_tsv import TSV_HEADER, tsv_rows
from onmt_modular.filtering.selection import KeepRule, Selection
from onmt_modular.formats.memories import member_files
from onmt_modular.hardware import available_cores
from onmt_modular.storage import StrPath, locked_folder, refuse_clashes, scratch_folder


@dataclass(frozen=True)
class FittedFilter:
    """What a filter has learnt from a sample of the corpus."""

    score: Callable[[Shard], Scores]  # must be picklable, since it is sent to the workers
    default_rule: KeepRule
    notes: list[str] = field(default_factory=list)  # warnings for the user


class Filter(Protocol):
    """A way to score pairs."""

    title: str
    shard_pairs: tuple[int, int]  # the fewest and the most pairs in a shard
    inputs: Sequence[StrPath]  # further files that it reads, which no output may replace
    settings: dict[str, object]  # shown in the report
    identity: object  # all that the scores depend on beside the corpus, as JSON data

    def fit(self, corpus: ShardedCorpus, workers: int) -> FittedFilter: ...


def run_filter(
    method: Filter, files: tuple[StrPath, StrPath], output: StrPath, options: FilterOptions
) -> FilterResult:
    """Filter a source and a target file into the folder `output`."""
    folder = Path(output)
    source, target = files
    workers = options.workers or available_cores()
    refuse_clashes(output_paths(folder), member_files(source, target, *method.inputs))
    with locked_folder(folder), scratch_folder(folder / "spool") as scratch:
        refuse_foreign_files(folder)
        corpus = ShardedCorpus.index(source, target, options.encoding, scratch, workers)
        shards = corpus.shards(*method.shard_pairs)
        identity = [method.identity, *(side.sha256 for side in corpus.sides)]
        store = ScoreStore(folder / ".scores", identity)
        missing = [lines for lines in shards if not store.has(lines)]
        about = store.about()
        if missing or about is None:
            about = _fit_and_score(method, corpus, missing, store, workers, options)

        rule = KeepRule(options.keep, options.threshold)
        if not rule.is_set:
            rule = KeepRule(**about["rule"])
        selection = Selection(map(store.read, shards), rule)
        with open_outputs(folder) as outputs:
            report = _write_selection(selection, corpus, shards, store, outputs)
            result = FilterResult(
                folder=folder,
                pairs=len(corpus),
                kept=selection.kept,
                threshold=selection.lowest_kept / UNITS if selection.kept else None,
                dropped=report.dropped,
                by_model=report.by_model,
                scored=sum(map(len, missing)),
                notes=about["notes"],
            )
            settings = {
                "Source": source,
                "Target": target,
                "Skipped while reading": corpus.sides[0].skipped or None,
                **method.settings,
            }
            outputs.report.write(report.html(method.title, settings, result))
    return result


def _fit_and_score(
    method: Filter,
    corpus: ShardedCorpus,
    missing: Sequence[range],
    store: ScoreStore,
    workers: int,
    options: FilterOptions,
) -> dict[str, Any]:
    """Fit the filter and store the missing shards' scores. Return the default rule and notes."""
    fitted = method.fit(corpus, workers)
    about = {"rule": asdict(fitted.default_rule), "notes": fitted.notes}
    store.write_about(about)
    if not missing:
        return about
    score = partial(_score_shard, fitted.score)
    done = len(corpus) - sum(map(len, missing))
    for lines, scores in map_shards(score, corpus, missing, workers, options.cluster):
        store.write(lines, scores)
        done += len(lines)
        if options.progress:
            options.progress(done, len(corpus))
    return about


def _score_shard(score: Callable[[Shard], Scores], shard: Shard) -> Scores:
    scores = score(shard)
    for line, reason in unusable_pairs(shard).items():
        scores[line] = (LOWEST, reason, False)
    return scores


def _write_selection(
    selection: Selection,
    corpus: ShardedCorpus,
    shards: Sequence[range],
    store: ScoreStore,
    outputs: OutputFiles,
) -> FilterReport:
    """Write the kept pairs and scores.tsv, and collect the report on the way."""
    report = FilterReport(selection)
    outputs.scores.write(TSV_HEADER)
    decisions = selection.decide(map(store.read, shards))
    for lines, (scores, kept) in zip(shards, decisions, strict=True):
        shard = corpus.read(lines)
        outputs.source.write(shard[0].select(kept))
        outputs.target.write(shard[1].select(kept))
        outputs.scores.write(tsv_rows(scores, kept))
        report.add(lines, shard, scores, kept)
    return report
