"""Repeat table 1 of MoNMT at a small scale, German to English.

Run yaml_configs/small/pretrain.yaml first. RD (from random weights), PF (pretrained and fine-tuned)
and MoNMT train on each of FOLDERS, and are tested on all. The first folder also gets the ablations.
Finished runs are kept, so the command can be run again.
"""

from pathlib import Path
from typing import Any

import click
import yaml
from tabulate import tabulate

from onmt_modular import TestSet, Translator, train
from onmt_modular.evaluation.scores import compare
from onmt_modular.hardware import use_huge_pages
from onmt_modular.weights.stored.checkpoint import Checkpoint
from tools import ROOT
from tools.scoring import read_test_set, subsample

METHODS: dict[str, tuple[str, dict[str, Any]]] = {
    "RD": ("rd", {}),
    "PF": ("pf", {}),
    "MoNMT": ("monmt", {}),
}
ABLATIONS = {
    "MoNMT-gram": ("monmt", {"gram_weight": 1000}),
    "MoNMT-1-layer": ("monmt", {"trans_layers": 1}),
}
MARKS = {"RD": "r", "PF": "p", "MoNMT": "m"}


def trained(folder: Path, name: str, config_name: str, changes: dict[str, Any]) -> Path:
    """Return a method's checkpoint, and train it first if it is missing."""
    config = yaml.safe_load((ROOT / f"yaml_configs/small/{config_name}.yaml").read_bytes())
    config |= {"save_model": f"runs/small/{name.lower()}-{folder.name}", **changes}
    config["data"] = {
        split: {"path_src": f"{folder}/{split}.de.gz", "path_tgt": f"{folder}/{split}.en.gz"}
        for split in config["data"]
    }
    path = Path(f"{config['save_model']}_step_{config['train_steps']}.pt")
    if not path.is_file():
        train(config)
    return path


def bleu_cells(outputs: dict[str, list[str]], test: TestSet) -> dict[str, str]:
    """Return each system's BLEU, with the letter of each earlier method that it differs from."""
    bleu: dict[str, float] = {}
    marks = dict.fromkeys(outputs, "")
    for index, mark in enumerate(MARKS.values()):
        # `compare` tests each system against the first that it is given.
        for score in compare(dict(list(outputs.items())[index:]), test, "en"):
            if score.metric == "BLEU":
                bleu.setdefault(score.model, score.score)
                if str(score).endswith("*"):
                    marks[score.model] += mark
    return {
        name: f"{bleu[name]:.1f} ({letters})" if letters else f"{bleu[name]:.1f}"
        for name, letters in marks.items()
    }


@click.command(help=__doc__)
@click.argument("folders", type=Path, nargs=-1)
@click.option("--lines", default=500, help="Of each test set, evenly spaced.")
@click.option("--beam", default=1)
def main(folders: list[Path], lines: int, beam: int) -> None:
    tests = [subsample(read_test_set(folder, "de", "en"), lines) for folder in folders]
    use_huge_pages()
    translator = Translator(None, beam=beam)
    rows = []
    for folder in folders:
        methods = METHODS | (ABLATIONS if folder == folders[0] else {})
        models = {name: trained(folder, name, *method) for name, method in methods.items()}
        cells: dict[str, list[str]] = {name: [] for name in models}
        for test in tests:
            outputs = {name: translator.translate(test.sources, m) for name, m in models.items()}
            for name, cell in bleu_cells(outputs, test).items():
                cells[name].append(cell)
        for name, model in models.items():
            record = Checkpoint.load(model).record
            effort = [round(record["seconds"]), f"{record['valid']['ppl']:.1f}"]
            rows.append([folder.name, name, *effort, *cells[name]])
    headers = ["trained on", "method", "seconds", "valid ppl", *(test.name for test in tests)]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    print("\nBLEU; r, p, m: differs from RD, PF, MoNMT above it (paired bootstrap, p < 0.05).")


if __name__ == "__main__":
    main()
