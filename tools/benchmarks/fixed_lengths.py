"""Time both engines on models with random weights, of the size of Marian and of NLLB-600M.

Sources are random pieces, all of one length, so CTranslate2 pads nothing. Both engines decode the
same number of steps with beam 4 in int8: the end token is banned, and the search is cut at that
length. Times are of the search alone, with the model loaded and warm. CTranslate2 is tuned, and
gets the best of three batch sizes.

Random weights say nothing of how far a trained model's beam is pruned. So our engine is also timed
unpruned, and the mean width of its beam is given.
"""

import json
import math
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from tabulate import tabulate
from torch import Tensor

from onmt_modular.engines.torch_search import Scheduler
from onmt_modular.engines.torch_search.request import Bonus, Request
from onmt_modular.export.spec import write_model
from onmt_modular.hardware import available_cores, use_huge_pages
from onmt_modular.nn.inference import pack_for_inference
from onmt_modular.nn.kv_cache import KVCache
from onmt_modular.nn.modular import ModularModel
from onmt_modular.storage import scratch_folder
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.translation.resident_models import _MARGIN
from onmt_modular.weights.architecture import Activation, Weights
from onmt_modular.weights.new_model import Shape, Subwords, new_model
from onmt_modular.weights.readers.pretrained import Pretrained
from tools.benchmarks.peers.translate import BEAM
from tools.benchmarks.processes import KEPT, peer_command
from tools.benchmarks.texts import write_lines
from tools.benchmarks.tuning import saved_tuning


class Size(NamedTuple):
    shape: Shape
    activation: Activation
    vocabulary: int
    lines: int  # enough for about ten seconds of CTranslate2 on two cores


SIZES = {
    "marian": Size(Shape(512, 8, 2048, 6, 6, post_norm=True), "silu", 58_101, 384),
    "nllb": Size(Shape(1024, 16, 4096, 12, 12), "relu", 256_206, 64),
}
SPECIAL_PIECES = 5  # that `new_model` adds for two languages


class Group(NamedTuple):
    """Sources that are all decoded for the same number of steps."""

    sources: list[list[str]]
    steps: int


class Timing(NamedTuple):
    system: str
    seconds: float
    mean_width: float | None = None


def time_ctranslate2(export: Path, groups: Sequence[Group]) -> list[Timing]:
    """Time the tuned call at its batch size, at half and at twice that, as far as they differ."""
    tuning = saved_tuning()
    padded = [len(sources) * max(map(len, sources)) for sources, _ in groups]
    # A batch is no larger than a group, and each worker should get one.
    largest = min(max(padded), math.ceil(sum(padded) / tuning.workers))
    sizes = {min(largest, round(tuning.batch_tokens * factor)) for factor in (0.5, 1, 2)}
    timings = []
    with tempfile.TemporaryDirectory() as scratch:
        path = write_lines(Path(scratch, "groups"), [json.dumps(groups)])
        for size in sorted(sizes):
            arguments = [export, path, *replace(tuning, batch_tokens=size).arguments]
            words = [*peer_command("fixed_lengths"), *map(str, arguments)]
            seconds = float(subprocess.check_output(words, env=tuning.environment))
            timings.append(Timing(f"CTranslate2, batches of {size} tokens", seconds))
    return sorted(timings, key=lambda each: each.seconds)


def time_torch(weights: Weights, tokenizer: Tokenizer, groups: Sequence[Group]) -> list[Timing]:
    """Time our search without pruning, and with the margin of `translate`."""
    model = ModularModel(weights, {}, "int8").eval()
    pack_for_inference(model)
    scheduler = Scheduler(model, BEAM, available_cores())
    decode_step, hypotheses = model.decode_step, []

    def counting_step(ids: Tensor, cache: KVCache) -> Tensor:
        hypotheses.append(len(ids))
        return decode_step(ids, cache)

    model.decode_step = counting_step  # type: ignore[method-assign]

    def search(name: str, groups: Sequence[Group], margin: float) -> Timing:
        start, end = tokenizer.start_id, tokenizer.end_id
        no_end = [Bonus(end, -math.inf)]
        requests = [
            Request(model, tokenizer.source.ids(source), start, end, steps, margin, no_end)
            for sources, steps in groups
            for source in sources
        ]
        hypotheses.clear()
        started = time.perf_counter()
        results = scheduler.search(requests)
        seconds = time.perf_counter() - started
        limits = [each.limit for each in requests]
        assert [len(found[0].ids) for found in results] == limits
        return Timing(name, seconds, sum(hypotheses) / sum(limits))

    search("warm-up", [Group(groups[0].sources[:BEAM], 3)], math.inf)
    return [search("torch, unpruned", groups, math.inf), search("torch, pruned", groups, _MARGIN)]


def time_engines(
    weights: Weights, tokenizer: Tokenizer, export: Path, groups: Sequence[Group]
) -> list[Timing]:
    """Time one model in both engines, in int8. CTranslate2's best comes first."""
    return [*time_ctranslate2(export, groups), *time_torch(weights, tokenizer, groups)]


def print_speeds(timings: Sequence[Timing], groups: Sequence[Group]) -> None:
    lines, first = sum(len(group.sources) for group in groups), timings[0].seconds
    rows = [
        [name, seconds, lines / seconds, first / seconds, width] for name, seconds, width in timings
    ]
    headers = ["system", "seconds", "lines/s", "x the first", "mean beam width"]
    print(tabulate(rows, headers, "github", floatfmt=".2f"), flush=True)


def random_model(size: Size) -> tuple[Weights, Tokenizer]:
    """Return the same model on every call, with a vocabulary of made-up pieces."""
    pieces = [f"piece{number}" for number in range(size.vocabulary - SPECIAL_PIECES)]
    unused = Pretrained.find("google-t5/t5-small").read("spiece.model")  # no text is ever split
    whole = new_model(size.shape, Subwords("sentencepiece", unused, pieces), ["en", "de"], seed=0)
    architecture = replace(whole.trained.architecture, activation=size.activation)
    return Weights(architecture, whole.trained.arrays), whole.tokenizer(Direction("en", "de"))


def kept_export(name: str, weights: Weights, tokenizer: Tokenizer) -> Path:
    """Return the model's CTranslate2 folder, which only the first run writes."""
    export = KEPT / f"random-{name}"
    if not export.is_dir():
        with scratch_folder(export) as draft:
            write_model(weights, tokenizer, draft, "int8")
            draft.rename(export)
    return export


@click.command(help=__doc__)
@click.option("--size", "names", type=click.Choice(list(SIZES)), multiple=True, default=[*SIZES])
@click.option("--lines", type=int, help="In place of each size's own number.")
@click.option("--length", default=24, show_default=True, help="Of each source and translation.")
def main(names: tuple[str, ...], lines: int | None, length: int) -> None:
    use_huge_pages()
    saved_tuning()
    for name in names:
        size = SIZES[name]
        weights, tokenizer = random_model(size)
        shape = lines or size.lines, length
        ids = np.random.default_rng(0).integers(size.vocabulary - SPECIAL_PIECES, size=shape)
        groups = [Group([[tokenizer.vocabulary[each] for each in row] for row in ids], length)]
        print(f"\n{name}: {len(ids)} lines of {length} pieces, {length} steps", flush=True)
        export = kept_export(name, weights, tokenizer)
        print_speeds(time_engines(weights, tokenizer, export, groups), groups)


if __name__ == "__main__":
    main()
