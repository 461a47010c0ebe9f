"""Translation speed beside CTranslate2 as users call it: beam 4, whole processes, one model.

CTranslate2 peers run the same exported int8 folder. The stock call has default threads and
`max_batch_size=32`; the hand-tuned one has a worker for each core and the best batch size found.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from sacrebleu import corpus_bleu
from tabulate import tabulate

from onmt_modular.hardware import available_cores
from onmt_modular.runtime.models import composed_folder
from onmt_modular.text.lines import line_writer, read_lines, read_pairs
from onmt_modular.zoo.catalog import Catalog

SCRIPTS = Path(sys.executable).parent
PEER = Path(__file__).with_name("peer_translate.py")
SYSTEMS = ["stock", "hand-tuned", "default", "fast", "onmt_translate", "transformers"]


def command(system: str, model: str, source: Path, output: Path) -> list[str | Path]:
    if system == "onmt_translate":
        files: list[str | Path] = ["-src", source, "-output", output]
        return [SCRIPTS / system, "-model", model, "-beam_size", "4", *files]
    folder = composed_folder(model, Catalog(), fast=system == "fast")  # warms the cache
    if system in ("default", "fast"):
        flags = ["--fast"] * (system == "fast")
        return [SCRIPTS / "onmt_modular", "translate", model, "-i", source, "-o", output, *flags]
    return [sys.executable, PEER, system, folder, source, output, str(available_cores())]


@click.command(help=__doc__)
@click.argument("model")
@click.argument("source", type=Path)
@click.argument("reference", type=Path)
@click.option("--lines", default=10_000, help="Distinct lines, spread evenly over the file.")
@click.option("--system", "systems", multiple=True, type=click.Choice(SYSTEMS), default=SYSTEMS[:4])
@click.option("--repeats", default=1, help="The fastest counts.")
def main(
    model: str, source: Path, reference: Path, lines: int, systems: list[str], repeats: int
) -> None:
    distinct = list(dict(read_pairs(source, reference)).items())
    pairs = distinct[:: max(1, len(distinct) // lines)][:lines]
    rows: list[tuple[str, float, float, float, float]] = []
    with tempfile.TemporaryDirectory() as scratch:
        text, output = Path(scratch) / "source", Path(scratch) / "output"
        with line_writer(text) as writer:
            writer.write(line for line, _ in pairs)
        for system in systems:
            call, times = command(system, model, text, output), []
            for _ in range(repeats):
                started = time.perf_counter()
                subprocess.run(call, check=True, capture_output=True)
                times.append(time.perf_counter() - started)
            bleu = corpus_bleu(list(read_lines(output)), [[line for _, line in pairs]]).score
            seconds = min(times)
            first = rows[0][1] if rows else seconds
            rows.append((system, seconds, len(pairs) / seconds, first / seconds, bleu))
    print(f"{model}, {len(pairs):,} lines of {source}")
    headers = ["system", "seconds", "lines/s", f"x {systems[0]}", "BLEU"]
    print(tabulate(rows, headers, "github", floatfmt=".2f"))


if __name__ == "__main__":
    main()
