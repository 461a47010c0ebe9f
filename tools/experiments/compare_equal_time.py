"""Compare Trans with full fine-tuning and LoRA on t5-small, at equal wall-clock time.

Every method trains on the same tokenised pairs with its rate rising for a twentieth of the time
and then falling to zero. The clock covers the steps alone. The peers get batches of like length,
which spares them most padding. Finished runs are kept, so the command can be run again.
"""

import json
import random
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import click
import torch
from tabulate import tabulate

from onmt_modular import Translator
from onmt_modular.evaluation.scores import compare
from onmt_modular.export.folder import export_module
from onmt_modular.hardware import available_cores, use_huge_pages
from onmt_modular.nn.batch import Example, example_size
from onmt_modular.nn.modular import CPU, ModularModel
from onmt_modular.nn.precision import best_precision, has_cpu_bf16
from onmt_modular.storage import atomic_write
from onmt_modular.text.languages import Direction
from onmt_modular.text.pairs import encode_pair
from onmt_modular.training.batches import BatchSize
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.trainer import Trainer, target_shortlist
from onmt_modular.weights.architecture import Arrays
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.module import TransModule
from onmt_modular.weights.trans import initial_trans
from tools.benchmarks.peers.fine_tuning import BACKBONE, FineTuner
from tools.scoring import read_test_set, subsample

EN_DE = Direction("en", "de")
METHODS = ("Trans", "full", "LoRA")
LORA_TARGETS = {"full": None, "LoRA": "all-linear"}
# The peers' rates were chosen with `tune`. Trans has its default for a run of this length.
RATES = {"Trans": 0.008, "full": 0.0005, "LoRA": 0.004}
RESULTS = Path("runs/equal-time")
MAX_PAIRS = 40_000
SHORTLIST_PAIRS = 8192
WARM_UP_SHARE = 0.05


def read_examples(folder: Path, split: str, count: int) -> list[Example]:
    pipeline = Backbone(BACKBONE).pipeline(EN_DE)
    text = read_test_set(folder, "en", "de", split)
    pairs = list(zip(text.sources, text.references, strict=True))
    drawn = random.Random(0).sample(pairs, min(count, len(pairs)))
    encoded = filter(None, (encode_pair(pipeline, *pair) for pair in drawn))
    examples = (pipeline.tokenizer.example(*pair) for pair in encoded)
    return [example for example in examples if example_size(example) <= pipeline.max_positions]


def epochs(examples: list[Example], tokens: int, by_length: bool) -> Iterator[list[Example]]:
    generator = random.Random(0)
    while True:
        order = generator.sample(examples, len(examples))
        batches = BatchSize(tokens, "tokens").cut(
            sorted(order, key=example_size) if by_length else order
        )
        yield from generator.sample(batches, len(batches))


def train_for(
    step: Callable[[Sequence[Example], float], object],
    batches: Iterator[list[Example]],
    seconds: float,
    rate: float,
) -> int:
    """Train until the time is up, and return the number of target tokens seen."""
    tokens = 0
    steps = 0
    started = time.perf_counter()
    while True:
        spent = time.perf_counter() - started
        step_seconds = spent / steps if steps else 1
        progress = (spent + step_seconds / 2) / seconds  # at the middle of the next step
        if progress >= 1:
            return tokens
        batch = next(batches)
        step(batch, rate * min(progress / WARM_UP_SHARE, (1 - progress) / (1 - WARM_UP_SHARE)))
        tokens += sum(len(target) - 1 for _, target in batch)
        steps += 1


def train_peer(
    method: str, examples: list[Example], seconds: float, rate: float, batch_size: int
) -> tuple[FineTuner, int]:
    use_huge_pages()
    torch.manual_seed(0)
    peer = FineTuner(LORA_TARGETS[method], has_cpu_bf16())
    return peer, train_for(peer.step, epochs(examples, batch_size, by_length=True), seconds, rate)


def train_trans(examples: list[Example], seconds: float, rate: float) -> tuple[Arrays, int]:
    use_huge_pages()
    weights = Backbone(BACKBONE).weights
    model = ModularModel(weights, initial_trans(weights, 1, "identity"), best_precision(CPU))
    trainer = Trainer(model, TrainingOptions(), target_shortlist(examples[:SHORTLIST_PAIRS], CPU))
    batches = epochs(examples, TrainingOptions.batch_size, by_length=False)
    tokens = train_for(lambda batch, rate: trainer.step([batch], rate), batches, seconds, rate)
    return model.trained_arrays(), tokens


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=Path)
@click.argument("method", type=click.Choice(list(LORA_TARGETS)))
@click.argument("rates", type=float, nargs=-1)
@click.option("--seconds", default=30.0)
@click.option("--batch-size", default=256, help="Smaller, since a short run has fewer steps.")
def tune(folder: Path, method: str, rates: list[float], seconds: float, batch_size: int) -> None:
    """Print a peer's loss on 100 valid pairs after a short run at each rate."""
    examples = read_examples(folder, "train", 4000)
    valid = BatchSize(512, "tokens").cut(
        sorted(read_examples(folder, "valid", 100), key=example_size)
    )
    sizes = [sum(len(target) - 1 for _, target in batch) for batch in valid]
    for rate in rates:
        peer, _ = train_peer(method, examples, seconds, rate, batch_size)
        with torch.no_grad():
            total = sum(size * peer.loss(batch) for size, batch in zip(sizes, valid, strict=True))
        print(f"{method} at {rate}: {total / sum(sizes):.4f}", flush=True)


@main.command()
@click.argument("folders", type=Path, nargs=-1)
@click.option("--method", "methods", type=click.Choice(METHODS), multiple=True, default=METHODS)
@click.option("--seconds", default=300)
@click.option("--lines", default=500, help="Of each test set, evenly spaced; greedy and int8.")
@click.option("--threads", default=available_cores(), help="For training.")
def run(folders: list[Path], methods: list[str], seconds: int, lines: int, threads: int) -> None:
    """Train and score. Each of FOLDERS holds train and test files, such as train.en.gz."""
    rows = []
    for folder in folders:
        test = subsample(read_test_set(folder, "en", "de"), lines)
        results = {}
        for method in methods:
            settings = (folder.name, method, RATES[method], seconds, lines, threads)
            path = RESULTS / f"{'-'.join(map(str, settings))}.json"
            if not path.is_file():
                torch.set_num_threads(threads)
                result = train_and_translate(folder, method, seconds, test.sources)
                with atomic_write(path) as draft:
                    draft.write_text(json.dumps(result))
            results[method] = json.loads(path.read_text())
        outputs = {method: result["output"] for method, result in results.items()}
        for score in compare(outputs, test, "de"):
            if score.metric == "BLEU":
                tokens = results[score.model]["tokens"]
                rows.append([folder.name, score.model, tokens, f"{score.score:.1f}", score.p_value])
    headers = ["domain", "method", "target tokens", "BLEU", f"p against {methods[0]}"]
    print(tabulate(rows, headers, "github", floatfmt=".3g"))


def train_and_translate(
    folder: Path, method: str, seconds: int, sources: Sequence[str]
) -> dict[str, object]:
    examples = read_examples(folder, "train", MAX_PAIRS)
    trans: Arrays = {}
    with tempfile.TemporaryDirectory() as scratch:
        if method == "Trans":
            trans, tokens = train_trans(examples, seconds, RATES[method])
        else:
            peer, tokens = train_peer(
                method, examples, seconds, RATES[method], TrainingOptions.batch_size
            )
            peer.save(Path(scratch))
        backbone = Backbone(BACKBONE if trans else scratch)
        export_module(TransModule(backbone.reference, EN_DE, trans), backbone, f"{scratch}/ct2")
        return {"tokens": tokens, "output": Translator(f"{scratch}/ct2", beam=1).translate(sources)}


if __name__ == "__main__":
    main()
