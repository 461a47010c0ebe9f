"""Find the fastest CTranslate2 call on this machine, and save it for the other benchmarks.

One setting is varied at a time, and the best value is kept: the allocator, the matrix library,
the workers and their threads, and the batch size. Each trial is a whole process on valid lines of
four domains. They are all of about one length, because a large file's sorted batches are too: a
small sample of mixed lengths would be mostly padding in large batches.
"""

import json
import math
import subprocess
import tempfile
import time
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np

from onmt_modular.export.composing import composed_folder
from onmt_modular.hardware import available_cores
from onmt_modular.weights.stored.export_folder import ExportDescription
from onmt_modular.zoo.catalog import ZooCatalog
from tools.benchmarks.processes import (
    KEPT,
    THIS_TREE,
    Command,
    Environment,
    data_argument,
    peer_command,
)
from tools.benchmarks.texts import DOMAINS, distinct_pairs, write_lines

MODEL = "en-de/law"
SAVED = KEPT / "tuning.json"
BATCH_TOKENS = (256, 512, 1024, 2048, 4096)
# What our own commands ask of glibc: huge pages, and that freed memory stays in the process.
HUGE_PAGES = "glibc.malloc.hugetlb=1"
KEPT_MEMORY = "glibc.malloc.mmap_max=0:glibc.malloc.trim_threshold=1073741824"
ALLOCATORS = [
    {},
    {"GLIBC_TUNABLES": HUGE_PAGES},
    {"GLIBC_TUNABLES": f"{HUGE_PAGES}:{KEPT_MEMORY}"},
    {"GLIBC_TUNABLES": HUGE_PAGES, "CT2_CPU_ALLOCATOR_CACHE_MB": "1024"},
]
# oneDNN or MKL, with weights that are packed once or for each product
LIBRARIES = [{"CT2_USE_MKL": mkl, "CT2_PACKED_GEMM": packed} for mkl in "01" for packed in "01"]
GIVEN_UP_AT = 1.15  # times the best trial so far


@dataclass(frozen=True)
class Tuning:
    """The settings of a CTranslate2 call."""

    cores: int
    workers: int
    batch_tokens: int = 1024
    allocator: Environment = field(default_factory=dict)
    library: Environment = field(default_factory=dict)

    @property
    def arguments(self) -> Command:
        """The last arguments of a peer's command."""
        return [self.cores, "--workers", self.workers, "--batch-tokens", self.batch_tokens]

    @property
    def environment(self) -> Environment:
        return THIS_TREE | self.allocator | self.library

    def __str__(self) -> str:
        variables = [f"{name}={value}" for name, value in (self.allocator | self.library).items()]
        threads = f"{self.workers} workers x {self.cores // self.workers} threads"
        return ", ".join([threads, f"batches of {self.batch_tokens} tokens", *variables])


@cache
def saved_tuning() -> Tuning:
    """Return what this command found on this machine, and print it once."""
    tuning = Tuning(**json.loads(SAVED.read_bytes())) if SAVED.is_file() else None
    if tuning is None or tuning.cores != available_cores():
        raise click.ClickException("Tune the peer first: python -m tools.benchmarks.tuning DATA")
    print(f"Tuned CTranslate2: {tuning}", flush=True)
    return tuning


def typical_lines(data: Path, export: Path, tokens: int, cores: int) -> list[str]:
    """Return `tokens` for each core, in lines about as long as that of the median token."""
    tokenizer = ExportDescription.load(export).pipeline(export).tokenizer
    pairs = (pair for name in DOMAINS for pair in distinct_pairs(data / "de-en" / name, "valid"))
    lengths = {line: len(tokenizer.source_pieces(line)) for line, _ in pairs}
    median = np.median(np.repeat(list(lengths.values()), list(lengths.values())))
    lines = sorted((line for line in lengths if lengths[line] <= median), key=lengths.__getitem__)
    return lines[-cores * max(1, tokens // int(median)) :]


def trial_seconds(files: Command, tuning: Tuning, limit: float) -> float:
    """Return the seconds of a whole process, or infinity if it takes longer than `limit`."""
    words = [str(word) for word in (*peer_command("translate"), "tuned", *files, *tuning.arguments)]
    timeout = limit if math.isfinite(limit) else None
    started = time.perf_counter()
    try:
        subprocess.run(words, env=tuning.environment, timeout=timeout, check=True)
    except (subprocess.TimeoutExpired, subprocess.CalledProcessError):  # not every build has MKL
        return math.inf
    return time.perf_counter() - started


def fastest(files: Command, cores: int) -> Tuning:
    """Search one setting after the other, and print each trial."""
    choices: dict[str, list[Any]] = {
        "allocator": ALLOCATORS,
        "library": LIBRARIES,
        "workers": [count for count in range(1, cores + 1) if cores % count == 0],
        "batch_tokens": list(BATCH_TOKENS),
    }
    best, best_seconds = Tuning(cores, cores), math.inf
    tried = []
    for name, values in choices.items():
        for tuning in [replace(best, **{name: value}) for value in values]:
            if tuning in tried:
                continue
            tried.append(tuning)
            seconds = trial_seconds(files, tuning, GIVEN_UP_AT * best_seconds)
            shown = f"{seconds:.2f} s" if math.isfinite(seconds) else "given up"
            print(f"{shown:>8}  {tuning}", flush=True)
            if seconds < best_seconds:
                best, best_seconds = tuning, seconds
    if math.isinf(best_seconds):
        raise click.ClickException("Every trial failed.")
    return best


@click.command(help=__doc__)
@data_argument
@click.option("--tokens", default=max(BATCH_TOKENS), help="Of source text, for each core.")
def main(data: Path, tokens: int) -> None:
    export, cores = composed_folder(MODEL, ZooCatalog()), available_cores()
    lines = typical_lines(data, export, tokens, cores)
    print(f"{MODEL}, {len(lines)} valid lines", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        files = [export, write_lines(Path(scratch, "source"), lines[:1]), Path(scratch, "output")]
        trial_seconds(files, Tuning(cores, cores), math.inf)  # reads the files into the cache
        write_lines(files[1], lines)
        best = fastest(files, cores)
    write_lines(SAVED, [json.dumps(asdict(best))])
    print(f"Saved in {SAVED}: {best}")


if __name__ == "__main__":
    main()
