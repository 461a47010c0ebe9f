"""Build a translator from a source BERT, a target BERT and a multilingual BERT.

This is the model of "Leveraging Cross-Lingual Knowledge from Pre-Trained Models for Low-Resource
Neural Machine Translation". For a source x and the target so far y<t, its three modules compute:

    S = BERT_S(x)                   the encoder: self-attention and feed-forward
    H = BERT_T(y<t)                 the same under a causal mask, with no view of the source
    for each alignment layer:       cross-attention and feed-forward, with no self-attention
        A = LayerNorm(H + Attention(H Wq, S Wk, S Wv) Wo)
        H = LayerNorm(A + FeedForward(A))
    P(y_t | x, y<t) = softmax(Output(Head(H_t)))

The idea is that an alignment layer starts from a layer of multilingual BERT (BERT_m), whose
self-attention weights Wq, Wk, Wv and Wo already match words across languages. Training then
minimises -log P(y | x) on parallel text.

In the arrays, the decoder holds BERT_T's layers, then the alignment layers, then the head.
"""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from onmt_modular.formats.lines import Pair
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import TokenizerSettings
from onmt_modular.weights.alignment.berts import Berts, LoadedBerts
from onmt_modular.weights.alignment.vocabulary import (
    END,
    START,
    UNKNOWN,
    rows_for_pieces,
    source_vocabulary,
    target_vocabulary,
)
from onmt_modular.weights.architecture import Arrays, Weights, with_prefix
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.weights.readers.bert import Bert
from onmt_modular.weights.stored.whole_model import WholeModel

__all__ = ["PARTS", "Berts", "Part", "alignment_model", "part_of"]

Part = Literal["encoder", "decoder", "alignment"]
PARTS: tuple[Part, ...] = ("encoder", "decoder", "alignment")

_INIT_STD = 0.02  # BERT's own `initializer_range`
_SOURCE_FILE = "source_pieces.txt"
_TARGET_FILE = "target_pieces.txt"


def alignment_model(
    options: Berts, direction: Direction, pairs: Sequence[Pair], seed: int
) -> WholeModel:
    """Return a new model, with vocabularies that are trimmed to a sample of training `pairs`."""
    berts = LoadedBerts(options)
    sources, targets = zip(*pairs, strict=True)
    source_pieces = source_vocabulary(berts.source, sources)
    target_pieces = target_vocabulary(berts.output, targets, source_pieces)
    generator = np.random.default_rng(seed)

    source_layers = [berts.source.layer(index) for index in range(berts.source_depth)]
    target_layers = [berts.target.layer(index) for index in range(berts.target_depth)]
    if options.alignment_bert == RANDOM:
        template = berts.alignment.layer(0, as_cross_attention=True)
        alignment_layers = [_random_like(template, generator) for _ in range(berts.alignment_depth)]
    else:
        alignment_layers = [
            berts.alignment.layer(index, as_cross_attention=True)
            for index in range(berts.alignment_depth)
        ]
    output = with_prefix("decoder.head", berts.output.head())
    for name, table in berts.output.output().items():
        output[name] = rows_for_pieces(table, berts.output, target_pieces)
    if options.output_bert == RANDOM:
        output = _random_like(output, generator)
    encoder = _stack("encoder", berts.source, source_pieces, source_layers)
    decoder = _stack("decoder", berts.target, target_pieces, target_layers + alignment_layers)

    weights = Weights(berts.architecture(), encoder | decoder | output)
    files = {
        _SOURCE_FILE: "\n".join(source_pieces).encode(),
        _TARGET_FILE: "\n".join(target_pieces).encode(),
    }
    settings = {direction: _tokenizer_settings(berts.source)}
    return WholeModel(weights, settings, files, target_pieces, source_pieces, translated=[])


def part_of(name: str, arrays: Arrays) -> Part:
    """Return the module that an array belongs to. Head and output layer go with the alignment."""
    if name.startswith("encoder."):
        return "encoder"
    layer = ".".join(name.split(".")[:3])
    has_cross_attention = f"{layer}.cross_attention.out.weight" in arrays
    if has_cross_attention or name.startswith(("output.", "decoder.head.")):
        return "alignment"
    return "decoder"


def _stack(side: str, bert: Bert, pieces: Sequence[str], layers: Sequence[Arrays]) -> Arrays:
    """Return the arrays of the encoder or the decoder: a BERT's embeddings under these layers."""
    arrays = {"embedding": rows_for_pieces(bert.word_embeddings(), bert, pieces)}
    arrays |= bert.input_arrays()
    for index, layer in enumerate(layers):
        arrays |= with_prefix(f"layers.{index}", layer)
    return with_prefix(side, arrays)


def _random_like(template: Arrays, generator: np.random.Generator) -> Arrays:
    """Return arrays of the same shapes, initialised as BERT's were before pretraining."""
    arrays: Arrays = {}
    for name, like in template.items():
        if like.ndim == 2:
            arrays[name] = generator.standard_normal(like.shape, np.float32) * np.float32(_INIT_STD)
        elif name.endswith("norm.weight"):
            arrays[name] = np.ones_like(like)
        else:
            arrays[name] = np.zeros_like(like)
    return arrays


def _tokenizer_settings(source_bert: Bert) -> TokenizerSettings:
    return TokenizerSettings(
        kind="wordpiece",
        source_model=_SOURCE_FILE,
        target_model=_TARGET_FILE,
        source_prefix=["[CLS]"],
        source_suffix=["[SEP]"],
        start=START,
        end=END,
        unknown=UNKNOWN,
        banned=[START],
        source_options=source_bert.normaliser_options,
        target_options={"reversible": True},
    )
