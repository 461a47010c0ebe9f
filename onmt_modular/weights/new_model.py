"""Create a Transformer with random weights, a joint vocabulary, and a tag for each language."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.text.noise import BLANK
from onmt_modular.text.tokenizers.tokenizer import TokenizerSettings
from onmt_modular.weights.architecture import Architecture, Arrays, Weights
from onmt_modular.weights.positions import sinusoids
from onmt_modular.weights.readers.opennmt import ACTIVATIONS
from onmt_modular.weights.stored.whole_model import WholeModel

RANDOM = "random"
_MAX_POSITIONS = 1024
_END, _UNKNOWN = "</s>", "<unk>"


@dataclass(frozen=True)
class Shape:
    """The size of a new model, in OpenNMT-py's options. The defaults are Transformer base."""

    hidden_size: int = 512
    heads: int = 8
    transformer_ff: int = 2048
    enc_layers: int = 6
    dec_layers: int = 6
    pos_ffn_activation_fn: str = "relu"
    post_norm: bool = False

    def __post_init__(self) -> None:
        for name in ("hidden_size", "heads", "transformer_ff", "enc_layers", "dec_layers"):
            if getattr(self, name) < 1:
                raise ModularError(f"`{name}` must be at least 1, not {getattr(self, name)}.")
        if self.hidden_size % self.heads or self.hidden_size % 2:
            raise ModularError(f"`hidden_size` must be even, and a multiple of {self.heads} heads.")


@dataclass(frozen=True)
class Subwords:
    """A trained subword model and its vocabulary."""

    kind: str  # sentencepiece or bpe
    model: bytes
    pieces: list[str]


def new_model(shape: Shape, subwords: Subwords, languages: Sequence[str], seed: int) -> WholeModel:
    """Return an untrained model for every direction between the languages.

    The decoder starts from the target language's tag, which is all that tells it what to write.
    """
    tags = {language: f"<to_{language}>" for language in sorted(languages)}
    vocabulary = list(dict.fromkeys([*subwords.pieces, _UNKNOWN, _END, BLANK, *tags.values()]))
    name = "subwords.bpe" if subwords.kind == "bpe" else "subwords.spm"
    settings = {
        Direction(source, target): TokenizerSettings(
            name, name, [], tags[target], _END, _UNKNOWN, kind=subwords.kind
        )
        for source, target in product(languages, repeat=2)
    }
    weights = random_weights(shape, len(vocabulary), seed)
    return WholeModel(weights, settings, {name: subwords.model}, vocabulary, vocabulary, [])


def random_weights(shape: Shape, vocabulary_size: int, seed: int) -> Weights:
    width, hidden = shape.hidden_size, shape.transformer_ff
    architecture = _architecture(shape)
    generator = np.random.default_rng(seed)
    arrays: Arrays = {}

    def add_norm(name: str) -> None:
        arrays[f"{name}.weight"] = np.ones(width, np.float32)
        arrays[f"{name}.bias"] = np.zeros(width, np.float32)

    def add_linear(name: str, outputs: int, inputs: int, gain: float = 1.0) -> None:
        std = np.float32(gain * inputs**-0.5)
        arrays[f"{name}.weight"] = generator.standard_normal((outputs, inputs), np.float32) * std
        arrays[f"{name}.bias"] = np.zeros(outputs, np.float32)

    add_linear("output", vocabulary_size, width)
    positions = sinusoids(_MAX_POSITIONS, width, "interleaved")
    input_projections = {
        "self_attention": {"qkv": 3 * width},
        "cross_attention": {"query": width, "key_value": 2 * width},
        "feed_forward": {"inner": hidden} | ({"gate": hidden} if architecture.gated else {}),
    }
    for side, depth in architecture.depths.items():
        arrays[f"{side}.embedding"] = arrays["output.weight"]
        arrays[f"{side}.positions"] = positions
        if architecture.pre_norm:
            add_norm(f"{side}.final_norm")
        for index, (sublayer, parts) in product(range(depth), input_projections.items()):
            if side == "encoder" and sublayer == "cross_attention":
                continue
            name = f"{side}.layers.{index}.{sublayer}"
            add_norm(f"{name}.norm")
            for part, outputs in parts.items():
                add_linear(f"{name}.{part}", outputs, width)
            # Smaller residual branches keep a deep stack's activations and gradients bounded.
            add_linear(f"{name}.out", width, parts.get("inner", width), gain=depth**-0.5)
    return Weights(architecture, arrays)


def _architecture(shape: Shape) -> Architecture:
    activation, gated = ACTIVATIONS[shape.pos_ffn_activation_fn]
    return Architecture(
        width=shape.hidden_size,
        heads=shape.heads,
        head_width=shape.hidden_size // shape.heads,
        encoder_layers=shape.enc_layers,
        decoder_layers=shape.dec_layers,
        pre_norm=not shape.post_norm,
        rms_norm=False,
        norm_epsilon=1e-5,
        activation=activation,
        gated=gated,
        attention_scale=(shape.hidden_size // shape.heads) ** -0.5,
        max_positions=_MAX_POSITIONS,
        embedding_scale=shape.hidden_size**0.5,
    )
