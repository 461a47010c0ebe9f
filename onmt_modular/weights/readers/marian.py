"""Reader for Marian (OPUS-MT): BART's layers, sinusoidal positions, its own vocabularies."""

import re

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction, language_token, same_language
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

_SOURCE_FILE = "source.spm"
_TARGET_FILE = "target.spm"
_LANGUAGE_CODE = re.compile("[a-z]{2,3}")
# OPUS-MT names a group of languages by `mul` or by its ISO 639-5 code.
_LANGUAGE_GROUP = re.compile(
    "mul|aav|afa|alg|alv|apa|aqa|aql|art|ath|auf|aus|awd|azc|bad|bai|bat|ber|bih|bnt|btk|cai|cau|"
    "cba|ccn|ccs|cdc|cdd|cel|cmc|cpe|cpf|cpp|crp|csu|cus|day|dmn|dra|egx|esx|euq|fiu|fox|gem|gme|"
    "gmq|gmw|grk|hmx|hok|hyx|iir|ijo|inc|ine|ira|iro|itc|jpx|kar|kdo|khi|kro|map|mkh|mno|mun|myn|"
    "nah|nai|ngf|nic|nub|omq|omv|oto|paa|phi|plf|poz|pqe|pqw|pra|qwe|roa|sai|sal|sdv|sem|sgn|sio|"
    "sit|sla|smi|son|sqj|ssa|syd|tai|tbq|trk|tup|tut|tuw|urj|wak|wen|xgn|xnd|ypk|zhx|zle|zls|zlw|znd"
)


class Marian(Bart):
    """Reader for a Marian model that was converted for `transformers`."""

    embedding_norm = False

    def tokenizer(self, direction: Direction) -> Tokenizer:
        model, config = self.model, self.model.config
        separate = model.tokenizer_config.get("separate_vocabs")
        source = listed_by_id(model.json("vocab.json"), config["vocab_size"])
        target_ids = model.json("target_vocab.json" if separate else "vocab.json")
        target = listed_by_id(target_ids, self._target_size)
        tags = self._target_tags()
        prefix = [language_token(direction.target, tags, "tgt_lang", model.name)] if tags else []
        settings = TokenizerSettings(
            source_model=_SOURCE_FILE,
            target_model=_TARGET_FILE,
            source_prefix=prefix,
            start=target[config["decoder_start_token_id"]],
            end=target[config.get("eos_token_id", 0)],
            unknown="<unk>",
            banned=["<pad>"] if "<pad>" in target else [],  # added by the conversion; never trained
        )
        files = {name: model.read(name) for name in (_SOURCE_FILE, _TARGET_FILE)}
        return Tokenizer(settings, files, target, source)

    def translates(self, direction: Direction) -> bool:
        """Judge by the languages that its tokenizer's config states, and by its target tags."""
        stated = self.model.tokenizer_config
        if not _may_include(stated.get("source_lang"), direction.source):
            return False
        tags = self._target_tags()
        if not tags:
            return _may_include(stated.get("target_lang"), direction.target)
        try:
            language_token(direction.target, tags, "tgt_lang", self.model.name)
        except ModularError:
            return False
        return True

    def _target_tags(self) -> list[str]:
        """List the tags such as `>>deu<<` with which a multilingual model is told what to write."""
        ids = self.model.json("vocab.json")
        tags = [
            piece for piece in ids if piece.startswith(">>") and LANGUAGE_TOKEN.fullmatch(piece)
        ]
        return sorted(tags, key=ids.__getitem__)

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


def _may_include(stated: object, language: str) -> bool:
    """Return whether a stated code, list (`de+nl`) or group (`roa`) may include a language.

    The files do not list a group's members, so any language passes, as it does if none is stated.
    """
    parts = re.split("[-+_]", stated) if isinstance(stated, str) else []
    codes = list(filter(_LANGUAGE_CODE.fullmatch, parts))
    if not codes or any(map(_LANGUAGE_GROUP.fullmatch, codes)):
        return True
    return any(same_language(code, language) for code in codes)
