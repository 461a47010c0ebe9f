"""Fill CTranslate2's Transformer spec from the neutral description of a model."""

from pathlib import Path
from typing import Any

import numpy as np
from ctranslate2 import specs
from ctranslate2.specs.common_spec import LayerNormSpec

from onmt_modular.export.full_layers import with_full_layers
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Architecture, Arrays, Weights, map_tied, under

_ACTIVATIONS = {
    "relu": specs.Activation.RELU,
    "gelu": specs.Activation.GELU,
    "gelu_tanh": specs.Activation.GELUTanh,
    "silu": specs.Activation.SWISH,
}


def write_model(weights: Weights, tokenizer: Tokenizer, folder: Path, quantization: str) -> None:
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
    )
    if quantization.startswith("int"):
        # CTranslate2 quantises in place.
        arrays = map_tied(arrays, lambda name: weights.arrays[name].copy())
    _fill_stack(spec.encoder, spec.encoder.embeddings[0], architecture, under("encoder", arrays))
    _fill_stack(spec.decoder, spec.decoder.embeddings, architecture, under("decoder", arrays))
    _fill_linear(spec.decoder.projection, under("output", arrays))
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
    stack.scale_embeddings = architecture.embedding_scale != 1 and architecture.embedding_scale
    if "positions" in arrays:
        stack.position_encodings.encodings = arrays["positions"]
    if embedding_norm := under("embedding_norm", arrays):
        _fill_norm(stack.layernorm_embedding, embedding_norm)
    if final_norm := under("final_norm", arrays):
        stack.__dict__["layer_norm"] = LayerNormSpec(rms_norm=architecture.rms_norm)
        _fill_norm(stack.layer_norm, final_norm)
    for index, layer in enumerate(stack.layer):
        own = under(f"layers.{index}", arrays)
        _fill_attention(layer.self_attention, architecture, under("self_attention", own))
        if "relative_bias" in arrays:
            distance = np.int32(architecture.relative_max_distance or 0)
            layer.self_attention.relative_attention_bias = arrays["relative_bias"]
            layer.self_attention.relative_attention_max_distance = distance
        if cross_attention := under("cross_attention", own):
            _fill_attention(layer.attention, architecture, cross_attention)
        if norm := under("feed_forward.norm", own):
            _fill_norm(layer.ffn.layer_norm, norm)
        else:
            del layer.ffn.layer_norm
        _fill_linear(layer.ffn.linear_0, under("feed_forward.inner", own))
        _fill_linear(layer.ffn.linear_1, under("feed_forward.out", own))
        if architecture.gated:
            _fill_linear(layer.ffn.linear_0_noact, under("feed_forward.gate", own))


def _fill_attention(attention: Any, architecture: Architecture, arrays: Arrays) -> None:
    names = ("qkv", "out") if "qkv.weight" in arrays else ("query", "key_value", "out")
    for linear, name in zip(attention.linear, names, strict=True):
        _fill_linear(linear, under(name, arrays))
    _fill_norm(attention.layer_norm, under("norm", arrays))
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
