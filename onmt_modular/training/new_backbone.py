"""Make a new model, random or of three BERTs, from the user's options and the corpora's text."""

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.formats.lines import Pair
from onmt_modular.text.languages import Direction
from onmt_modular.text.normalizing import clean
from onmt_modular.text.tokenizers.segmenters import load_segmenter
from onmt_modular.text.tokenizers.subword_learning import learn_sentencepiece
from onmt_modular.training.corpus import Corpus
from onmt_modular.training.option_table import NEW_MODEL_OPTIONS
from onmt_modular.weights.alignment.model import Berts, alignment_model
from onmt_modular.weights.new_model import Shape, Subwords, new_model
from onmt_modular.weights.stored.whole_model import WholeModel

logger = logging.getLogger("onmt")

BERT = "bert"  # the name that an alignment model has as a backbone
_SAMPLE_PAIRS = 200_000  # enough to learn or trim a vocabulary


def new_backbone(
    chosen: Mapping[str, Any], corpora: Sequence[Corpus], languages: Sequence[str], seed: int
) -> WholeModel:
    """Return a Transformer with random weights, for `backbone: random`."""
    shape = Shape(**_arguments_for(Shape, chosen))
    if chosen.get("word_vec_size", shape.hidden_size) != shape.hidden_size:
        raise ModularError(f"`word_vec_size` must equal `hidden_size`, here {shape.hidden_size}.")
    return new_model(shape, _subwords(chosen, corpora), languages, seed)


def new_alignment_model(
    chosen: Mapping[str, Any], corpora: Sequence[Corpus], direction: Direction, seed: int
) -> WholeModel:
    """Return an alignment model made of the BERTs that the options name."""
    berts = Berts(**_arguments_for(Berts, chosen))
    return alignment_model(berts, direction, list(_sample_pairs(corpora)), seed)


def _arguments_for(declaration: Any, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options that are fields of a dataclass. `layers` stands for each depth not set."""
    arguments = {}
    for field in fields(declaration):
        if field.name in chosen:
            arguments[field.name] = chosen[field.name]
        elif field.name.endswith("_layers") and "layers" in chosen:
            arguments[field.name] = chosen["layers"]
    return arguments


def _subwords(chosen: Mapping[str, Any], corpora: Sequence[Corpus]) -> Subwords:
    """Load the user's subword model, or learn a joint one."""
    path, kind = chosen.get("src_subword_model"), chosen.get("src_subword_type")
    if path is None:
        size = chosen.get("src_vocab_size", NEW_MODEL_OPTIONS["src_vocab_size"].default)
        logger.info(f"Learning a joint vocabulary of up to {size:,} pieces.")
        algorithm = "unigram" if kind == "sentencepiece" else "bpe"
        model = learn_sentencepiece(_sample_lines(corpora), size, algorithm)
        kind = "sentencepiece"
    elif "src_vocab_size" in chosen:
        raise ModularError("`src_vocab_size` cannot apply: `src_subword_model` gives the pieces.")
    else:
        model = Path(path).read_bytes()
        kind = kind or "sentencepiece"
    segmenter = load_segmenter(kind, model, f"With `src_subword_type: {kind}`, {path}")
    if kind == "bpe":  # its codes do not list the characters
        characters = set("".join(_sample_lines(corpora))) - {" "}
        return Subwords(kind, model, segmenter.pieces(characters))
    return Subwords(kind, model, segmenter.pieces())


def _sample_lines(corpora: Sequence[Corpus]) -> Iterator[str]:
    for source, target in _sample_pairs(corpora):
        yield source
        if target != source:
            yield target


def _sample_pairs(corpora: Sequence[Corpus]) -> Iterator[Pair]:
    stride = math.ceil(sum(map(len, corpora)) / _SAMPLE_PAIRS)
    for corpus in corpora:
        for index in range(0, len(corpus), stride):
            source, target = corpus[index]
            yield clean(source), clean(target)  # A model never reads a no-break space.
