"""Time whole `onmt_train` processes beside those of an earlier release, on law and on captions.

Both trees get the same options. DATA holds de-en/law and de-en/captions. A short run of each tree
comes first and is not timed: it downloads the backbone and compiles the kernels.
"""

import math
import os
import re
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import click
import yaml
from tabulate import tabulate

from tools import ROOT
from tools.benchmarks.peers.fine_tuning import BACKBONE
from tools.benchmarks.processes import ONMT_TRAIN

# The steps and the tokens in a batch, for about 200,000 target tokens
RUNS = {"law": (130, 1536), "captions": (215, 1024)}
WARM_UP_STEPS = 2
OPTIONS = {
    "backbone": BACKBONE,
    "src_lang": "en",
    "tgt_lang": "de",
    "trans_layers": 1,
    "batch_type": "tokens",
    "optim": "shampoo",
    "learning_rate": 0.006,
    "decay_method": "linear",
    "warmup_steps": 10,
    "dropout": 0,
    "attention_dropout": 0,
    "label_smoothing": 0,
    "seed": 1,
}


class Result(NamedTuple):
    precision: str
    seconds: float  # of the whole process
    speed: float  # target tokens per second of the whole process
    step_speed: float  # and of the steps alone
    valid_loss: float


def config(folder: Path, steps: int, batch_size: int, validates: bool) -> dict[str, Any]:
    """Return the options of a run that reports, validates and saves once, at its end."""
    splits = {"text": "train", "valid": "valid"} if validates else {"text": "valid"}
    data = {
        name: {"path_src": f"{folder}/{split}.en.gz", "path_tgt": f"{folder}/{split}.de.gz"}
        for name, split in splits.items()
    }
    at_the_end = ("train_steps", "report_every", "valid_steps", "save_checkpoint_steps")
    return {**OPTIONS, **dict.fromkeys(at_the_end, steps), "batch_size": batch_size, "data": data}


def train(tree: Path, options: dict[str, Any]) -> tuple[str, float]:
    """Run `onmt_train` with the package in `tree`, and return its log and its seconds."""
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "config.yaml")
        path.write_text(yaml.safe_dump({**options, "save_model": f"{scratch}/model"}), "utf-8")
        started = time.perf_counter()
        done = subprocess.run(
            [ONMT_TRAIN, "-config", path],
            env=os.environ | {"PYTHONPATH": str(tree)},
            capture_output=True,
            text=True,
        )
        seconds = time.perf_counter() - started
    if done.returncode:
        sys.exit(done.stderr)
    return done.stderr, seconds


def logged(log: str, pattern: str) -> tuple[datetime, str]:
    """Return the time of the last line of the log that matches, and the pattern's group."""
    stamp, value = re.findall(rf"^\[(\S+ \S+) INFO\] {pattern}", log, re.MULTILINE)[-1]
    return datetime.fromisoformat(stamp), value


def result(log: str, seconds: float) -> Result:
    began, precision = logged(log, r"Training .*; (\w+) on cpu")
    ended, speed = logged(log, r"Step .* (\d+) target tok/s")
    _, perplexity = logged(log, r"Validation .* ppl ([\d.]+)")
    tokens = float(speed) * (ended - began).total_seconds()
    return Result(precision, seconds, tokens / seconds, float(speed), math.log(float(perplexity)))


@click.command(help=__doc__)
@click.argument("data", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option(
    "--released",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    required=True,
    help="A checkout of the release, as `git worktree add` makes one.",
)
@click.option("--domain", "domains", type=click.Choice(list(RUNS)), multiple=True, default=[*RUNS])
def main(data: Path, released: Path, domains: tuple[str, ...]) -> None:
    trees = {"released": released.resolve(), "this tree": ROOT}
    if not (released / "onmt_modular").is_dir():  # the installed package would run in its place
        raise click.BadParameter(f"{released} holds no onmt_modular.", param_hint="--released")
    folders = {domain: data.resolve() / "de-en" / domain for domain in domains}
    for tree in trees.values():
        train(tree, config(folders[domains[0]], WARM_UP_STEPS, RUNS[domains[0]][1], False))
    rows = []
    for domain, folder in folders.items():
        options = config(folder, *RUNS[domain], validates=True)
        results = {name: result(*train(tree, options)) for name, tree in trees.items()}
        old = results["released"]
        for name, each in results.items():
            whole = [each.seconds, each.speed, each.speed / old.speed]
            steps = [each.step_speed, each.step_speed / old.step_speed]
            rows.append([domain, name, each.precision, *whole, *steps, each.valid_loss])
    headers = ["domain", "tree", "precision", "seconds", "tokens/s, whole process", "x"]
    headers += ["tokens/s, steps alone", "x", "valid loss"]
    formats = ["", "", "", ".1f", ".0f", ".2f", ".0f", ".2f", ".3f"]
    print(tabulate(rows, headers, "github", floatfmt=formats))


if __name__ == "__main__":
    main()
