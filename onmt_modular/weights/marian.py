"""Reader for Marian (OPUS-MT): post-norm, layer norm, sinusoidal positions, biases."""

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.text.tokenizer import Tokenizer, TokenizerSettings
from onmt_modular.weights.architecture import Architecture, Array, Arrays, Weights
from onmt_modular.weights.languages import Direction, base_language
from onmt_modular.weights.pretrained import Pretrained


def read_weights(model: Pretrained) -> Weights:
    config = model.json("config.json")
    width, heads = config["d_model"], config["encoder_attention_heads"]
    required = {"share_encoder_decoder_embeddings": True, "decoder_attention_heads": heads}
    for option, value in required.items():
        if config.get(option, value) != value:
            raise ModularError(f"{model.name}: `{option}: {config[option]}` is not supported.")
    architecture = Architecture(
        width=width,
        heads=heads,
        head_width=width // heads,
        encoder_layers=config["encoder_layers"],
        decoder_layers=config["decoder_layers"],
        pre_norm=False,
        rms_norm=False,
        norm_epsilon=1e-5,
        activation=model.activation(config.get("activation_function", "gelu")),
        gated=False,
        attention_scale=(width // heads) ** -0.5,
        max_positions=config.get("max_position_embeddings", 1024),
        embedding_scale=width**0.5 if config.get("scale_embedding") else 1.0,
    )
    arrays: Arrays = {}

    def read(ours: str, theirs: list[str], *shape: int) -> None:
        arrays[f"{ours}.weight"] = model.stacked([f"{name}.weight" for name in theirs], *shape)
        arrays[f"{ours}.bias"] = model.stacked([f"{name}.bias" for name in theirs], shape[0])

    def read_attention(ours: str, theirs: str, fused: dict[str, str]) -> None:
        read(f"{ours}.norm", [f"{theirs}_layer_norm"], width)
        read(f"{ours}.out", [f"{theirs}.out_proj"], width, width)
        for name, parts in fused.items():
            read(f"{ours}.{name}", [f"{theirs}.{part}_proj" for part in parts], width, width)

    embedding = model.tensor("model.shared.weight", config["vocab_size"], width)
    positions = _sinusoids(architecture.max_positions, width)
    for side in ("encoder", "decoder"):
        arrays[f"{side}.embedding"] = embedding
        arrays[f"{side}.positions"] = positions
        hidden = config[f"{side}_ffn_dim"]
        for index in range(config[f"{side}_layers"]):
            ours, theirs = f"{side}.layers.{index}", f"model.{side}.layers.{index}"
            read_attention(f"{ours}.self_attention", f"{theirs}.self_attn", {"qkv": "qkv"})
            if side == "decoder":
                fused = {"query": "q", "key_value": "kv"}
                read_attention(f"{ours}.cross_attention", f"{theirs}.encoder_attn", fused)
            read(f"{ours}.feed_forward.norm", [f"{theirs}.final_layer_norm"], width)
            read(f"{ours}.feed_forward.inner", [f"{theirs}.fc1"], hidden, width)
            read(f"{ours}.feed_forward.out", [f"{theirs}.fc2"], width, hidden)
    arrays["output.weight"] = model.tensor_or("lm_head.weight", embedding)
    no_bias = np.zeros((1, len(embedding)), np.float32)
    arrays["output.bias"] = model.tensor_or("final_logits_bias", no_bias)[0]
    return Weights(architecture, arrays)


def read_tokenizer(model: Pretrained, direction: Direction) -> Tokenizer:
    config, ids = model.json("config.json"), model.json("vocab.json")
    by_id = {index: piece for piece, index in ids.items()}
    vocabulary = [by_id.get(index, f"<unused_{index}>") for index in range(config["vocab_size"])]
    codes = [piece for piece in vocabulary if piece.startswith(">>") and piece.endswith("<<")]
    code = f">>{direction.target}<<"
    if codes and code not in codes:
        choices = ", ".join(piece[2:-2] for piece in codes)
        raise ModularError(f"{model.name} writes several languages. Set tgt_lang to: {choices}.")
    settings = TokenizerSettings(
        source_model=model.file("source.spm").name,
        target_model=model.file("target.spm").name,
        source_prefix=[code] if codes else [],
        start=vocabulary[config["decoder_start_token_id"]],
        end=vocabulary[config.get("eos_token_id", 0)],
        unknown="<unk>",
    )
    return Tokenizer(settings, model.folder, vocabulary)


def translates(model: Pretrained, direction: Direction) -> bool:
    """A Marian model has one direction; only the reverse of its stated one is clearly new."""
    if not (model.folder / "tokenizer_config.json").is_file():
        return True
    stated = model.json("tokenizer_config.json")
    reverse = (base_language(direction.target), base_language(direction.source))
    return (stated.get("source_lang"), stated.get("target_lang")) != reverse


def _sinusoids(positions: int, width: int) -> Array:
    """All sines, then all cosines."""
    angles = np.arange(positions)[:, None] / 10000 ** (np.arange(0, width, 2) / width)
    return np.concatenate([np.sin(angles), np.cos(angles)], axis=1).astype(np.float32)
