"""Time translation through each interface, beside CTranslate2 and OpenNMT-py as users call them.

A set is a domain's folder in DATA/de-en. It is translated by the zoo's module of that name, or
else by en-de/base. Its lines are distinct: test lines, evenly spaced, filled up from valid.

All systems have beam 4 and the same weights, and take turns after a small untimed run that fills
their caches. Times are of whole processes, but the server has its model loaded.

\b
tuned         CTranslate2 on our int8 export, as `tools.benchmarks.tuning` found it fastest
stock         the same with default threads and `max_batch_size=32`
transformers  `generate`, with the bare t5-small
default       `translate`; also fast, ct2 and torch, with that option or engine
float32       the full beam: `--engine torch -q float32 --no-prune`
api           a script that calls `Translator(model).translate(lines)`
server        one request with all the lines
onmt          `onmt_translate`; also onmt-int8, and stock-onmt on text that is in pieces

With --released, each of default, fast, api, server and onmt is also run in that tree.
"""

import re
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import click
import requests
from sacrebleu import BLEU
from tabulate import tabulate

from onmt_modular.export.composing import composed_folder
from onmt_modular.formats.lines import read_lines
from onmt_modular.hardware import available_cores
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import UNKNOWN_MARK
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import is_zoo_name, model_languages
from tools.benchmarks.peers.translate import BEAM
from tools.benchmarks.processes import (
    KEPT,
    ONMT_MODULAR,
    ONMT_TRANSLATE,
    THIS_TREE,
    Command,
    Environment,
    data_argument,
    measure_with_log,
    peak_resident_bytes,
    peer_command,
    released_option,
    running_server,
)
from tools.benchmarks.texts import DOMAINS, SHAPES, held_out_pairs, write_lines
from tools.benchmarks.tuning import saved_tuning

# The codes and capitals make the engine compute attention, which has kernels of its own.
WARM_UP_LINES = [f"Press <b>the {number} keys</b> NOW to open %s." for number in range(2, 10)]
API_SCRIPT = """
import sys
from pathlib import Path
from onmt_modular import Translator

model, source, output = sys.argv[1:]
lines = Path(source).read_text("utf-8").split("\\n")[:-1]
translations = Translator(model).translate(lines)
Path(output).write_text("".join(f"{line}\\n" for line in translations), "utf-8")
"""


@dataclass(frozen=True)
class Job:
    """A file to translate. Each system below takes a job, writes `output` and returns a `Run`."""

    model: str
    source: Path
    output: Path
    has_paragraphs: bool = False
    environment: Environment = field(default_factory=THIS_TREE.copy)


class Run(NamedTuple):
    seconds: float
    megabytes: int  # resident, at the peak
    flagged: int | None = None


System = Callable[[Job], Run]


def whole_process(words: Command, environment: Environment) -> Run:
    measurement, log = measure_with_log(words, environment)
    summary = re.search(r"([\d,]+) of [\d,]+ segments flagged", log)
    return Run(*measurement, int(summary[1].replace(",", "")) if summary else None)


def peer(name: str, job: Job) -> Run:
    export = composed_folder(job.model, ZooCatalog())
    words = [*peer_command("translate"), name, export, job.source, job.output]
    if job.has_paragraphs:  # or it would leave most of each out
        words.append("--split")
    if name == "tuned":
        return whole_process([*words, *saved_tuning().arguments], saved_tuning().environment)
    return whole_process([*words, available_cores()], THIS_TREE)


def command(options: str, job: Job) -> Run:
    words = [ONMT_MODULAR, "translate", job.model, "-i", job.source, "-o", job.output]
    return whole_process([*words, *options.split()], job.environment)


def api(job: Job) -> Run:
    # With `python -c`, the package in the working folder would run in place of the chosen tree.
    script = write_lines(job.source.with_name("api.py"), API_SCRIPT.splitlines())
    words = [sys.executable, script, job.model, job.source, job.output]
    return whole_process(words, job.environment)


def server(job: Job) -> Run:
    def translate(lines: list[str]) -> dict[str, Any]:
        reply = requests.post(f"{address}/api/translate", json={"model": job.model, "text": lines})
        reply.raise_for_status()
        return reply.json()

    with running_server([job.model], job.environment) as (address, process):
        translate(WARM_UP_LINES)
        started = time.perf_counter()
        reply = translate(list(read_lines(job.source)))
        seconds, megabytes = time.perf_counter() - started, peak_resident_bytes(process) // 2**20
    write_lines(job.output, reply["translations"])
    flagged = sum(bool(each["flags"]) for each in reply["reviews"]) if "reviews" in reply else None
    return Run(seconds, megabytes, flagged)


def onmt_translate(options: str, job: Job) -> Run:
    words = [ONMT_TRANSLATE, "-model", job.model, "-src", job.source, "-output", job.output]
    return whole_process([*words, "-beam_size", BEAM, *options.split()], job.environment)


def stock_onmt_translate(job: Job) -> Run:
    from tools.benchmarks.peers.stock_checkpoint import write_stock_checkpoint

    checkpoint = job.source.with_name("stock.pt")
    tokenizer = write_stock_checkpoint(job.model, checkpoint)
    pieces = [" ".join(tokenizer.source_pieces(line)) for line in read_lines(job.source)]
    source = write_lines(job.source.with_name("pieces"), pieces)
    stock = THIS_TREE | {"ONMT_MODULAR_DISABLE": "1", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD": "1"}
    run = onmt_translate("", Job(str(checkpoint), source, job.output, environment=stock))
    texts = [tokenizer.text(line.split()) for line in read_lines(job.output)]
    write_lines(job.output, [text.replace(UNKNOWN_MARK, "") for text in texts])
    return run


SYSTEMS: dict[str, System] = {
    **{name: partial(peer, name) for name in ("tuned", "stock", "transformers")},
    "default": partial(command, ""),
    "fast": partial(command, "--fast"),
    "ct2": partial(command, "--engine ct2"),
    "torch": partial(command, "--engine torch"),
    "float32": partial(command, "--engine torch -q float32 --no-prune"),
    "api": api,
    "server": server,
    "onmt": partial(onmt_translate, ""),
    "onmt-int8": partial(onmt_translate, "-precision int8"),
    "stock-onmt": stock_onmt_translate,
}
IN_FIRST_RELEASE = ("default", "fast", "api", "server", "onmt")
RELEASED = "released-"


def chosen_systems(names: Sequence[str], released: Environment | None) -> dict[str, System]:
    def in_tree(system: System, environment: Environment, job: Job) -> Run:
        return system(replace(job, environment=environment))

    systems = {}
    for name in names:
        if name not in SYSTEMS:
            raise click.BadParameter(f"{name} is none of {', '.join(SYSTEMS)}.")
        systems[name] = SYSTEMS[name]
        if released and name in IN_FIRST_RELEASE:
            systems[RELEASED + name] = partial(in_tree, SYSTEMS[name], released)
    return systems


def warm_up(systems: dict[str, System], models: Sequence[str], scratch: Path) -> None:
    """Compose each model and compile the kernels, which only a first run has to do."""
    source = write_lines(scratch / "warm-up", WARM_UP_LINES)
    first, *others = (Job(model, source, scratch / "output") for model in dict.fromkeys(models))
    for job in (first, *others):
        composed_folder(job.model, ZooCatalog())
        if job.model != "en-de/base" and is_zoo_name(job.model):  # retries fall back on it
            composed_folder(job.model, ZooCatalog(), is_bare=True)
        if "fast" in systems:
            composed_folder(job.model, ZooCatalog(), fast=True)
        for name, system in systems.items():
            if job is first or name.startswith(RELEASED):
                system(job)
    # For so few lines, these have chosen the other engine.
    if systems.keys() & {"default", "api"} and "torch" not in systems:
        command("--engine torch", first)
    if "fast" in systems:
        command("--engine torch --fast", first)


def model_for(domain: str, named: str | None) -> str:
    if named is None:
        return f"en-de/{domain}" if ZooCatalog().listed(f"en-de/{domain}") else "en-de/base"
    if is_zoo_name(named) or Path(named).exists():
        return named
    bare = KEPT / f"{named.replace('/', '--')}.pt"
    if not bare.is_file():
        Checkpoint(TransModule(Backbone(named).reference, Direction("en", "de"), {})).save(bare)
    return str(bare)


class Result(NamedTuple):
    """What one system did on one set, or on several."""

    run: Run
    translations: list[str]
    references: list[str]


def time_systems(
    systems: dict[str, System], job: Job, references: list[str], repeats: int
) -> dict[str, Result]:
    """Return each system's median run. Its name ends that of its output file."""
    jobs = {name: replace(job, output=Path(f"{job.output}.{name}")) for name in systems}
    runs = defaultdict(list)
    for _ in range(repeats):
        for name, system in systems.items():
            runs[name].append(run := system(jobs[name]))
            click.echo(f"  {name}: {run.seconds:.2f} s", err=True)
    results = {}
    for name, own in runs.items():
        seconds, megabytes, flagged = zip(*own, strict=True)
        run = Run(median(seconds), round(median(megabytes)), flagged[-1])
        results[name] = Result(run, list(read_lines(jobs[name].output)), references)
    return results


def together(results: Sequence[Result]) -> Result:
    seconds, megabytes, flagged = zip(*(each.run for each in results), strict=True)
    return Result(
        Run(sum(seconds), max(megabytes), None if None in flagged else sum(flagged)),
        [line for each in results for line in each.translations],
        [line for each in results for line in each.references],
    )


def print_table(by_set: dict[str, dict[str, Result]], language: str) -> None:
    """Print a row for each set and system. `x` is the speed against that of the first system."""
    rows = []
    for label, results in by_set.items():
        first = next(iter(results.values())).run
        for name, (run, translations, references) in results.items():
            bleu = BLEU(trg_lang=language).corpus_score(translations, [references]).score
            share = None if run.flagged is None else run.flagged / len(references)
            speed = [run.seconds, first.seconds / run.seconds]
            rows.append([label, len(references), name, *speed, run.megabytes, bleu, share])
    headers = ["set", "lines", "system", "seconds", f"x {rows[0][2]}", "peak MB", "BLEU", "flagged"]
    formats = ["", "", "", ".2f", ".2f", "", ".2f", ".1%"]
    print(tabulate(rows, headers, "github", floatfmt=formats), end="\n\n", flush=True)


@click.command(help=__doc__)
@data_argument
@click.option("--sets", default=",".join(DOMAINS), show_default=True)
@click.option("--lines", default="2000", show_default=True, help="Of each set; or as in 1,10,200.")
@click.option("--shape", type=click.Choice(SHAPES), default="any", help="Or labels, or paragraphs.")
@click.option("--model", help="For all sets. A T5's hub name stands for that backbone, bare.")
@click.option("--systems", "names", default="tuned,default,fast,float32", show_default=True)
@released_option
@click.option("--repeats", type=click.IntRange(1), default=1, help="Runs to take the median of.")
@click.option("--keep", type=Path, help="A folder for the sources, references and translations.")
def main(
    data: Path,
    sets: str,
    lines: str,
    shape: str,
    model: str | None,
    names: str,
    released: Environment | None,
    repeats: int,
    keep: Path | None,
) -> None:
    systems = chosen_systems(names.split(","), released)
    models = {domain: model_for(domain, model) for domain in sets.split(",")}
    languages = model_languages(next(iter(models.values())))
    corpora = data / "-".join(sorted(languages))
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        warm_up(systems, list(models.values()), scratch)
        for count in map(int, lines.split(",")):
            by_set = {}
            for domain, its_model in models.items():
                test, valid = held_out_pairs(corpora / domain, languages, shape, count)
                counts = f"{len(test):,} test and {len(valid):,} valid lines"
                print(f"{domain}, {its_model}: {counts}, of {shape} length", flush=True)
                sources, references = map(list, zip(*test, *valid, strict=True))
                stem = (keep or scratch) / f"{domain}-{shape}-{count}"
                write_lines(Path(f"{stem}.source"), sources)
                write_lines(Path(f"{stem}.reference"), references)
                job = Job(
                    its_model, write_lines(scratch / "source", sources), stem, shape == "long"
                )
                by_set[domain] = time_systems(systems, job, references, repeats)
            if len(by_set) > 1:
                by_set["all"] = {
                    name: together([each[name] for each in by_set.values()]) for name in systems
                }
            print_table(by_set, languages[1])


if __name__ == "__main__":
    main()
