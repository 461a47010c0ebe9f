"""Refuse at the start what would otherwise stop the decremental recipe after hours."""

from onmt_modular.evaluation.scores import TestSet
from onmt_modular.formats.lines import read_pairs
from onmt_modular.formats.memories import member_files, pair_files
from onmt_modular.recipes.decremental.config import Config
from onmt_modular.recipes.decremental.outcome import refuse_foreign_results
from onmt_modular.storage import refuse_clashes


def check_before_training(config: Config) -> None:
    """Check that no file of the user's would be replaced, and that late inputs can be read."""
    _refuse_replacing_inputs(config)
    refuse_foreign_results(config.output)
    test, pool = config.test_files, config.pool
    TestSet.read("test", test.path_src, test.path_tgt, test.encoding, config.languages())
    if config.baseline:  # it trains on the pool, and training refuses what a filter only drops
        source, target = pair_files(pool.path_src, pool.path_tgt, config.languages())
        for _ in read_pairs(source, target, pool.encoding):
            pass


def _refuse_replacing_inputs(config: Config) -> None:
    """Each filter guards its own inputs, but does not know those of the other steps."""
    corpora = (config.pool, config.valid, config.test_files)
    paths = [path for files in corpora for path in (files.path_src, files.path_tgt)]
    domain = config.domain_options()
    inputs = member_files(*paths, domain.get("like_src"), domain.get("like_tgt"))
    for stage in ("domain", "quality"):
        refuse_clashes((config.output / stage).glob("kept.*"), inputs)
