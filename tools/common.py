"""What the experiment scripts share."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from onmt_modular import TestSet

ROOT = Path(__file__).parent.parent
SCRIPTS = Path(sys.executable).parent


def train(config: dict[str, Any]) -> str:
    """Run `onmt_train` in a process of its own, and return its log."""
    with tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as file:
        yaml.safe_dump(config, file)
        file.flush()
        command = [sys.executable, "-m", "onmt.bin.train", "-config", file.name]
        done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stderr


def test_set(folder: Path, source: str, target: str, split: str = "test") -> TestSet:
    return TestSet.read(folder.name, *(folder / f"{split}.{side}.gz" for side in (source, target)))


def spread(test: TestSet, lines: int) -> TestSet:
    """That many lines of a test set, evenly spaced."""
    every = max(1, len(test.sources) // lines)
    return TestSet(test.name, *(side[::every][:lines] for side in (test.sources, test.references)))


def auc(scores: np.ndarray, good: np.ndarray) -> float:
    """The chance that a good pair scores above a bad one."""
    from scipy.stats import mannwhitneyu

    return mannwhitneyu(scores[good], scores[~good]).statistic / good.sum() / (~good).sum()


def filter_scores(folder: Path) -> np.ndarray:
    return np.loadtxt(folder / "scores.tsv", usecols=0, skiprows=1)


def measured(command: list[Any], environment: dict[str, str] | None = None) -> tuple[float, int]:
    """Seconds, and the peak megabytes of the process with its children (shared pages once)."""
    import psutil

    os.sync()  # or it would wait for what was written before
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [*map(str, command)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    )
    with ThreadPoolExecutor(1) as waiter:
        ended = waiter.submit(lambda: (process.wait(), time.perf_counter()))
        while wait([ended], 0.25).not_done:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(each.memory_full_info().pss for each in family))
    if ended.result()[0]:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    return ended.result()[1] - started, peak >> 20


@contextmanager
def served(*models: str) -> Iterator[tuple[str, int]]:
    """The address and process number of a server on loopback."""
    command = [SCRIPTS / "onmt_modular", "serve", *models, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()
