"""Reader for the Transformer checkpoints of stock OpenNMT-py 3: pre-norm, with many options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import (
    Activation,
    Architecture,
    Array,
    Arrays,
    Weights,
    with_prefix,
)
from onmt_modular.weights.positions import sinusoids
from onmt_modular.weights.readers.opennmt_tokenizer import read_tokenizer
from onmt_modular.weights.readers.tensors import Tensors, as_arrays, read_arrays
from onmt_modular.weights.stored.torch_files import load_tensors

# By `pos_ffn_activation_fn`: the function, and whether it is gated.
ACTIVATIONS: dict[str, tuple[Activation, bool]] = {
    "relu": ("relu", False),
    "gelu": ("gelu", False),
    "silu": ("silu", True),
    "gated-gelu": ("gelu", True),
}
_MAX_POSITIONS = 1024
# The values that we reproduce. An older checkpoint that lacks the option has the first.
_SUPPORTED: dict[str, tuple[Any, ...]] = {
    "encoder_type": ("transformer",),
    "decoder_type": ("transformer",),
    "self_attn_type": ("scaled-dot", "scaled-dot-flash"),
    "layer_norm": ("standard", "rms"),
    "pos_ffn_activation_fn": tuple(ACTIVATIONS),
    "generator_function": ("softmax",),
    "relative_positions_buckets": (0,),
    "sliding_window": (0,),
    "num_experts": (0,),
    "n_src_feats": (0,),
    "parallel_residual": (False,),
    "copy_attn": (False,),
    "lora_embedding": (False,),
    "lora_layers": ([], None),
    "quant_layers": ([], None),
}
_LINEARS = {"q": "linear_query", "k": "linear_keys", "v": "linear_values"}


class OpenNmt:
    """Reader for one checkpoint. It refuses options that the torch stack does not reproduce."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = load_tensors(path)
        vocabularies = self._content.get("vocab") if isinstance(self._content, dict) else None
        if not isinstance(vocabularies, dict) or "opt" not in self._content:
            raise ModularError(f"The backbone {path} is not a checkpoint of OpenNMT-py 3.")
        self._vocabularies = vocabularies
        self._options = vars(self._content["opt"])
        self._max_relative_positions = self._options.get("max_relative_positions", 0)
        self._check_supported()

    def _check_supported(self) -> None:
        unsupported = [
            name
            for name, values in _SUPPORTED.items()
            if self._options.get(name, values[0]) not in values
        ]
        relative = self._max_relative_positions  # below 0, it stands for rotary or ALiBi positions
        if relative < 0 or (relative and self._options.get("position_encoding")):
            unsupported.append("max_relative_positions")
        if unsupported:
            listed = ", ".join(f"`{name}: {self._options[name]}`" for name in unsupported)
            raise ModularError(f"{self._path} was trained with {listed}, which is not supported.")

    def release_tensors(self) -> None:
        self._content = {}

    def weights(self) -> Weights:
        architecture, tensors = self._architecture(), self._tensors()
        layers = _LayerReader(tensors, architecture, self._options)
        width = architecture.width
        arrays: Arrays = {}
        for side, depth in architecture.depths.items():
            is_decoder = side == "decoder"
            if is_decoder and self._options.get("share_embeddings"):
                arrays["decoder.embedding"] = arrays["encoder.embedding"]
            else:
                size = len(self._vocabularies["tgt" if is_decoder else "src"])
                name = f"{side}.embeddings.make_embedding.emb_luts.0.weight"
                arrays[f"{side}.embedding"] = tensors.get(name, size, width)
            if not self._max_relative_positions:
                arrays[f"{side}.positions"] = self._positions(width)
            arrays |= layers.module(f"{side}.final_norm", f"{side}.layer_norm", width)
            for index in range(depth):
                arrays |= with_prefix(f"{side}.layers.{index}", layers.layer(side, index))
        embedding = arrays["decoder.embedding"]
        arrays |= layers.module("output", "generator", *embedding.shape)
        arrays["output.weight"] = tensors.get_or("generator.weight", embedding)
        return Weights(architecture, arrays)

    def tokenizer(self, direction: Direction) -> Tokenizer:
        return read_tokenizer(self._path, self._options, self._vocabularies)[0]

    def subword_paths(self) -> list[Path]:
        return read_tokenizer(self._path, self._options, self._vocabularies)[1]

    def translates(self, direction: Direction) -> bool:
        """Assume that it does, since a checkpoint does not record its languages."""
        return True

    def _tensors(self) -> Tensors:
        if "model" in self._content:
            generator = self._content["generator"].items()
            # Before 3.1 the generator was a sequence of modules.
            named = {f"generator.{name.removeprefix('0.')}": value for name, value in generator}
            return Tensors(str(self._path), as_arrays(self._content["model"] | named))
        weights_file = self._path.with_suffix(".safetensors")
        if not weights_file.is_file():
            raise ModularError(
                f"{self._path} holds no weights, and {weights_file.name} is missing."
            )
        return Tensors(str(self._path), read_arrays(weights_file))

    def _positions(self, width: int) -> Array:
        if not self._options["position_encoding"]:
            return np.zeros((_MAX_POSITIONS, width), np.float32)
        is_concatenated = self._options.get("position_encoding_type") == "SinusoidalConcat"
        return sinusoids(_MAX_POSITIONS, width, "fairseq" if is_concatenated else "interleaved")

    def _architecture(self) -> Architecture:
        options = self._options
        width, heads = options["enc_hid_size"], options["heads"]
        activation, gated = ACTIVATIONS[options.get("pos_ffn_activation_fn", "relu")]
        return Architecture(
            width=width,
            heads=heads,
            head_width=width // heads,
            encoder_layers=options["enc_layers"],
            decoder_layers=options["dec_layers"],
            pre_norm=True,
            rms_norm=options.get("layer_norm") == "rms",
            norm_epsilon=options.get("norm_eps", 1e-6),
            activation=activation,
            gated=gated,
            attention_scale=(width // heads) ** -0.5,
            max_positions=_MAX_POSITIONS,
            embedding_scale=width**0.5 if options["position_encoding"] else 1.0,
        )


@dataclass(frozen=True)
class _LayerReader:
    """Reads OpenNMT-py's layers (`theirs`) under our array names (`ours`)."""

    tensors: Tensors
    architecture: Architecture
    options: dict[str, Any]

    def module(self, ours: str, theirs: str, *shape: int) -> Arrays:
        return self.tensors.module(ours, [theirs], *shape, bias=f"{theirs}.bias" in self.tensors)

    def layer(self, side: str, index: int) -> Arrays:
        width = self.architecture.width
        if side == "decoder":
            theirs, first_norm = f"decoder.transformer_layers.{index}", "layer_norm_1"
        else:
            theirs, first_norm = f"encoder.transformer.{index}", "layer_norm"
        arrays = self.module("self_attention.norm", f"{theirs}.{first_norm}", width)
        arrays |= self._attention("self_attention", f"{theirs}.self_attn", {"qkv": "qkv"})
        if max_distance := self.options.get("max_relative_positions"):
            table = f"{theirs}.self_attn.relative_positions_embeddings"
            shape = (2 * max_distance + 1, self.architecture.head_width)
            arrays |= self.module("self_attention.offsets", table, *shape)
        if side == "decoder":
            fused = {"query": "q", "key_value": "kv"}
            arrays |= self._attention("cross_attention", f"{theirs}.context_attn", fused)
            arrays |= self.module("cross_attention.norm", f"{theirs}.layer_norm_2", width)
        return arrays | self._feed_forward(f"{theirs}.feed_forward")

    def _feed_forward(self, theirs: str) -> Arrays:
        width, hidden = self.architecture.width, self.options["transformer_ff"]
        arrays = self.module("feed_forward.norm", f"{theirs}.layer_norm", width)
        arrays |= self.module("feed_forward.inner", f"{theirs}.w_1", hidden, width)
        arrays |= self.module("feed_forward.out", f"{theirs}.w_2", width, hidden)
        if self.architecture.gated:
            arrays |= self.module("feed_forward.gate", f"{theirs}.w_3", hidden, width)
        return arrays

    def _attention(self, ours: str, theirs: str, fused: dict[str, str]) -> Arrays:
        """Read an attention. `fused` gives the letters of the projections in each of our arrays."""
        width = self.architecture.width
        arrays = self.module(f"{ours}.out", f"{theirs}.final_linear", width, width)
        for name, letters in fused.items():
            parts = [self._projection(f"{ours}.{name}", theirs, letter) for letter in letters]
            arrays |= {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
        return arrays

    def _projection(self, ours: str, theirs: str, letter: str) -> Arrays:
        """Read the q, k or v projection. Heads that share keys and values get a copy each."""
        heads, head_width = self.architecture.heads, self.architecture.head_width
        key_value_heads = self.options.get("num_kv") or (
            1 if self.options.get("multiquery") else heads
        )
        stored_heads = heads if letter == "q" else key_value_heads
        stored_rows = stored_heads * head_width
        rows_by_head = np.arange(stored_rows).reshape(stored_heads, head_width)
        rows = rows_by_head.repeat(heads // stored_heads, axis=0).ravel()
        name = f"{theirs}.{_LINEARS[letter]}"
        found = self.module(ours, name, stored_rows, self.architecture.width)
        return {key: array[rows] for key, array in found.items()}
