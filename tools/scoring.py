"""Read the test sets and the scores that benchmarks and experiments share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from onmt_modular import TestSet

Item = TypeVar("Item")


def read_test_set(folder: Path, source: str, target: str, split: str = "test") -> TestSet:
    """Read a split of a domain's folder, such as test.en.gz with test.de.gz."""
    return TestSet.read(
        folder.name, folder / f"{split}.{source}.gz", folder / f"{split}.{target}.gz"
    )


def evenly_spaced(items: Sequence[Item], count: int) -> list[Item]:
    """Return up to `count` items, evenly spaced."""
    return list(items[:: max(1, len(items) // count)][:count])


def subsample(test: TestSet, lines: int) -> TestSet:
    """Return up to that many lines of a test set, evenly spaced."""
    sources = evenly_spaced(test.sources, lines)
    return TestSet(test.name, sources, evenly_spaced(test.references, lines))


def auc(scores: np.ndarray, is_good: np.ndarray) -> float:
    """Return the area under the ROC curve: the chance that a good pair outscores a bad one."""
    from scipy.stats import mannwhitneyu

    wins = mannwhitneyu(scores[is_good], scores[~is_good]).statistic
    return wins / is_good.sum() / (~is_good).sum()


def read_filter_scores(folder: Path) -> np.ndarray:
    """Read each pair's score from a filter's output folder."""
    return np.loadtxt(folder / "scores.tsv", usecols=0, skiprows=1)
