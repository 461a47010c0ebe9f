"""Reader for Marian (OPUS-MT): BART's layers, sinusoidal positions, its own vocabularies."""

from onmt_modular.text.languages import Direction, base_language, language_token
from onmt_modular.text.tokenizers.tokenizer import (
    LANGUAGE_TOKEN,
    Tokenizer,
    TokenizerSettings,
    listed_by_id,
)
from onmt_modular.weights.architecture import Architecture, Array
from onmt_modular.weights.positions import sinusoids
from onmt_modular.weights.readers.bart import Bart
from onmt_modular.weights.readers.tensors import Tensors

_FILES = ("source.spm", "target.spm")


class Marian(Bart):
    embedding_norm = False

    def tokenizer(self, direction: Direction) -> Tokenizer:
        model, config = self.model, self.model.config
        separate = model.tokenizer_config.get("separate_vocabs")
        source = listed_by_id(model.json("vocab.json"), config["vocab_size"])
        target_ids = model.json("target_vocab.json" if separate else "vocab.json")
        target = listed_by_id(target_ids, self._target_size)
        tags = [tag for tag in source if tag.startswith(">>") and LANGUAGE_TOKEN.fullmatch(tag)]
        prefix = [language_token(direction.target, tags, "tgt_lang", model.name)] if tags else []
        settings = TokenizerSettings(
            *_FILES,
            source_prefix=prefix,
            start=target[config["decoder_start_token_id"]],
            end=target[config.get("eos_token_id", 0)],
            unknown="<unk>",
            banned=["<pad>"] if "<pad>" in target else [],  # added by the conversion; never trained
        )
        return Tokenizer(settings, {name: model.read(name) for name in _FILES}, target, source)

    def translates(self, direction: Direction) -> bool:
        """A Marian model has one direction; only the reverse of its stated one is clearly new."""
        stated = [self.model.tokenizer_config.get(key) for key in ("source_lang", "target_lang")]
        reverse = [base_language(direction.target), base_language(direction.source)]
        return [base_language(language or "") for language in stated] != reverse

    @property
    def _shares_embeddings(self) -> bool:
        return bool(self.model.config.get("share_encoder_decoder_embeddings", True))

    @property
    def _target_size(self) -> int:
        own = None if self._shares_embeddings else self.model.config.get("decoder_vocab_size")
        return int(own or self.model.config["vocab_size"])

    def _embeddings(self, tensors: Tensors, root: str) -> tuple[Array, Array]:
        if self._shares_embeddings:
            return super()._embeddings(tensors, root)
        size, width = self.model.config["vocab_size"], self.model.config["d_model"]
        tied = [f"{root}decoder.embed_tokens.weight", "lm_head.weight"]
        source = tensors.get(f"{root}encoder.embed_tokens.weight", size, width)
        return source, tensors.first(tied, self._target_size, width)

    def _positions(self, tensors: Tensors, stack: str, architecture: Architecture) -> Array:
        return sinusoids(architecture.max_positions, architecture.width, "marian")
