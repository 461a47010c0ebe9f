"""Time the alignment model beside a BERT-to-BERT `EncoderDecoderModel` of `transformers`.

Both have bert-base's width, our vocabularies, as many sublayers in encoder and decoder, and the
same sentences. The peer's batches are sorted by length, which spares it most padding. FOLDER holds
train and test files in English and German.
"""

import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import click
import torch
from transformers import BertConfig, EncoderDecoderConfig, EncoderDecoderModel

from onmt_modular.export.spec import write_model
from onmt_modular.formats.lines import Pair, read_pairs
from onmt_modular.hardware import available_cores, use_huge_pages
from onmt_modular.nn.batch import Example, example_size
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.precision import Precision, has_cpu_bf16
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.training.defaults import options_for_new_run
from onmt_modular.training.trainer import Trainer
from onmt_modular.weights.alignment.model import Berts, alignment_model
from onmt_modular.weights.stored.whole_model import WholeModel
from tools.benchmarks.fixed_lengths import BEAM, Group, Timing, print_speeds, time_engines
from tools.benchmarks.peers.fine_tuning import padded
from tools.experiments.compare_alignments import ENGLISH, GERMAN, MULTILINGUAL
from tools.scoring import Item, evenly_spaced

DIRECTION = Direction("en", "de")
SENTENCES = 64  # in a training batch
TRANSLATION_BATCH = 32
WARM_UP_STEPS = 3
LEARNING_RATE = 1e-5


def peer_model(depth: int, source_size: int, target_size: int) -> EncoderDecoderModel:
    """Build a peer with as many sublayers: our decoder has 4 * depth, and its layers 3 each."""
    config = EncoderDecoderConfig.from_encoder_decoder_configs(
        BertConfig(vocab_size=source_size, num_hidden_layers=depth, attention_probs_dropout_prob=0),
        BertConfig(
            vocab_size=target_size, num_hidden_layers=4 * depth // 3, attention_probs_dropout_prob=0
        ),
    )
    config.decoder_start_token_id = config.pad_token_id = 0
    return EncoderDecoderModel(config)


def sentences_per_second(
    step: Callable[[Sequence[Example]], object], batches: list[list[Example]]
) -> float:
    """Time the training steps, after a few untimed ones that set things up."""
    for _ in range(WARM_UP_STEPS):
        step(batches[0][:2])
    started = time.perf_counter()
    for batch in batches:
        step(batch)
    return sum(map(len, batches)) / (time.perf_counter() - started)


def our_step(trainer: Trainer, batch: Sequence[Example]) -> None:
    trainer.step([batch], LEARNING_RATE)


def peer_step(model: EncoderDecoderModel, bf16: bool) -> Callable[[Sequence[Example]], None]:
    optimizer = torch.optim.AdamW(model.train().parameters(), LEARNING_RATE, fused=True)

    def step(batch: Sequence[Example]) -> None:
        sources = padded([source for source, _ in batch], -1)
        labels = padded([target[1:] for _, target in batch], -100)
        with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
            loss = model(sources.clamp_min(0), attention_mask=sources >= 0, labels=labels).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()

    return step


def chunks(items: list[Item], size: int) -> list[list[Item]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def compare_training(
    whole: WholeModel, peer: EncoderDecoderModel, pairs: list[Pair], steps: int
) -> None:
    layers = sum(whole.trained.architecture.depths.values())
    tokenizer = whole.tokenizer(DIRECTION)
    sample = pairs[:: len(pairs) // (steps * SENTENCES)]
    pieces = [(tokenizer.source_pieces(s), tokenizer.target_pieces(t)) for s, t in sample]
    examples = [tokenizer.example(*pair) for pair in pieces][: steps * SENTENCES]
    shuffled = [examples[first::steps] for first in range(steps)]
    for optim in ("shampoo", "adam"):
        options = options_for_new_run({"train_backbone": True, "optim": optim}, bert_layers=layers)
        precision: Precision = "bf16" if has_cpu_bf16() else "fp32"
        model = ModularModel(whole.trained, {}, precision, dropout=0.1, train_backbone=True)
        trainer = Trainer(model, options, None)
        speed = sentences_per_second(partial(our_step, trainer), shuffled)
        print(f"training, ours, {optim}, {precision}: {speed:.1f} sentences/s", flush=True)
    del model, trainer
    by_length = chunks(sorted(examples, key=example_size), SENTENCES)
    speed = sentences_per_second(peer_step(peer, bf16=False), by_length)
    print(f"training, transformers, fp32, sorted batches: {speed:.1f} sentences/s", flush=True)
    speed = sentences_per_second(peer_step(peer, bf16=False), shuffled[:2])
    print(f"training, transformers, fp32, shuffled batches: {speed:.1f} sentences/s", flush=True)
    if has_cpu_bf16():  # emulated, it is ten times slower than float32
        speed = sentences_per_second(peer_step(peer, bf16=True), by_length)
        print(f"training, transformers, bf16, sorted batches: {speed:.1f} sentences/s")


def generate_seconds(peer: EncoderDecoderModel, tokenizer: Tokenizer, groups: list[Group]) -> float:
    torch.set_num_threads(available_cores())
    started = time.perf_counter()
    for sources, steps in groups:
        ids = padded(list(map(tokenizer.source.ids, sources)), -1)
        peer.eval().generate(
            ids.clamp_min(0),
            attention_mask=ids >= 0,
            num_beams=BEAM,
            decoder_start_token_id=0,
            min_new_tokens=steps,
            max_new_tokens=steps,
        )
    return time.perf_counter() - started


def compare_translation(
    whole: WholeModel, peer: EncoderDecoderModel, test: list[Pair], lines: int
) -> None:
    """Print the speed of translation of our model in both engines, and of the peer.

    Neither is trained, so all write as many pieces as a batch's longest reference has.
    """
    tokenizer = whole.tokenizer(DIRECTION)
    test = evenly_spaced(test, lines)
    pieces = [(tokenizer.source_pieces(s), len(tokenizer.target_pieces(t))) for s, t in test]
    groups = [
        Group([source for source, _ in batch], batch[0][1])
        for batch in chunks(sorted(pieces, key=lambda p: -p[1]), TRANSLATION_BATCH)
    ]
    generate_seconds(peer, tokenizer, [Group(groups[0].sources[:1], 2)])  # warms up
    timings = [Timing("generate, float32", generate_seconds(peer, tokenizer, groups))]
    if has_cpu_bf16():
        seconds = generate_seconds(peer.to(torch.bfloat16), tokenizer, groups)
        timings.append(Timing("generate, bf16", seconds))
        timings.sort(key=lambda each: each.seconds)  # the others are compared with the first
    with tempfile.TemporaryDirectory() as export:
        write_model(whole.trained, tokenizer, Path(export), "int8")
        timings += time_engines(whole.trained, tokenizer, Path(export), groups)
    print_speeds(timings, groups)


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--depth", type=click.Choice([3, 6, 9, 12]), default=3, help="Of each module.")
@click.option("--steps", default=8, help="To train; 0 for none.")
@click.option("--lines", default=128, help="To translate; 0 for none.")
def main(folder: Path, depth: int, steps: int, lines: int) -> None:
    use_huge_pages()
    train, test = (
        list(read_pairs(folder / f"{split}.en.gz", folder / f"{split}.de.gz"))
        for split in ("train", "test")
    )
    berts = Berts(ENGLISH, GERMAN, MULTILINGUAL, None, depth, depth, depth)
    whole = alignment_model(berts, DIRECTION, train, 0)
    peer = peer_model(depth, len(whole.source_vocabulary), len(whole.vocabulary))
    if steps:
        compare_training(whole, peer, train, steps)
    if lines:
        compare_translation(whole, peer, test, lines)


if __name__ == "__main__":
    main()
