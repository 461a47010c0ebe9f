"""Reader for T5: pre-norm, RMS norm, relative position bias, no biases."""

from onmt_modular.text.tokenizer import Tokenizer, TokenizerSettings, load_sentencepiece
from onmt_modular.weights.architecture import Architecture, Arrays, Weights
from onmt_modular.weights.languages import Direction, english_name
from onmt_modular.weights.pretrained import Pretrained

_TOKENIZER_FILE = "spiece.model"


def read_weights(model: Pretrained) -> Weights:
    config = model.json("config.json")
    width, heads, hidden = config["d_model"], config["num_heads"], config["d_ff"]
    inner = heads * config["d_kv"]
    projection = config.get("feed_forward_proj", "relu")
    activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
    scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
    architecture = Architecture(
        width=width,
        heads=heads,
        head_width=config["d_kv"],
        encoder_layers=config["num_layers"],
        decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
        pre_norm=True,
        rms_norm=True,
        norm_epsilon=config.get("layer_norm_epsilon", 1e-6),
        activation=model.activation(activation),
        gated=projection.startswith("gated-"),
        attention_scale=1.0,
        max_positions=config.get("n_positions", 512),
        relative_max_distance=config.get("relative_attention_max_distance", 128),
        output_scale=width**-0.5 if scaled else 1.0,
    )
    arrays: Arrays = {}

    def read(ours: str, theirs: list[str], *shape: int) -> None:
        arrays[f"{ours}.weight"] = model.stacked([f"{name}.weight" for name in theirs], *shape)

    def read_attention(ours: str, theirs: str, kind: str, fused: dict[str, str]) -> None:
        read(f"{ours}.norm", [f"{theirs}.layer_norm"], width)
        read(f"{ours}.out", [f"{theirs}.{kind}.o"], width, inner)
        for name, parts in fused.items():
            read(f"{ours}.{name}", [f"{theirs}.{kind}.{part}" for part in parts], inner, width)

    def read_feed_forward(ours: str, theirs: str) -> None:
        read(f"{ours}.norm", [f"{theirs}.layer_norm"], width)
        read(f"{ours}.out", [f"{theirs}.DenseReluDense.wo"], width, hidden)
        inputs = {"inner": "wi_0", "gate": "wi_1"} if architecture.gated else {"inner": "wi"}
        for name, part in inputs.items():
            read(f"{ours}.{name}", [f"{theirs}.DenseReluDense.{part}"], hidden, width)

    embedding = model.tensor("shared.weight", config["vocab_size"], width)
    depths = {"encoder": architecture.encoder_layers, "decoder": architecture.decoder_layers}
    for side, depth in depths.items():
        arrays[f"{side}.embedding"] = embedding
        arrays[f"{side}.relative_bias"] = model.tensor(
            f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
            config.get("relative_attention_num_buckets", 32),
            heads,
        )
        read(f"{side}.final_norm", [f"{side}.final_layer_norm"], width)
        for index in range(depth):
            ours, theirs = f"{side}.layers.{index}", f"{side}.block.{index}.layer"
            read_attention(f"{ours}.self_attention", f"{theirs}.0", "SelfAttention", {"qkv": "qkv"})
            if side == "decoder":
                fused = {"query": "q", "key_value": "kv"}
                read_attention(f"{ours}.cross_attention", f"{theirs}.1", "EncDecAttention", fused)
            read_feed_forward(f"{ours}.feed_forward", f"{theirs}.{1 + (side == 'decoder')}")
    arrays["output.weight"] = model.tensor_or("lm_head.weight", embedding)
    return Weights(architecture, arrays)


def read_tokenizer(model: Pretrained, direction: Direction) -> Tokenizer:
    config = model.json("config.json")
    processor = load_sentencepiece(model.file(_TOKENIZER_FILE))
    pieces = processor.id_to_piece(list(range(len(processor))))
    sentinels = [f"<extra_id_{index}>" for index in reversed(range(100))]
    unused = [f"<unused_{index}>" for index in range(config["vocab_size"] - len(pieces))]
    settings = TokenizerSettings(
        source_model=_TOKENIZER_FILE,
        target_model=_TOKENIZER_FILE,
        source_prefix=processor.encode(_task(direction), out_type=str),
        start=pieces[config.get("decoder_start_token_id") or 0],
        end=pieces[config.get("eos_token_id", 1)],
        unknown=pieces[processor.unk_id()],
    )
    return Tokenizer(settings, model.folder, (pieces + sentinels + unused)[: config["vocab_size"]])


def translates(model: Pretrained, direction: Direction) -> bool:
    tasks = model.json("config.json").get("task_specific_params") or {}
    return any(task.get("prefix", "").strip() == _task(direction) for task in tasks.values())


def _task(direction: Direction) -> str:
    return f"translate {english_name(direction.source)} to {english_name(direction.target)}:"
