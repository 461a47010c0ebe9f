"""Time training beside stock OpenNMT-py and PEFT LoRA, in target tokens per second.

Every system takes the same batches of T5's pieces, each in a process of its own. The batches
are sorted by length, which spares the peers most padding. One step of warm-up is not timed.
"""

import multiprocessing
import random
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import click
import torch
from tabulate import tabulate

from onmt_modular.formats.lines import read_pairs
from onmt_modular.hardware import use_huge_pages
from onmt_modular.nn.batch import Example, example_size
from onmt_modular.nn.modular import CPU, ModularModel
from onmt_modular.nn.precision import Precision, best_precision, has_cpu_bf16
from onmt_modular.text.languages import Direction
from onmt_modular.text.pairs import encode_pair
from onmt_modular.training.batches import BatchSize
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.trainer import Trainer, target_shortlist
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.readers.pretrained import Pretrained
from onmt_modular.weights.trans import initial_trans
from tools.benchmarks.peers.fine_tuning import BACKBONE, FineTuner, padded

WARM_UP_STEPS = 1
T5_VOCABULARY_SIZE = 32_128
SAMPLE_PAIRS = 8192
Step = Callable[[Sequence[Example]], object]


def modular(backbone: str, sample: list[Example], precision: Precision) -> Step:
    use_huge_pages()  # as our commands do
    weights = Backbone(backbone).weights
    model = ModularModel(weights, initial_trans(weights, 1, "identity"), precision)
    trainer = Trainer(model, TrainingOptions(), target_shortlist(sample, CPU))
    return lambda batch: trainer.step([batch], TrainingOptions.learning_rate / 4)


def lora(backbone: str, sample: list[Example], bf16: bool) -> Step:
    peer = FineTuner(lora_targets=["q", "v"], bf16=bf16, backbone=backbone)
    return lambda batch: peer.step(batch, 1e-3)


def stock(backbone: str, sample: list[Example]) -> Step:
    """Build stock `onmt_train`'s model and trainer at the backbone's size, without dropout."""
    from onmt.bin.train import _get_parser
    from onmt.inputters.inputter import dict_to_vocabs
    from onmt.model_builder import build_model
    from onmt.trainer import build_trainer
    from onmt.utils import Optimizer, Statistics

    parser = _get_parser()
    shape = Pretrained.find(backbone).config
    opt = parser.parse_args(
        "-data {} -src_vocab none -share_vocab -share_embeddings -share_decoder_embeddings "
        "-encoder_type transformer -decoder_type transformer -position_encoding -param_init 0 "
        f"-layers {shape['num_layers']} -heads {shape['num_heads']} "
        f"-transformer_ff {shape['d_ff']} "
        f"-hidden_size {shape['d_model']} -word_vec_size {shape['d_model']} "
        "-param_init_glorot -self_attn_type scaled-dot -dropout 0 -attention_dropout 0 "
        "-optim adam -learning_rate 0.0001 -normalization tokens"
    )
    parser.update_model_opts(opt)
    opt.data, opt.data_task = {}, "seq2seq"
    tokens = ["<s>", "</s>", "<unk>", *map(str, range(T5_VOCABULARY_SIZE - 4)), "<blank>"]
    vocabs = dict_to_vocabs({"src": tokens, "tgt": tokens, "data_task": opt.data_task})
    model = build_model(opt, opt, vocabs, None, -1)
    trainer = build_trainer(opt, -1, model, vocabs, Optimizer.from_opt(model, opt))

    def step(batch: Sequence[Example]) -> None:
        sources, targets = (padded(side, len(tokens) - 1) for side in zip(*batch, strict=True))
        lengths = torch.tensor([len(source) for source, _ in batch])
        tensors = {"src": sources[:, :, None], "srclen": lengths, "tgt": targets[:, :, None]}
        trainer._gradient_accumulation([tensors], tokens_in([batch]), Statistics(), Statistics())

    return step


def tokens_in(batches: Sequence[Sequence[Example]]) -> int:
    return sum(len(target) - 1 for batch in batches for _, target in batch)


def measure_system(
    system: Callable[..., Step],
    backbone: str,
    settings: Any,
    sample: list[Example],
    batches: list[list[Example]],
) -> tuple[list[float], float]:
    """Return the speed in each epoch, and the peak memory in gigabytes."""
    import resource  # Windows lacks it

    step = system(backbone, sample, *settings)
    speeds = []
    for batch in batches[:WARM_UP_STEPS]:
        step(batch)
    for _ in range(2 if system is modular else 1):  # only ours has anything to cache
        started = time.perf_counter()
        for batch in batches[WARM_UP_STEPS:]:
            step(batch)
        speeds.append(tokens_in(batches[WARM_UP_STEPS:]) / (time.perf_counter() - started))
    return speeds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--steps", default=4)
@click.option("--batch-size", default=2048)
@click.option("--backbone", default=BACKBONE, help="A T5.")
def main(folder: Path, steps: int, batch_size: int, backbone: str) -> None:
    pipeline = Backbone(backbone).pipeline(Direction("en", "de"))
    pairs = list(read_pairs(folder / "train.en.gz", folder / "train.de.gz"))
    generator = random.Random(0)
    drawn = generator.sample(pairs, min(len(pairs), SAMPLE_PAIRS))
    encoded = filter(None, (encode_pair(pipeline, *pair) for pair in drawn))
    sample = [pipeline.tokenizer.example(*pair) for pair in encoded]
    by_length = sorted(sample, key=lambda example: (example_size(example), len(example[0])))
    batches = generator.sample(
        BatchSize(batch_size, "tokens").cut(by_length), WARM_UP_STEPS + steps
    )
    best = best_precision(CPU)
    bf16 = has_cpu_bf16()
    systems: dict[str, tuple[Callable[..., Step], list[Any]]] = {
        "stock onmt_train, fp32": (stock, []),
        f"PEFT LoRA r=16, {'bf16' if bf16 else 'fp32'}": (lora, [bf16]),
        f"onmt-modular, {best} (default)": (modular, [best]),
        "onmt-modular, fp32": (modular, ["fp32"]),
    }
    rows = []
    peer_speeds = []
    for name, (system, settings) in systems.items():
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            speeds, memory = process.submit(
                measure_system, system, backbone, settings, sample, batches
            ).result()
        if system is not modular:
            peer_speeds += speeds
        for label, speed in zip(("first epoch", "cached"), speeds, strict=False):
            ratios = [speed / peer for peer in peer_speeds] if system is modular else [None, None]
            rows.append([name, label, round(speed), *ratios, memory])
    headers = ["system", "pass", "target tokens/s", "x stock", "x LoRA", "peak GB"]
    print(tabulate(rows, headers, "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
