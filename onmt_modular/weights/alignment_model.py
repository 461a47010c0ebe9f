"""A translator from three BERTs: source BERT, causal target BERT, and the alignment stack.

The decoder is the target BERT's layers (self-attention and feed-forward), then the alignment
layers (cross-attention and feed-forward), then BERT's prediction head.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import Pair
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import TokenizerSettings
from onmt_modular.weights import bert_vocabulary as vocabularies
from onmt_modular.weights.architecture import Architecture, Arrays, Weights, prefixed
from onmt_modular.weights.bert_vocabulary import END, START, UNKNOWN, transplant
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.weights.readers.bert import Bert
from onmt_modular.weights.whole_model import WholeModel

Part = Literal["encoder", "decoder", "alignment"]
PARTS: tuple[Part, ...] = ("encoder", "decoder", "alignment")

_MUST_AGREE = {
    "hidden_size": "width",
    "num_attention_heads": "number of heads",
    "hidden_act": "activation",
    "layer_norm_eps": "norm epsilon",
}
_RANDOM_SPREAD = 0.02  # as BERT itself started
_FILES = ("source_pieces.txt", "target_pieces.txt")


@dataclass(frozen=True)
class Berts:
    """A depth of None is the whole of that BERT; a lower one keeps its first layers."""

    source_bert: str
    target_bert: str
    alignment_bert: str
    output_bert: str | None = None  # whose vocabulary and head predict
    enc_layers: int | None = None
    dec_layers: int | None = None
    alignment_layers: int | None = None


def alignment_model(
    berts: Berts, direction: Direction, pairs: Sequence[Pair], seed: int
) -> WholeModel:
    """`pairs` are a sample of the training text, to which the vocabularies are trimmed."""
    is_random, load = berts.alignment_bert == RANDOM, cache(Bert)
    if RANDOM in (berts.source_bert, berts.target_bert):
        raise ModularError(f"The source and target need BERTs. Or use `backbone: {RANDOM}`.")
    source, target = load(berts.source_bert), load(berts.target_bert)
    aligner = target if is_random else load(berts.alignment_bert)
    output_bert = berts.output_bert or RANDOM
    writer = aligner if output_bert == RANDOM else load(output_bert)
    _check_fit([source, target, aligner, writer])
    depths = [
        _depth("enc_layers", berts.enc_layers, source),
        _depth("dec_layers", berts.dec_layers, target),
        _depth("alignment_layers", berts.alignment_layers, aligner, any_depth=is_random),
    ]
    sources, targets = zip(*pairs, strict=True)
    read = vocabularies.source_vocabulary(source, sources)
    written = vocabularies.target_vocabulary(writer, targets, read)

    generator = np.random.default_rng(seed)
    alignment = [aligner.layer(0 if is_random else at, True) for at in range(depths[2])]
    stacks = {
        "encoder": [source.layer(at) for at in range(depths[0])],
        "decoder": [target.layer(at) for at in range(depths[1])]
        + [_random_like(layer, generator) if is_random else layer for layer in alignment],
    }
    arrays: Arrays = {}
    for side, bert, pieces in (("encoder", source, read), ("decoder", target, written)):
        arrays[f"{side}.embedding"] = transplant(bert.words(), bert, pieces)
        arrays |= prefixed(side, bert.input_arrays())
        for at, layer in enumerate(stacks[side]):
            arrays |= prefixed(f"{side}.layers.{at}", layer)
    output = prefixed("decoder.head", writer.head())
    output |= {name: transplant(table, writer, written) for name, table in writer.output().items()}
    arrays |= _random_like(output, generator) if berts.output_bert == RANDOM else output

    settings = TokenizerSettings(
        *(*_FILES, ["[CLS]"], START, END, UNKNOWN, ["[SEP]"]),
        banned=[START],
        kind="wordpiece",
        source_options=source.folding,
        target_options={"reversible": True},
    )
    files = {
        name: "\n".join(each).encode() for name, each in zip(_FILES, (read, written), strict=True)
    }
    weights = Weights(_architecture(source, target, *map(len, stacks.values())), arrays)
    return WholeModel(weights, {direction: settings}, files, written, read, [])


def is_alignment_model(arrays: Arrays) -> bool:
    return "decoder.head.dense.weight" in arrays


def part_of(name: str, arrays: Arrays) -> Part:
    """The module that an array belongs to. The head and the output layer go with the alignment."""
    if name.startswith("encoder."):
        return "encoder"
    layer = ".".join(name.split(".")[:3])
    aligns = f"{layer}.cross_attention.out.weight" in arrays
    return "alignment" if aligns or name.startswith(("output.", "decoder.head.")) else "decoder"


def _check_fit(berts: Sequence[Bert]) -> None:
    first = berts[0]
    for bert in berts:
        for key, wording in _MUST_AGREE.items():
            if bert.config[key] != first.config[key]:
                raise ModularError(
                    f"The BERTs do not fit together: the {wording} is {first.config[key]} in "
                    f"{first.name}, but {bert.config[key]} in {bert.name}."
                )


def _depth(option: str, chosen: int | None, bert: Bert, any_depth: bool = False) -> int:
    if chosen is not None and chosen < 1:
        raise ModularError(f"`{option}` must be at least 1, not {chosen}.")
    if chosen and chosen > bert.depth and not any_depth:
        raise ModularError(
            f"`{option}: {chosen}` is too deep: {bert.name} has {bert.depth} layers."
        )
    return chosen or bert.depth


def _random_like(layer: Arrays, generator: np.random.Generator) -> Arrays:
    return {
        name: generator.standard_normal(like.shape, np.float32) * np.float32(_RANDOM_SPREAD)
        if like.ndim == 2
        else np.full_like(like, name.endswith("norm.weight"))
        for name, like in layer.items()
    }


def _architecture(
    source: Bert, target: Bert, encoder_layers: int, decoder_layers: int
) -> Architecture:
    heads = source.config["num_attention_heads"]
    return Architecture(
        width=source.width,
        heads=heads,
        head_width=source.width // heads,
        encoder_layers=encoder_layers,
        decoder_layers=decoder_layers,
        pre_norm=False,
        rms_norm=False,
        norm_epsilon=source.config["layer_norm_eps"],
        activation=source.model.activation(source.config["hidden_act"]),
        gated=False,
        attention_scale=(source.width // heads) ** -0.5,
        max_positions=min(bert.config["max_position_embeddings"] for bert in (source, target)),
        kind="alignment",
    )
