"""Filter by domain, train both ways, filter by quality with those models, and train again."""

import sys
from collections import deque
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import TestSet
from onmt_modular.filtering.adaptability import adaptability
from onmt_modular.filtering.domain import filter_domain
from onmt_modular.filtering.quality import filter_quality
from onmt_modular.filtering.report import FilterResult
from onmt_modular.formats.lines import read_pairs
from onmt_modular.formats.memories import member_files, pair_files
from onmt_modular.recipes.decremental.config import Config, Files
from onmt_modular.recipes.decremental.models import trained
from onmt_modular.recipes.decremental.outcome import Outcome, Stage, refuse_foreign_results
from onmt_modular.storage import StrPath, locked_folder, refuse_clashes


def run_decremental(config_path: StrPath) -> Outcome:
    """Whatever an earlier run finished with the same data and options is not done again."""
    config = Config.read(config_path)
    _refuse_replacing(config)
    pool, folder, test = config.pool, config.output, config.test or config.valid
    languages: dict[str, Any] = {"src_lang": config.src_lang, "tgt_lang": config.tgt_lang}
    TestSet.read(
        "test", test.path_src, test.path_tgt, test.encoding, (config.src_lang, config.tgt_lang)
    )

    if config.baseline:  # training refuses what a filter only drops, and comes hours later
        files = pair_files(pool.path_src, pool.path_tgt, (config.src_lang, config.tgt_lang))
        deque(read_pairs(*files, pool.encoding), 0)

    def stage(name: str, corpus: Files, pairs: int) -> Stage:
        models = [trained(config, name, corpus, pairs, backward) for backward in (False, True)]
        distances = adaptability(
            *(corpus.path_src, corpus.path_tgt),
            like_src=test.path_src,
            like_tgt=test.path_tgt,
            encoding=corpus.encoding,
            like_encoding=test.encoding,
            **languages,
        )
        return Stage(name, pairs, distances, models)

    def after(name: str, filtered: FilterResult) -> Stage:
        print(f"Filtered by {name}. {filtered}", file=sys.stderr)
        if not filtered.kept:
            raise ModularError(f"The {name} filter kept no pair.")
        return stage(name, Files(path_src=filtered.source, path_tgt=filtered.target), filtered.kept)

    with locked_folder(folder):
        in_domain = filter_domain(
            pool.path_src,
            pool.path_tgt,
            folder / "domain",
            encoding=pool.encoding,
            **languages,
            **config.domain.keywords(),
        )
        first = after("domain", in_domain)
        good = filter_quality(
            *(in_domain.source, in_domain.target, folder / "quality"),
            forward=first.models[0].checkpoint,
            backward=first.models[1].checkpoint,
            device=config.device,
            **config.quality.keywords(),
        )
        second = after("quality", good)
        baseline = [stage("unfiltered", pool, in_domain.pairs)] if config.baseline else []
        outcome = Outcome([*baseline, first, second], folder)
        outcome.save()
    return outcome


def _refuse_replacing(config: Config) -> None:
    """Each filter guards its own inputs, but does not know those of the other steps."""
    corpora = filter(None, (config.pool, config.valid, config.test))
    paths = [path for files in corpora for path in (files.path_src, files.path_tgt)]
    inputs = member_files(*paths, config.domain.like_src, config.domain.like_tgt)
    for stage in ("domain", "quality"):
        refuse_clashes((config.output / stage).glob("kept.*"), inputs)
    refuse_foreign_results(config.output)
