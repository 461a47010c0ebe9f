"""Table 1 of MoNMT in small, German to English, after yaml_configs/small/pretrain.yaml has run.

RD, PF and MoNMT train on each of FOLDERS and are tested on all. The first also gets the ablations.
Finished runs are kept, so the command can be run again.
"""

from pathlib import Path
from typing import Any

import click
import yaml
from tabulate import tabulate

from onmt_modular import Translator
from onmt_modular.evaluation.scores import compare
from onmt_modular.weights.checkpoint import Checkpoint
from tools.common import ROOT, spread, test_set, train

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


@click.command(help=__doc__)
@click.argument("folders", type=Path, nargs=-1)
@click.option("--lines", default=500, help="Of each test set, evenly spaced.")
@click.option("--beam", default=1)
def main(folders: list[Path], lines: int, beam: int) -> None:
    tests = [spread(test_set(folder, "de", "en"), lines) for folder in folders]
    translator, rows = Translator(None, beam=beam), []
    for folder in folders:
        methods = METHODS | (ABLATIONS if folder == folders[0] else {})
        models = {name: trained(folder, name, *method) for name, method in methods.items()}
        cells: dict[str, list[str]] = {name: [] for name in models}
        for test in tests:
            outputs = {name: translator.translate(test.sources, m) for name, m in models.items()}
            marks = dict.fromkeys(models, "")
            for at, mark in enumerate(MARKS.values()):
                for score in compare(dict(list(outputs.items())[at:]), test, "en"):
                    if score.metric == "BLEU":
                        if at == 0:
                            cells[score.model].append(f"{score.score:.1f}")
                        marks[score.model] += mark * str(score).endswith("*")
            for name, found in marks.items():
                cells[name][-1] += f" ({found})" * bool(found)
        for name, model in models.items():
            record = Checkpoint.load(model).record
            effort = [round(record["seconds"]), f"{record['valid']['ppl']:.1f}"]
            rows.append([folder.name, name, *effort, *cells[name]])
    headers = ["trained on", "method", "seconds", "valid ppl", *(test.name for test in tests)]
    print(tabulate(rows, headers, "github", disable_numparse=True))
    print("\nBLEU; r, p, m: differs from RD, PF, MoNMT above it (paired bootstrap, p < 0.05).")


if __name__ == "__main__":
    main()
