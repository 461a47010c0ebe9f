"""Measure each command's time and peak memory on a usual input, and on ten times as much.

Inputs are drawn from all train files of DATA/de-en, or of DATA/en-zh for Chinese. No line repeats:
past the end of the files, each gets a number. Translation is one process, whose peak resident
memory is given. For the other commands it is the sum over their processes.
"""

import random
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import click
import yaml
from tabulate import tabulate

from onmt_modular.formats.lines import Pair, line_writer, read_pairs
from tools.benchmarks.processes import (
    ONMT_MODULAR,
    ONMT_TRAIN,
    ONMT_TRANSLATE,
    Command,
    data_argument,
    measure,
)

MODEL = "en-de/base"
WARM_UP_LINES = 16
SMALL = {"backbone": "random", "hidden_size": 192, "heads": 4, "transformer_ff": 512, "layers": 3}


class Inputs:
    """Writes inputs of a given size, and builds the commands that read them."""

    def __init__(self, data: Path, scratch: Path, beam: int, longest: int | None) -> None:
        self.data = data
        self.beam = beam
        self.longest = longest
        self.scratch = scratch
        self.output = scratch / "out/put"
        self._pool = cache(self._read)

    def _read(self, language: str) -> list[Pair]:
        paths = sorted(self.data.glob(f"{'-'.join(sorted(['en', language]))}/*/train.en.gz"))
        files = ((path, path.with_name(f"train.{language}.gz")) for path in paths)
        pairs = list(dict(pair for both in files for pair in read_pairs(*both)).items())
        if self.longest:
            pairs = [pair for pair in pairs if len(pair[0]) <= self.longest]
        random.Random(0).shuffle(pairs)
        return pairs

    def pairs(self, count: int, language: str = "de") -> list[Path]:
        pool = self._pool(language)
        paths = [self.scratch / side for side in ("en", language)]
        for side, path in enumerate(paths):
            with line_writer(path) as writer:
                for lap, start in enumerate(range(0, count, len(pool))):
                    suffix = f" {lap}" if lap else ""
                    writer.write(pair[side] + suffix for pair in pool[: count - start])
        return paths

    def one_line(self, sentences: int) -> Path:
        with line_writer(self.scratch / "line") as writer:
            writer.write([" ".join(source for source, _ in self._pool("de")[:sentences])])
        return self.scratch / "line"

    def memory(self, count: int) -> Path:
        unit = '<tu><tuv lang="en"><seg>{}</seg></tuv><tuv lang="de"><seg>{}</seg></tuv></tu>'
        source, target = self.pairs(count)
        pairs = (pair for pair in read_pairs(source, target) if "".join(pair).isprintable())
        with line_writer(self.scratch / "memory.tmx") as writer:
            writer.write(["<tmx>", *(unit.format(*map(escape, pair)) for pair in pairs), "</tmx>"])
        return self.scratch / "memory.tmx"

    def training(self, pairs: int, steps: int, language: str = "de", **options: Any) -> Command:
        source, target = map(str, self.pairs(pairs, language))
        config: dict[str, Any] = {
            "backbone": "google-t5/t5-small",
            "src_lang": "en",
            "tgt_lang": language,
        }
        config |= {"data": {"text": {"path_src": source, "path_tgt": target}}, **options}
        config |= {"train_steps": steps, "save_model": str(self.output)}
        (self.scratch / "run.yaml").write_text(yaml.safe_dump(config))
        return [ONMT_TRAIN, "-config", self.scratch / "run.yaml"]

    def translating(self, source: Path) -> Command:
        files = ["-i", source, "-o", self.output]
        return [ONMT_MODULAR, "translate", MODEL, "--beam", self.beam, *files]

    def onmt_translating(self, lines: int) -> Command:
        files = ["-src", self.pairs(lines)[0], "-output", self.output]
        return [ONMT_TRANSLATE, "-model", MODEL, "-beam_size", self.beam, *files]

    def quality_filtering(self, pairs: int) -> Command:
        options = ["--forward", MODEL, "-o", self.output]
        return [ONMT_MODULAR, "filter", "quality", *self.pairs(pairs), *options]

    def adaptability(self, pairs: int) -> Command:
        source, target = self.pairs(pairs)
        return [ONMT_MODULAR, "adaptability", source, target, "--like-src", source]

    def aligning(self, pairs: int) -> Command:
        return [ONMT_MODULAR, "align", "en-de/law", *self.pairs(pairs), "-o", self.output]

    def publishing(self, pairs: int) -> Command:
        options = ["--name", "en-de/x", "--zoo", self.output, "--data", *self.pairs(pairs)]
        return [ONMT_MODULAR, "zoo", "add", "en-de/law", *options]

    def filtering(self, *files: Path, language: str = "en") -> Command:
        law = self.data / ("de-en" if language == "en" else "en-zh") / f"law/valid.{language}.gz"
        like = "--like-src" if language == "en" else "--like-tgt"
        return [
            ONMT_MODULAR,
            "filter",
            "domain",
            *files,
            like,
            law,
            "--src-lang",
            "en",
            "-o",
            self.output,
        ]


# The usual size, and the command for a size.
CASES: dict[str, tuple[int, Callable[[Inputs, int], Command]]] = {
    "train: pairs": (200_000, lambda inputs, n: inputs.training(n, 5)),
    "train: steps": (20, lambda inputs, n: inputs.training(200_000, n)),
    "train Chinese: pairs": (100_000, lambda inputs, n: inputs.training(n, 5, "zh", **SMALL)),
    "translate: lines": (2000, lambda inputs, n: inputs.translating(inputs.pairs(n)[0])),
    "translate: sentences in one line": (
        100,
        lambda inputs, n: inputs.translating(inputs.one_line(n)),
    ),
    "onmt_translate: lines": (2000, Inputs.onmt_translating),
    "filter domain: pairs": (1_000_000, lambda inputs, n: inputs.filtering(*inputs.pairs(n))),
    "filter domain, Chinese: pairs": (
        200_000,
        lambda inputs, n: inputs.filtering(*inputs.pairs(n, "zh"), language="zh"),
    ),
    "filter domain, TMX: units": (50_000, lambda inputs, n: inputs.filtering(inputs.memory(n))),
    "filter quality: pairs": (3000, Inputs.quality_filtering),
    "adaptability: pairs": (200_000, Inputs.adaptability),
    "align: pairs": (200, Inputs.aligning),
    "zoo add: pairs": (20_000, Inputs.publishing),
}


def warm_up(inputs: Inputs) -> None:
    """Compose the model and compile the kernels, which only a first run has to do."""
    for engine in ("ct2", "torch"):
        measure([*inputs.translating(inputs.pairs(WARM_UP_LINES)[0]), "--engine", engine])
    measure(inputs.onmt_translating(WARM_UP_LINES))
    shutil.rmtree(inputs.output.parent)


@click.command(help=__doc__)
@data_argument
@click.option("--only", multiple=True, default=[""], help="The start of a case's name.")
@click.option("--beam", default=4, help="Of translation.")
@click.option("--longest", type=int, help="Use only lines of up to so many characters.")
@click.option("--usual", "usual_size", type=int, help="In place of each case's usual size.")
def main(
    data: Path, only: tuple[str, ...], beam: int, longest: int | None, usual_size: int | None
) -> None:
    cases = {name: case for name, case in CASES.items() if name.startswith(only)}
    if not cases:
        raise click.BadParameter(f"The cases are: {'; '.join(CASES)}.", param_hint="--only")
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Inputs(data, Path(scratch), beam, longest)
        warm_up(inputs)
        rows = []
        for name, (own_size, command) in cases.items():
            usual = usual_size or own_size
            results = []
            for size in (usual, 10 * usual):
                results.append(measure(command(inputs, size), has_children="translate" not in name))
                shutil.rmtree(inputs.output.parent, ignore_errors=True)
            seconds, megabytes = zip(*results, strict=True)
            rows.append([name, usual, *seconds, *megabytes])
            click.echo(rows[-1], err=True)
    headers = ["", "usual size", "s", "s at 10x", "MB", "MB at 10x"]
    print(tabulate(rows, headers, "github", floatfmt=".1f", intfmt=","))


if __name__ == "__main__":
    main()
