"""Measure the defaults on little data: a grid of pairs by steps, and a few corrections.

FOLDER holds the domains, in English and German. Results are kept in WORK, so a stopped run goes on
where it was.
"""

import json
import random
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import click
from sacrebleu import corpus_bleu
from tabulate import tabulate

import onmt_modular
from onmt_modular import Translator
from onmt_modular.formats.lines import line_writer, read_pairs
from onmt_modular.formats.memories import pair_files
from onmt_modular.hardware import use_huge_pages
from onmt_modular.storage import atomic_write
from tools.scoring import read_test_set, subsample

BACKBONE, BASE, MODULE = "google-t5/t5-small", "en-de/base", "en-de/it"
DOMAINS = ("captions", "law")
PAIRS = ("20", "200", "2000", "all")
STEPS = ("40", "400", "default")
GRID = [":".join(cell) for cell in product(DOMAINS, PAIRS, STEPS)]


class Experiment:
    def __init__(self, folder: Path, work: Path, split: str, lines: int) -> None:
        self._folder, self._work, self._split, self._lines = folder, work, split, lines

    @property
    def _zoos(self) -> list[Path]:
        return list(self._work.glob("zoo"))

    def bleu(self, label: str, model: Callable[[], Any], domain: str) -> float:
        """Return a model's BLEU on a domain. `model` is called only if that is not stored."""
        path = self._work / f"{label}.{domain}.{self._split}.{self._lines}.json"
        if not path.exists():
            test = read_test_set(self._folder / domain, "en", "de", self._split)
            test = subsample(test, self._lines)
            found = Translator(model(), zoos=self._zoos, engine="ct2").translate(test.sources)
            with atomic_write(path) as draft:
                draft.write_text(json.dumps(corpus_bleu(found, [test.references]).score))
        return float(json.loads(path.read_text()))

    def cell(self, domain: str, pairs: str, steps: str) -> list[float]:
        """Return the backbone's BLEU and the change, in the domain and on news."""
        label = f"{domain}-{pairs}-{steps}"
        model = partial(self._train, label, domain, pairs, steps)
        row = []
        for test in (domain, "news"):
            before = self.bleu("base", lambda: BASE, test)
            row += [before, self.bleu(label, model, test) - before]
        return row

    def corrections(self, memory: Path) -> str:
        """Teach the module the corrections, and say what it learnt and lost."""
        name, zoo = "en-de/corrected", self._work / "zoo"
        places = {"zoo": zoo, "work": self._work / "corrections"}
        onmt_modular.adapt(
            memory, src_lang="en", tgt_lang="de", name=name, from_model=MODULE, **places
        )
        pairs = list(read_pairs(*pair_files(memory, None, ("en", "de"))))
        found = Translator(name, zoos=self._zoos, engine="ct2").translate(
            [source for source, _ in pairs]
        )
        learnt = sum(text == target for text, (_, target) in zip(found, pairs, strict=True))
        before = self.bleu("module", lambda: MODULE, "it")
        after = self.bleu("corrected", lambda: name, "it")
        return f"{learnt} of {len(pairs)} corrections learnt; BLEU {before:.2f} -> {after:.2f}"

    def _train(self, label: str, domain: str, pairs: str, steps: str) -> Path:
        """Train with no valid corpus and no rate, as a user who knows no better would."""
        whole = read_test_set(self._folder / domain, "en", "de", "train")
        order = random.Random(1).sample(range(len(whole.sources)), len(whole.sources))
        chosen = order if pairs == "all" else order[: int(pairs)]
        files = {side: self._work / f"{label}.{side}" for side in ("path_src", "path_tgt")}
        for path, lines in zip(files.values(), (whole.sources, whole.references), strict=True):
            with line_writer(path) as writer:
                writer.write(lines[at] for at in chosen)
        config = {
            "backbone": BACKBONE,
            "src_lang": "en",
            "tgt_lang": "de",
            "data": {domain: files},
            "save_model": self._work / label,
            "train_steps": None if steps == "default" else int(steps),
            "save_checkpoint_steps": 100,
            "keep_checkpoint": 1,
        }
        return onmt_modular.train(config).last


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("work", type=click.Path(path_type=Path))
@click.option("--cell", "cells", multiple=True, type=click.Choice(GRID), help="Default: all.")
@click.option("--corrections", type=click.Path(exists=True, path_type=Path), help="Not the grid.")
@click.option("--split", default="test")
@click.option("--lines", default=1000, help="Of each test set, evenly spaced.")
def main(
    folder: Path, work: Path, cells: Sequence[str], corrections: Path | None, split: str, lines: int
) -> None:
    use_huge_pages()
    work.mkdir(parents=True, exist_ok=True)
    experiment = Experiment(folder, work, split, lines)
    if corrections:
        click.echo(experiment.corrections(corrections))
        return
    rows = [[*cell.split(":"), *experiment.cell(*cell.split(":"))] for cell in cells or GRID]
    headers = ["Domain", "Pairs", "Steps", "Backbone", "Change", "On news", "Change"]
    click.echo(tabulate(rows, headers, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
