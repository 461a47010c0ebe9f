"""A new model, random or of three BERTs, from the user's options and the text of the corpora."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import Pair
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.segmenters import load_segmenter
from onmt_modular.text.tokenizers.subword_learning import learn_sentencepiece
from onmt_modular.training.corpus import Corpus
from onmt_modular.weights.alignment_model import Berts, alignment_model
from onmt_modular.weights.new_model import Shape, Subwords, new_model
from onmt_modular.weights.whole_model import WholeModel

logger = logging.getLogger("onmt")

BERT = "bert"  # the name that an alignment model has as a backbone
BERT_OPTIONS = {field.name for field in fields(Berts)}
_SHAPE_OPTIONS = {field.name for field in fields(Shape)}
MODEL_OPTIONS = {
    *_SHAPE_OPTIONS,
    *("layers", "word_vec_size", "src_subword_model", "src_subword_type", "src_vocab_size"),
}
_VOCABULARY_SIZE = 8000
_SAMPLE_PAIRS = 200_000


def new_backbone(
    options: Mapping[str, Any], corpora: Sequence[Corpus], languages: Sequence[str], seed: int
) -> WholeModel:
    depths = dict.fromkeys(("enc_layers", "dec_layers"), options.get("layers", Shape.enc_layers))
    shape = Shape(**depths | {name: options[name] for name in _SHAPE_OPTIONS & options.keys()})
    if options.get("word_vec_size", shape.hidden_size) != shape.hidden_size:
        raise ModularError(f"`word_vec_size` must equal `hidden_size`, here {shape.hidden_size}.")
    return new_model(shape, _subwords(options, corpora), languages, seed)


def new_alignment_model(
    options: Mapping[str, Any], corpora: Sequence[Corpus], direction: Direction, seed: int
) -> WholeModel:
    depths = dict.fromkeys(("enc_layers", "dec_layers", "alignment_layers"), options.get("layers"))
    berts = Berts(**depths | {name: options[name] for name in BERT_OPTIONS & options.keys()})
    return alignment_model(berts, direction, list(_sample_pairs(corpora)), seed)


def _subwords(options: Mapping[str, Any], corpora: Sequence[Corpus]) -> Subwords:
    path, kind = options.get("src_subword_model"), options.get("src_subword_type")
    if kind == "none":
        raise ModularError("`src_subword_type` must be sentencepiece or bpe.")
    if path is None:
        size = options.get("src_vocab_size", _VOCABULARY_SIZE)
        logger.info(f"Learning a joint vocabulary of up to {size:,} pieces.")
        algorithm = "unigram" if kind == "sentencepiece" else "bpe"
        model, kind = learn_sentencepiece(_sample(corpora), size, algorithm), "sentencepiece"
    elif "src_vocab_size" in options:
        raise ModularError("`src_vocab_size` cannot apply: `src_subword_model` gives the pieces.")
    else:
        model, kind = Path(path).read_bytes(), kind or "sentencepiece"
    segmenter = load_segmenter(kind, model, f"With `src_subword_type: {kind}`, {path}")
    if kind == "bpe":  # its codes do not list the characters
        return Subwords(kind, model, segmenter.pieces(set("".join(_sample(corpora))) - {" "}))
    return Subwords(kind, model, segmenter.pieces())


def _sample(corpora: Sequence[Corpus]) -> Iterator[str]:
    for pair in _sample_pairs(corpora):
        yield from dict.fromkeys(pair)


def _sample_pairs(corpora: Sequence[Corpus]) -> Iterator[Pair]:
    every = -(-sum(map(len, corpora)) // _SAMPLE_PAIRS)
    for corpus in corpora:
        for index in range(0, len(corpus), every):
            yield corpus[index]
