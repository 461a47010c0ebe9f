"""Decremental learning (Jin and Liu, figure 2): train on less and less, but better, data.

1. Keep the pairs of a large pool that read like the domain.
2. Train a model in each direction on them.
3. Let those two models score the same pairs, and keep the ones that are good translations.
4. Train both directions again, on what is left.
"""

import sys

from onmt_modular.errors import ModularError
from onmt_modular.filtering.adaptability import adaptability
from onmt_modular.filtering.domain import filter_domain
from onmt_modular.filtering.quality import filter_quality
from onmt_modular.filtering.report import FilterResult
from onmt_modular.recipes.decremental.checks import check_before_training
from onmt_modular.recipes.decremental.config import Config, Files
from onmt_modular.recipes.decremental.models import train_and_score
from onmt_modular.recipes.decremental.outcome import Outcome, Stage
from onmt_modular.storage import StrPath, locked_folder


def run_decremental(config_path: StrPath) -> Outcome:
    """Run the recipe. What an earlier run finished with the same data and options is reused."""
    config = Config.read(config_path)
    check_before_training(config)
    with locked_folder(config.output):
        in_domain = filter_domain(
            config.pool.path_src,
            config.pool.path_tgt,
            config.output / "domain",
            encoding=config.pool.encoding,
            src_lang=config.src_lang,
            tgt_lang=config.tgt_lang,
            **config.domain_options(),
        )
        first = _train_on_kept(config, "domain", in_domain)
        forward, backward = first.models
        high_quality = filter_quality(
            in_domain.source,
            in_domain.target,
            config.output / "quality",
            forward=forward.checkpoint,
            backward=backward.checkpoint,
            device=config.device,
            **config.quality_options(),
        )
        stages = [first, _train_on_kept(config, "quality", high_quality)]
        if config.baseline:
            stages.insert(0, _train_both_ways(config, "unfiltered", config.pool, in_domain.pairs))
        outcome = Outcome(stages, config.output)
        outcome.save()
    return outcome


def _train_on_kept(config: Config, stage: str, filtered: FilterResult) -> Stage:
    print(f"Filtered by {stage}. {filtered}", file=sys.stderr)
    if not filtered.kept:
        raise ModularError(f"The {stage} filter kept no pair.")
    kept = Files(path_src=filtered.source, path_tgt=filtered.target)
    return _train_both_ways(config, stage, kept, filtered.kept)


def _train_both_ways(config: Config, stage: str, corpus: Files, pairs: int) -> Stage:
    """Train a model in each direction, and measure the corpus's distance from the test set."""
    models = [train_and_score(config, stage, corpus, pairs, backward) for backward in (False, True)]
    distances = adaptability(
        corpus.path_src,
        corpus.path_tgt,
        like_src=config.test_files.path_src,
        like_tgt=config.test_files.path_tgt,
        encoding=corpus.encoding,
        like_encoding=config.test_files.encoding,
        src_lang=config.src_lang,
        tgt_lang=config.tgt_lang,
    )
    return Stage(stage, pairs, distances, models)
