"""Time whole `onmt_train` processes beside those of an earlier release, on law and on captions.

Both trees get the same options. DATA holds de-en/law and de-en/captions. A short run of each tree
comes first and is not timed: it downloads the backbone and compiles the kernels. Each tree prepares
the text in its own way, so the losses are over nearly, but not exactly, the same pieces.
"""

import math
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import click
import yaml
from tabulate import tabulate

from onmt_modular.weights.stored.checkpoint import Checkpoint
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


def train(tree: Path, options: dict[str, Any]) -> Result:
    """Run `onmt_train` with the package in `tree`."""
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
        record = Checkpoint.load(Path(scratch, f"model_step_{options['train_steps']}.pt")).record
    step_speed = float(re.findall(r"(\d+) target tok/s", done.stderr)[-1])
    speed = step_speed * record["seconds"] / seconds
    loss = math.log(record["valid"].get("ppl", math.nan))
    return Result(record["precision"], seconds, speed, step_speed, loss)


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
        results = {name: train(tree, options) for name, tree in trees.items()}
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
