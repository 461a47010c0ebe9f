"""Reader for T5, Flan-T5 and MADLAD-400: pre-norm, RMS norm, relative position bias, no biases."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from onmt_modular.text.languages import Direction, task_prefix
from onmt_modular.text.tokenizers.prompts import t5_prefix, target_tags
from onmt_modular.text.tokenizers.segmenters import load_segmenter
from onmt_modular.text.tokenizers.tokenizer import Tokenizer, TokenizerSettings
from onmt_modular.weights.architecture import Architecture, Arrays, Weights
from onmt_modular.weights.readers.pretrained import Pretrained

_SENTENCEPIECE = "spiece.model"
_TOKENIZERS = "tokenizer.json"
_SENTINELS = 100  # T5's `<extra_id_N>` tokens


@dataclass(frozen=True)
class T5:
    """Reader for a T5 model. Only the tasks in its config, or its tags, count as learnt."""

    model: Pretrained

    def weights(self) -> Weights:
        config = self.model.config
        tensors = self.model.tensors()
        architecture = self._architecture()
        width, hidden = architecture.width, config["d_ff"]
        inner = architecture.heads * architecture.head_width
        arrays: Arrays = {}

        def read(ours: str, theirs: list[str], *shape: int) -> None:
            arrays.update(tensors.module(ours, theirs, *shape, bias=False))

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

        tied = ["shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"]
        embedding = tensors.first(tied, config["vocab_size"], width)
        for side, depth in architecture.depths.items():
            arrays[f"{side}.embedding"] = embedding
            arrays[f"{side}.relative_bias"] = tensors.get(
                f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight",
                config.get("relative_attention_num_buckets", 32),
                architecture.heads,
            )
            read(f"{side}.final_norm", [f"{side}.final_layer_norm"], width)
            for index in range(depth):
                ours, theirs = f"{side}.layers.{index}", f"{side}.block.{index}.layer"
                fused = {"qkv": "qkv"}
                read_attention(f"{ours}.self_attention", f"{theirs}.0", "SelfAttention", fused)
                if side == "decoder":
                    fused, kind = {"query": "q", "key_value": "kv"}, "EncDecAttention"
                    read_attention(f"{ours}.cross_attention", f"{theirs}.1", kind, fused)
                last_sublayer = 2 if side == "decoder" else 1
                read_feed_forward(f"{ours}.feed_forward", f"{theirs}.{last_sublayer}")
        arrays["output.weight"] = tensors.get_or("lm_head.weight", embedding)
        return Weights(architecture, arrays)

    def tokenizer(self, direction: Direction) -> Tokenizer:
        model, config = self.model, self.model.config
        kind, name = self._tokenizer_file
        segmenter = self._segmenter
        pieces = segmenter.pieces()
        # A tokenizer.json already holds the sentinel tokens; a SentencePiece model does not.
        missing = 0 if name == _TOKENIZERS else _SENTINELS
        sentinels = [f"<extra_id_{index}>" for index in reversed(range(missing))]
        unused = [f"<unused_{index}>" for index in range(config["vocab_size"] - len(pieces))]
        settings = TokenizerSettings(
            source_model=name,
            target_model=name,
            source_prefix=t5_prefix(pieces, segmenter, direction, model.name),
            start=pieces[config.get("decoder_start_token_id") or 0],
            end=pieces[config.get("eos_token_id", 1)],
            unknown="<unk>",
            kind=kind,
        )
        vocabulary = (pieces + sentinels + unused)[: config["vocab_size"]]
        return Tokenizer(settings, {name: model.read(name)}, vocabulary)

    def translates(self, direction: Direction) -> bool:
        tasks = self.model.config.get("task_specific_params") or {}
        if target_tags(self._segmenter.pieces()):
            return True
        return any(
            task.get("prefix", "").strip() == task_prefix(direction) for task in tasks.values()
        )

    @property
    def _tokenizer_file(self) -> tuple[str, str]:
        """The tokenizer's kind and file. `transformers` 5 saves no SentencePiece model."""
        if self.model.has(_TOKENIZERS) and not self.model.has(_SENTENCEPIECE):
            return "tokenizers", _TOKENIZERS
        return "sentencepiece", _SENTENCEPIECE

    @cached_property
    def _segmenter(self) -> Any:
        kind, name = self._tokenizer_file
        return load_segmenter(kind, self.model.read(name), self.model.folder / name)

    def _architecture(self) -> Architecture:
        config = self.model.config
        projection = config.get("feed_forward_proj", "relu")
        activation = "gelu_new" if projection == "gated-gelu" else projection.removeprefix("gated-")
        scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
        return Architecture(
            width=config["d_model"],
            heads=config["num_heads"],
            head_width=config["d_kv"],
            encoder_layers=config["num_layers"],
            decoder_layers=config.get("num_decoder_layers") or config["num_layers"],
            pre_norm=True,
            rms_norm=True,
            norm_epsilon=config.get("layer_norm_epsilon", 1e-6),
            activation=self.model.activation(activation),
            gated=projection.startswith("gated-"),
            attention_scale=1.0,
            max_positions=config.get("n_positions", 512),
            relative_max_distance=config.get("relative_attention_max_distance", 128),
            output_scale=config["d_model"] ** -0.5 if scaled else 1.0,
        )
