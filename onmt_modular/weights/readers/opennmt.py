"""Reader for the Transformer checkpoints of stock OpenNMT-py 3: pre-norm, with many options."""

from pathlib import Path
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Activation, Architecture, Array, Arrays, Weights
from onmt_modular.weights.pickles import load_tensors
from onmt_modular.weights.positions import sinusoids
from onmt_modular.weights.readers.opennmt_tokenizer import read_tokenizer
from onmt_modular.weights.readers.tensors import Tensors, as_arrays, read_arrays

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
    def __init__(self, path: Path) -> None:
        self._path, self._content = path, load_tensors(path)
        vocabularies = self._content.get("vocab") if isinstance(self._content, dict) else None
        if not isinstance(vocabularies, dict) or "opt" not in self._content:
            raise ModularError(f"The backbone {path} is not a checkpoint of OpenNMT-py 3.")
        self._vocabularies, self._options = vocabularies, vars(self._content["opt"])
        unsupported = [
            name
            for name, values in _SUPPORTED.items()
            if self._options.get(name, values[0]) not in values
        ]
        self._reach = self._options.get("max_relative_positions", 0)
        # Below 0 it stands for rotary or ALiBi positions.
        if self._reach < 0 or (self._reach and self._options.get("position_encoding")):
            unsupported.append("max_relative_positions")
        if unsupported:
            listed = ", ".join(f"`{name}: {self._options[name]}`" for name in unsupported)
            raise ModularError(f"{path} was trained with {listed}, which is not supported.")

    def weights(self) -> Weights:
        architecture, tensors = self._architecture(), self._tensors()
        width, hidden = architecture.width, self._options["transformer_ff"]
        arrays: Arrays = {}

        def module(ours: str, theirs: str, *shape: int) -> Arrays:
            return tensors.module(ours, [theirs], *shape, bias=f"{theirs}.bias" in tensors)

        def read_attention(ours: str, theirs: str, fused: dict[str, str]) -> None:
            arrays.update(module(f"{ours}.out", f"{theirs}.final_linear", width, width))
            for name, parts in fused.items():
                found = [projection(f"{ours}.{name}", theirs, part) for part in parts]
                arrays.update({key: np.concatenate([x[key] for x in found]) for key in found[0]})

        def projection(ours: str, theirs: str, part: str) -> Arrays:
            """Heads that share their keys and values get a copy each."""
            heads, size = architecture.heads, architecture.head_width
            shared = self._options.get("num_kv") or int(self._options.get("multiquery", False))
            stored = heads if part == "q" else shared or heads
            rows = np.arange(stored * size).reshape(stored, size).repeat(heads // stored, 0).ravel()
            found = module(ours, f"{theirs}.{_LINEARS[part]}", stored * size, width)
            return {name: array[rows] for name, array in found.items()}

        for side, depth in architecture.depths.items():
            is_decoder = side == "decoder"
            size = len(self._vocabularies["tgt" if is_decoder else "src"])
            name = f"{side}.embeddings.make_embedding.emb_luts.0.weight"
            shared = is_decoder and self._options.get("share_embeddings")
            arrays[f"{side}.embedding"] = (
                arrays["encoder.embedding"] if shared else tensors.get(name, size, width)
            )
            if not self._reach:
                arrays[f"{side}.positions"] = self._positions(width)
            arrays |= module(f"{side}.final_norm", f"{side}.layer_norm", width)
            for index in range(depth):
                ours = f"{side}.layers.{index}"
                theirs = f"{side}.transformer{'_layers' * is_decoder}.{index}"
                norm = f"{theirs}.layer_norm{'_1' * is_decoder}"
                arrays |= module(f"{ours}.self_attention.norm", norm, width)
                read_attention(f"{ours}.self_attention", f"{theirs}.self_attn", {"qkv": "qkv"})
                if self._reach:
                    table = f"{theirs}.self_attn.relative_positions_embeddings"
                    shape = (2 * self._reach + 1, architecture.head_width)
                    arrays |= module(f"{ours}.self_attention.offsets", table, *shape)
                if is_decoder:
                    fused = {"query": "q", "key_value": "kv"}
                    read_attention(f"{ours}.cross_attention", f"{theirs}.context_attn", fused)
                    norm = f"{theirs}.layer_norm_2"
                    arrays |= module(f"{ours}.cross_attention.norm", norm, width)
                ours, theirs = f"{ours}.feed_forward", f"{theirs}.feed_forward"
                arrays |= module(f"{ours}.norm", f"{theirs}.layer_norm", width)
                arrays |= module(f"{ours}.inner", f"{theirs}.w_1", hidden, width)
                arrays |= module(f"{ours}.out", f"{theirs}.w_2", width, hidden)
                if architecture.gated:
                    arrays |= module(f"{ours}.gate", f"{theirs}.w_3", hidden, width)
        embedding = arrays["decoder.embedding"]
        arrays |= module("output", "generator", *embedding.shape)
        arrays["output.weight"] = tensors.get_or("generator.weight", embedding)
        return Weights(architecture, arrays)

    def tokenizer(self, direction: Direction) -> Tokenizer:
        return read_tokenizer(self._path, self._options, self._vocabularies)[0]

    def subword_paths(self) -> list[Path]:
        return read_tokenizer(self._path, self._options, self._vocabularies)[1]

    def translates(self, direction: Direction) -> bool:
        """A checkpoint does not say what its languages are."""
        return True

    def _tensors(self) -> Tensors:
        if "model" in self._content:
            generator = self._content["generator"].items()
            # Before 3.1 the generator was a sequence of modules.
            named = {f"generator.{name.removeprefix('0.')}": value for name, value in generator}
            return Tensors(str(self._path), as_arrays(self._content["model"] | named))
        beside = self._path.with_suffix(".safetensors")
        if not beside.is_file():
            raise ModularError(f"{self._path} holds no weights, and {beside.name} is missing.")
        return Tensors(str(self._path), read_arrays(beside))

    def _positions(self, width: int) -> Array:
        if not self._options["position_encoding"]:
            return np.zeros((_MAX_POSITIONS, width), np.float32)
        halves = self._options.get("position_encoding_type") == "SinusoidalConcat"
        return sinusoids(_MAX_POSITIONS, width, "fairseq" if halves else "interleaved")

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
