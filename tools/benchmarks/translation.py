"""Time translation through each interface, beside CTranslate2 and OpenNMT-py as users call them.

All have beam 4 and the same weights. CTranslate2 peers run our int8 export: the stock call has
default threads and `max_batch_size=32`, and the hand-tuned one a worker for each core and the best
batch size found. Stock `onmt_translate` gets text that is already in pieces. Times are of whole
processes, except for the API and the server, which have their model loaded.

MODEL may be a T5's hub name, for that backbone bare.
"""

import os
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import requests
from sacrebleu import BLEU
from tabulate import tabulate

from onmt_modular import Translator
from onmt_modular.export.composing import composed_folder
from onmt_modular.formats.lines import Pair, line_writer, read_lines, read_pairs
from onmt_modular.hardware import available_cores
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import UNKNOWN_MARK
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import is_zoo_name, model_languages
from tools.benchmarks.processes import (
    ONMT_MODULAR,
    ONMT_TRANSLATE,
    measure,
    peer_command,
    running_server,
)
from tools.scoring import evenly_spaced

BEAM = 4
SHORT_CHARACTERS = 24
LINES_IN_A_PARAGRAPH = 40


@dataclass(frozen=True)
class Job:
    """A file to translate. Each system below takes a job and returns its seconds."""

    model: str
    source: Path
    output: Path

    def write(self, lines: list[str]) -> None:
        with line_writer(self.output) as writer:
            writer.write(lines)


def peer(system: str, job: Job) -> float:
    export = composed_folder(job.model, ZooCatalog())
    arguments = [system, export, job.source, job.output, available_cores()]
    return measure([*peer_command("translate"), *arguments]).seconds


def command(job: Job, fast: bool = False) -> float:
    composed_folder(job.model, ZooCatalog(), fast=fast)  # so that the cache is warm
    words = [ONMT_MODULAR, "translate", job.model, "-i", job.source, "-o", job.output]
    if fast:
        words.append("--fast")
    return measure(words).seconds


def timed(job: Job, translate: Callable[[list[str]], list[str]]) -> float:
    started = time.perf_counter()
    job.write(translate(list(read_lines(job.source))))
    return time.perf_counter() - started


def api(job: Job) -> float:
    return timed(job, Translator(job.model).translate)


def server(job: Job) -> float:
    def translate(lines: list[str]) -> list[str]:
        body = {"model": job.model, "text": lines}
        return requests.post(f"{address}/api/translate", json=body).json()["translations"]

    with running_server(job.model) as (address, _):
        requests.get(f"{address}/api/models")  # waits until it is up
        return timed(job, translate)


def onmt_translate(job: Job, *more: str, **variables: str) -> float:
    options = ("-model", job.model, "-src", job.source, "-output", job.output, "-beam_size", BEAM)
    return measure([ONMT_TRANSLATE, *options, *more], os.environ | variables).seconds


def stock_onmt_translate(job: Job) -> float:
    from tools.benchmarks.peers.stock_checkpoint import write_stock_checkpoint

    stock = Job(str(job.source.with_name("stock.pt")), job.source.with_name("pieces"), job.output)
    tokenizer = write_stock_checkpoint(job.model, Path(stock.model))
    with line_writer(stock.source) as writer:
        writer.write(" ".join(tokenizer.source_pieces(line)) for line in read_lines(job.source))
    seconds = onmt_translate(stock, ONMT_MODULAR_DISABLE="1", TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD="1")
    job.write(
        [tokenizer.text(line.split()).replace(UNKNOWN_MARK, "") for line in read_lines(job.output)]
    )
    return seconds


SYSTEMS: dict[str, Callable[[Job], float]] = {
    **{name: partial(peer, name) for name in ("stock", "hand-tuned", "transformers")},
    "default": command,
    "fast": partial(command, fast=True),
    "api": api,
    "server": server,
    "stock-onmt": stock_onmt_translate,
    "onmt": onmt_translate,
    "onmt-int8": lambda job: onmt_translate(job, "-precision", "int8"),
}


def chosen_pairs(pairs: list[Pair], shape: str, count: int) -> list[Pair]:
    """Return `count` pairs of the wanted shape: short labels, long paragraphs or any lines."""
    if shape == "short":
        pairs = [pair for pair in pairs if len(pair[0]) <= SHORT_CHARACTERS]
    if shape == "long":
        starts = range(0, len(pairs), LINES_IN_A_PARAGRAPH)
        sides = (zip(*pairs[at : at + LINES_IN_A_PARAGRAPH], strict=True) for at in starts)
        pairs = [(" ".join(sources), " ".join(targets)) for sources, targets in sides]
    return evenly_spaced(pairs, count)


@click.command(help=__doc__)
@click.argument("model")
@click.argument("source", type=Path)
@click.argument("reference", type=Path)
@click.option("--lines", default=10_000, help="Distinct lines, spread evenly over the file.")
@click.option("--shape", type=click.Choice(["any", "short", "long"]), default="any")
@click.option("--systems", default="stock,hand-tuned,default,fast", help=", ".join(SYSTEMS))
def main(model: str, source: Path, reference: Path, lines: int, shape: str, systems: str) -> None:
    pairs = chosen_pairs(list(dict(read_pairs(source, reference)).items()), shape, lines)
    print(f"{model}, {len(pairs):,} lines of {source}, of {shape} length")
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        if not (is_zoo_name(model) or os.path.exists(model)):
            bare = TransModule(Backbone(model).reference, Direction("en", "de"), {})
            model = f"{scratch}/bare.pt"
            Checkpoint(bare).save(model)
        job = Job(model, Path(scratch, "source"), Path(scratch, "output"))
        with line_writer(job.source) as writer:
            writer.write(line for line, _ in pairs)
        bleu = BLEU(trg_lang=model_languages(model)[1], references=[[line for _, line in pairs]])
        for system in systems.split(","):
            seconds = SYSTEMS[system](job)
            rows.append(
                [system, seconds, bleu.corpus_score(list(read_lines(job.output)), None).score]
            )
    print(tabulate(rows, ["system", "seconds", "BLEU"], "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
