"""Reader for BART, mBART, M2M100 and NLLB. Marian has the same layers."""

from dataclasses import dataclass

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction, language_token
from onmt_modular.text.tokenizers.tokenizer import (
    LANGUAGE_TOKEN,
    Tokenizer,
    TokenizerSettings,
    listed_by_id,
)
from onmt_modular.weights.architecture import Architecture, Array, Arrays, Weights
from onmt_modular.weights.positions import sinusoids
from onmt_modular.weights.readers.pretrained import Pretrained
from onmt_modular.weights.readers.tensors import Tensors

_SENTENCEPIECE = "sentencepiece.bpe.model"
_FIRST_POSITION = 2  # fairseq counts from behind its padding id


@dataclass(frozen=True)
class Bart:
    """Reader for BART, and the base of the families that share its layers."""

    model: Pretrained

    pre_norm = False
    embedding_norm = True
    # What `transformers` assumes where a config is silent.
    default_activation = "gelu"
    default_scale_embedding = False

    def weights(self) -> Weights:
        config = self.model.config
        tensors = self.model.tensors()
        architecture = self._architecture()
        width = architecture.width
        # A model that was saved without its output layer has no prefix.
        root = "" if "encoder.layers.0.fc1.weight" in tensors else "model."
        arrays: Arrays = {}

        def read(ours: str, theirs: list[str], *shape: int) -> None:
            arrays.update(tensors.module(ours, theirs, *shape, bias=True))

        def read_attention(ours: str, theirs: str, fused: dict[str, str]) -> None:
            read(f"{ours}.norm", [f"{theirs}_layer_norm"], width)
            read(f"{ours}.out", [f"{theirs}.out_proj"], width, width)
            for name, parts in fused.items():
                read(f"{ours}.{name}", [f"{theirs}.{part}_proj" for part in parts], width, width)

        arrays["encoder.embedding"], arrays["decoder.embedding"] = self._embeddings(tensors, root)
        for side, depth in architecture.depths.items():
            stack, hidden = root + side, config[f"{side}_ffn_dim"]
            arrays[f"{side}.positions"] = self._positions(tensors, stack, architecture)
            if self.embedding_norm:
                read(f"{side}.embedding_norm", [f"{stack}.layernorm_embedding"], width)
            if self.pre_norm:
                read(f"{side}.final_norm", [f"{stack}.layer_norm"], width)
            for index in range(depth):
                ours, theirs = f"{side}.layers.{index}", f"{stack}.layers.{index}"
                read_attention(f"{ours}.self_attention", f"{theirs}.self_attn", {"qkv": "qkv"})
                if side == "decoder":
                    fused = {"query": "q", "key_value": "kv"}
                    read_attention(f"{ours}.cross_attention", f"{theirs}.encoder_attn", fused)
                read(f"{ours}.feed_forward.norm", [f"{theirs}.final_layer_norm"], width)
                read(f"{ours}.feed_forward.inner", [f"{theirs}.fc1"], hidden, width)
                read(f"{ours}.feed_forward.out", [f"{theirs}.fc2"], width, hidden)
        arrays["output.weight"] = tensors.get_or("lm_head.weight", arrays["decoder.embedding"])
        no_bias = np.zeros((1, len(arrays["output.weight"])), np.float32)
        arrays["output.bias"] = tensors.get_or("final_logits_bias", no_bias)[0]
        return Weights(architecture, arrays)

    def tokenizer(self, direction: Direction) -> Tokenizer:
        model, theirs = self.model, self.model.auto_tokenizer
        ids = theirs.get_vocab() | getattr(theirs, "lang_token_to_id", {})
        vocabulary = listed_by_id(ids, model.config["vocab_size"])
        source_prefix, source_suffix = self._special_tokens(
            vocabulary, direction.source, "src_lang"
        )
        before, after = self._special_tokens(vocabulary, direction.target, "tgt_lang")
        start, target_prefix = self._decoder_prompt(vocabulary, before, after)
        if model.has(_SENTENCEPIECE):
            kind, name, content = "sentencepiece", _SENTENCEPIECE, model.read(_SENTENCEPIECE)
        else:
            kind, name = "tokenizers", "tokenizer.json"
            content = theirs.backend_tokenizer.to_str().encode()
        settings = TokenizerSettings(
            source_model=name,
            target_model=name,
            source_prefix=source_prefix,
            source_suffix=source_suffix,
            start=start,
            target_prefix=target_prefix,
            end=theirs.eos_token,
            unknown=theirs.unk_token,
            # Unless it is banned, BART repeats its <s> for ever.
            banned=[theirs.bos_token or "<s>", theirs.pad_token],
            kind=kind,
        )
        return Tokenizer(settings, {name: content}, vocabulary)

    def translates(self, direction: Direction) -> bool:
        return False

    def _special_tokens(self, vocabulary: list[str], language: str, option: str) -> list[list[str]]:
        """Return the special tokens before a text in this language, and those after it."""
        theirs = self.model.auto_tokenizer
        if hasattr(theirs, "set_src_lang_special_tokens"):
            tokens = list(filter(LANGUAGE_TOKEN.fullmatch, vocabulary))
            theirs.src_lang = language_token(language, tokens, option, self.model.name).strip("_")
        ids = theirs("").input_ids
        # Without its files, `transformers` makes up a tokenizer of special tokens alone.
        if max(ids) >= len(vocabulary) or len(theirs) < len(vocabulary) // 2:
            raise ModularError(f"The tokenizer files of {self.model.name} do not fit its weights.")
        end = ids.index(theirs.eos_token_id)
        return [[vocabulary[at] for at in part] for part in (ids[:end], ids[end:])]

    def _decoder_prompt(
        self, vocabulary: list[str], before: list[str], after: list[str]
    ) -> tuple[str, list[str]]:
        """Return the decoder's start token, and the tokens that are forced after it."""
        start = self.model.config.get("decoder_start_token_id")
        return after[0] if start is None else vocabulary[start], before + after[1:]

    def _embeddings(self, tensors: Tensors, root: str) -> tuple[Array, Array]:
        """Return the encoder's and the decoder's embeddings, which may be one array."""
        config = self.model.config
        names = [f"{root}{side}.embed_tokens.weight" for side in ("encoder", "decoder")]
        tied = [f"{root}shared.weight", *names, "lm_head.weight"]
        shared = tensors.first(tied, config["vocab_size"], config["d_model"])
        if config.get("tie_word_embeddings", True):
            return shared, shared
        return tensors.get_or(names[0], shared), tensors.get_or(names[1], shared)

    def _positions(self, tensors: Tensors, stack: str, architecture: Architecture) -> Array:
        shape = (architecture.max_positions + _FIRST_POSITION, architecture.width)
        return tensors.get(f"{stack}.embed_positions.weight", *shape)[_FIRST_POSITION:]

    def _architecture(self) -> Architecture:
        config = self.model.config
        width, heads = config["d_model"], config["encoder_attention_heads"]
        if (other := config.get("decoder_attention_heads", heads)) != heads:
            raise ModularError(
                f"{self.model.name}: `decoder_attention_heads: {other}` is not supported "
                f"beside an encoder of {heads} heads."
            )
        activation = config.get("activation_function", self.default_activation)
        is_scaled = config.get("scale_embedding", self.default_scale_embedding)
        return Architecture(
            width=width,
            heads=heads,
            head_width=width // heads,
            encoder_layers=config["encoder_layers"],
            decoder_layers=config["decoder_layers"],
            pre_norm=self.pre_norm,
            rms_norm=False,
            norm_epsilon=1e-5,
            activation=self.model.activation(activation),
            gated=False,
            attention_scale=(width // heads) ** -0.5,
            max_positions=config.get("max_position_embeddings", 1024),
            embedding_scale=width**0.5 if is_scaled else 1.0,
        )


class MBart(Bart):
    """Reader for mBART-25 and mBART-50."""

    pre_norm = True

    def translates(self, direction: Direction) -> bool:
        """Judge by the model's name, since its config is the same as a denoising model's."""
        name = self.model.name + self.model.config.get("_name_or_path", "")
        source, target = direction.short_name.split("-")
        marks = ["many-to-many", f"large-{source}-{target}"]
        if source == "en":
            marks.append("one-to-many")
        if target == "en":
            marks.append("many-to-one")
        return any(mark in name for mark in marks)

    def _decoder_prompt(
        self, vocabulary: list[str], before: list[str], after: list[str]
    ) -> tuple[str, list[str]]:
        """Start from the target's last token: mBART-25's language, or mBART-50's end."""
        return after[-1], before


class M2m100(Bart):
    """Reader for M2M100 and NLLB."""

    pre_norm = True
    embedding_norm = False
    default_activation = "relu"
    default_scale_embedding = True

    def translates(self, direction: Direction) -> bool:
        return True

    def _positions(self, tensors: Tensors, stack: str, architecture: Architecture) -> Array:
        count = architecture.max_positions + _FIRST_POSITION
        return sinusoids(count, architecture.width, "fairseq")[_FIRST_POSITION:]
