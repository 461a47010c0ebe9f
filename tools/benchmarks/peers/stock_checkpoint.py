"""Convert a T5 module to a stock OpenNMT-py checkpoint, so that both run the same weights."""

from pathlib import Path

import torch

from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Weights
from onmt_modular.weights.trans import with_trans
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import load_module

# Stock's names for each side's list of layers, and for each attention sublayer and its norm.
_LAYER_LISTS = {"encoder": "transformer", "decoder": "transformer_layers"}
_SUBLAYERS = {
    "encoder": {"self_attention": ("self_attn", "layer_norm")},
    "decoder": {
        "self_attention": ("self_attn", "layer_norm_1"),
        "cross_attention": ("context_attn", "layer_norm_2"),
    },
}
# Stock's matrices inside each of our fused ones.
_FUSED = {
    "qkv": ("linear_query", "linear_keys", "linear_values"),
    "query": ("linear_query",),
    "key_value": ("linear_keys", "linear_values"),
    "out": ("final_linear",),
}


def write_stock_checkpoint(model: str, path: Path) -> Tokenizer:
    """Write the checkpoint, and return the tokenizer that its input needs."""
    from onmt.bin.train import _get_parser

    module, backbone = load_module(model, ZooCatalog())
    weights = with_trans(backbone.weights, module.trans)
    tokenizer = backbone.tokenizer(module.direction)
    shape = weights.architecture
    parser = _get_parser()
    opt = parser.parse_args(
        "-data {} -src_vocab none -share_vocab -encoder_type transformer -decoder_type transformer "
        "-layer_norm rms -relative_positions_buckets 32 -self_attn_type scaled-dot "
        f"-enc_layers {shape.encoder_layers} -dec_layers {shape.decoder_layers} "
        f"-hidden_size {shape.width} -word_vec_size {shape.width} -heads {shape.heads} "
        f"-transformer_ff {len(weights.arrays['encoder.layers.0.feed_forward.inner.weight'])} "
        f"-max_relative_positions {shape.relative_max_distance} -norm_eps {shape.norm_epsilon}"
    )
    parser.update_model_opts(opt)
    opt.data, opt.data_task = {}, "seq2seq"
    pieces = ["<s>", *tokenizer.vocabulary[1:-1], "<blank>"]
    output = torch.from_numpy(weights.arrays["output.weight"]) * shape.output_scale
    content = {
        "model": _stock_tensors(weights),
        "generator": {"weight": output, "bias": torch.zeros(len(output))},
        "vocab": {"src": pieces, "tgt": pieces, "data_task": opt.data_task},
        "opt": opt,
    }
    torch.save(content, path)
    return tokenizer


def _stock_tensors(weights: Weights) -> dict[str, torch.Tensor]:
    arrays = {
        name.removesuffix(".weight"): torch.from_numpy(a) for name, a in weights.arrays.items()
    }
    tensors = {}
    for side, depth in weights.architecture.depths.items():
        tensors[f"{side}.embeddings.make_embedding.emb_luts.0"] = arrays[f"{side}.embedding"]
        tensors[f"{side}.layer_norm"] = arrays[f"{side}.final_norm"]
        for index in range(depth):
            ours = f"{side}.layers.{index}"
            theirs = f"{side}.{_LAYER_LISTS[side]}.{index}"
            for name, own in {"w_1": "inner", "w_2": "out", "layer_norm": "norm"}.items():
                tensors[f"{theirs}.feed_forward.{name}"] = arrays[f"{ours}.feed_forward.{own}"]
            tensors[f"{theirs}.self_attn.relative_attention_bias"] = arrays[f"{side}.relative_bias"]
            for kind, (attention, norm) in _SUBLAYERS[side].items():
                tensors[f"{theirs}.{norm}"] = arrays[f"{ours}.{kind}.norm"]
                for fused, names in _FUSED.items():
                    if (matrix := arrays.get(f"{ours}.{kind}.{fused}")) is not None:
                        for name, part in zip(names, matrix.chunk(len(names)), strict=True):
                            tensors[f"{theirs}.{attention}.{name}"] = part.clone()
                # Stock scales its queries, and T5 does not.
                tensors[f"{theirs}.{attention}.linear_query"] *= (
                    weights.architecture.head_width**0.5
                )
    return {f"{name}.weight": tensor for name, tensor in tensors.items()}
