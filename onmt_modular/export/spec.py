"""Fill CTranslate2's Transformer spec from an `Architecture` and its arrays."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from ctranslate2.specs.common_spec import LayerNormSpec

from onmt_modular.export.full_layers import with_full_layers
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Architecture, Arrays, Weights, arrays_under, map_tied

_ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "gelu": specs.Activation.GELU,
    "gelu_tanh": specs.Activation.GELUTanh,
    "silu": specs.Activation.SWISH,
}


def write_model(weights: Weights, tokenizer: Tokenizer, folder: Path, quantization: str) -> None:
    """Write CTranslate2's own files: the weights, the config and the vocabularies."""
    alignment_layer = weights.alignment_layer
    if weights.architecture.kind == "alignment":
        weights = with_full_layers(weights)
    architecture, arrays = weights.architecture, weights.arrays
    spec = specs.TransformerSpec.from_config(
        (architecture.encoder_layers, architecture.decoder_layers),
        architecture.heads,
        with_relative_position="encoder.layers.0.self_attention.offsets.weight" in arrays,
        pre_norm=architecture.pre_norm,
        layernorm_embedding="encoder.embedding_norm.weight" in arrays,
        activation=_ACTIVATIONS[architecture.activation],
        relative_attention_bias=architecture.relative_max_distance is not None,
        ffn_glu=architecture.gated,
        rms_norm=architecture.rms_norm,
        alignment_layer=alignment_layer,
        alignment_heads=architecture.heads,
    )
    if quantization.startswith("int"):
        # CTranslate2 quantises in place.
        arrays = map_tied(arrays, lambda name: weights.arrays[name].copy())
    _fill_stack(
        spec.encoder, spec.encoder.embeddings[0], architecture, arrays_under("encoder", arrays)
    )
    _fill_stack(
        spec.decoder, spec.decoder.embeddings, architecture, arrays_under("decoder", arrays)
    )
    _fill_linear(spec.decoder.projection, arrays_under("output", arrays))
    if architecture.output_scale != 1:
        spec.decoder.scale_outputs = architecture.output_scale
    settings = tokenizer.settings
    spec.config.layer_norm_epsilon = architecture.norm_epsilon
    spec.config.bos_token = spec.config.decoder_start_token = settings.start
    spec.config.eos_token, spec.config.unk_token = settings.end, settings.unknown
    spec.register_source_vocabulary(tokenizer.source.vocabulary)
    spec.register_target_vocabulary(tokenizer.vocabulary)
    spec.validate()
    spec.optimize(quantization)
    spec.save(str(folder))


def _fill_stack(stack: Any, embedding: Any, architecture: Architecture, arrays: Arrays) -> None:
    embedding.weight = arrays["embedding"]
    # CTranslate2 takes a factor here, or False for none.
    scale = architecture.embedding_scale
    stack.scale_embeddings = False if scale == 1 else scale
    if "positions" in arrays:
        stack.position_encodings.encodings = arrays["positions"]
    if embedding_norm := arrays_under("embedding_norm", arrays):
        _fill_norm(stack.layernorm_embedding, embedding_norm)
    if final_norm := arrays_under("final_norm", arrays):
        # A spec refuses new attributes, and that of a post-norm stack has no final norm.
        stack.__dict__["layer_norm"] = LayerNormSpec(rms_norm=architecture.rms_norm)
        _fill_norm(stack.layer_norm, final_norm)
    for index, layer in enumerate(stack.layer):
        layer_arrays = arrays_under(f"layers.{index}", arrays)
        _fill_attention(
            layer.self_attention, architecture, arrays_under("self_attention", layer_arrays)
        )
        if "relative_bias" in arrays:
            distance = np.int32(architecture.relative_max_distance or 0)
            layer.self_attention.relative_attention_bias = arrays["relative_bias"]
            layer.self_attention.relative_attention_max_distance = distance
        if cross_attention := arrays_under("cross_attention", layer_arrays):
            _fill_attention(layer.attention, architecture, cross_attention)
        if norm := arrays_under("feed_forward.norm", layer_arrays):
            _fill_norm(layer.ffn.layer_norm, norm)
        else:
            del layer.ffn.layer_norm
        _fill_linear(layer.ffn.linear_0, arrays_under("feed_forward.inner", layer_arrays))
        _fill_linear(layer.ffn.linear_1, arrays_under("feed_forward.out", layer_arrays))
        if architecture.gated:
            _fill_linear(layer.ffn.linear_0_noact, arrays_under("feed_forward.gate", layer_arrays))


def _fill_attention(attention: Any, architecture: Architecture, arrays: Arrays) -> None:
    names = ("qkv", "out") if "qkv.weight" in arrays else ("query", "key_value", "out")
    for linear, name in zip(attention.linear, names, strict=True):
        _fill_linear(linear, arrays_under(name, arrays))
    _fill_norm(attention.layer_norm, arrays_under("norm", arrays))
    if (offsets := arrays.get("offsets.weight")) is not None:
        attention.relative_position_keys = attention.relative_position_values = offsets
    attention.queries_scale = architecture.attention_scale
    if (inner := arrays["out.weight"].shape[1]) != architecture.width:
        attention.__dict__["head_dim"] = np.int32(inner // architecture.heads)


def _fill_linear(linear: Any, arrays: Arrays) -> None:
    linear.weight = arrays["weight"]
    if "bias" in arrays:
        linear.bias = arrays["bias"]


def _fill_norm(norm: Any, arrays: Arrays) -> None:
    norm.gamma = arrays["weight"]
    if "bias" in arrays:
        norm.beta = arrays["bias"]
