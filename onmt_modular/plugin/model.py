"""The encoders and decoders that are registered with OpenNMT-py, and its `NMTModel` of them.

They follow its interfaces, on padded batches of ids. They bring their own embeddings, so
`from_opt` does not use the ones that it is given.
"""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import torch
from onmt.constants import ModelTask
from onmt.decoders import DecoderBase, register_decoder
from onmt.encoders import EncoderBase, register_encoder
from onmt.models import NMTModel
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from onmt_modular.errors import ModularError
from onmt_modular.nn.attention import PackedContext
from onmt_modular.nn.kv_cache import KVCache
from onmt_modular.nn.layout import Layout
from onmt_modular.plugin.building import TextModel, build_from_options
from onmt_modular.training.option_table import BERT_TYPES, MODEL_TYPE

ENCODER_TYPES = (MODEL_TYPE, BERT_TYPES["encoder_type"])
DECODER_TYPES = (MODEL_TYPE, BERT_TYPES["decoder_type"])
_STOCK_ALIGNMENT_LAYER = -3  # the default of OpenNMT-py's `alignment_layer`


class _Encoder(EncoderBase):
    """What both encoders share. A subclass registers the torch modules that are its own."""

    def __init__(self, text_model: TextModel) -> None:
        super().__init__()
        self.text_model = text_model

    @classmethod
    def from_opt(cls, opt: Any, embeddings: Any = None) -> "_Encoder":
        return cls(build_from_options(opt))

    def forward(self, src: Tensor, src_len: Tensor) -> tuple[Tensor, None, Tensor]:
        """Encode: [sentences, longest, 1] -> [sentences, longest, width], with no final state."""
        model = self.text_model.model
        lengths, order = src_len.sort(descending=True, stable=True)
        rows = zip(src[order, :, 0].tolist(), lengths.tolist(), strict=True)
        sources = [ids[:length] for ids, length in rows]
        layout = model.layout(sources)
        states = model.transfer(model.encode(sources, layout), layout)
        padded = pad_sequence(list(layout.split(states)), batch_first=True)
        return padded[order.argsort()], None, src_len

    def update_dropout(self, dropout: float, attention_dropout: float) -> None:
        _set_dropout(self.text_model, dropout, attention_dropout)


@register_encoder(MODEL_TYPE)
class ModularEncoder(_Encoder):
    """MoNMT's Enc, and then Trans."""

    def __init__(self, text_model: TextModel) -> None:
        super().__init__(text_model)
        self.enc = text_model.model.encoder
        self.trans = text_model.model.trans


@register_encoder(BERT_TYPES["encoder_type"])
class BertEncoder(_Encoder):
    """The source BERT of the alignment model."""

    def __init__(self, text_model: TextModel) -> None:
        _require_berts(text_model, "encoder_type")
        super().__init__(text_model)
        self.source_bert = text_model.model.encoder
        # A module can be trained on an alignment model, as on any other backbone.
        self.trans = text_model.model.trans


@register_decoder(MODEL_TYPE)
class ModularDecoder(DecoderBase):
    """MoNMT's Dec. It takes whole targets, or one position at each `step` of a search."""

    def __init__(self, text_model: TextModel, alignment_layer: int = _STOCK_ALIGNMENT_LAYER):
        super().__init__(attentional=True)
        self.text_model = text_model
        self.dec = text_model.model.decoder
        self._opening = text_model.pipeline.tokenizer.opening
        sublayers = self.dec.layers.cross_attentions()
        # The default asks for three layers, which a shallow decoder does not have.
        alignment_layer = max(alignment_layer, -len(sublayers))
        if alignment_layer >= len(sublayers):
            raise ModularError(f"`alignment_layer` must be below {len(sublayers)}.")
        self._attention_layers = {
            "std": sublayers[-1].key_value,
            "align": sublayers[alignment_layer].key_value,
        }
        self._cache: KVCache | None = None

    @classmethod
    def from_opt(cls, opt: Any, embeddings: Any = None) -> "ModularDecoder":
        return cls(build_from_options(opt), _alignment_layer(opt))

    def init_state(self, src: Tensor, enc_out: Tensor, enc_final_hs: Any) -> None:
        """Keep each sentence's encoding once, before a search repeats it for every beam."""
        self._enc_out = enc_out
        self._sentence_of = torch.arange(len(enc_out), device=enc_out.device)
        self._cache = None

    def map_state(self, choose: Callable[[Tensor, int], Tensor]) -> None:
        """Repeat, reorder or drop hypotheses."""
        if self._cache is None:
            self._sentence_of = choose(self._sentence_of, 0)
        else:
            hypotheses = torch.arange(len(self._cache), device=self._sentence_of.device)
            self._cache.select(choose(hypotheses, 0))

    def detach_state(self) -> None:
        """Do nothing, since no state is carried from one training batch to the next."""

    def forward(
        self,
        tgt: Tensor,
        enc_out: Tensor,
        src_len: Tensor,
        step: int | None = None,
        with_align: bool = False,
        return_attn: bool = False,
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Decode: [batch, length, 1] -> [batch, length, width], and attention by name.

        Attention is [batch, length, source length], the mean over the heads. "std" is the last
        layer's, which a step returns only if `return_attn`. "align" is `alignment_layer`'s.
        """
        if step is None:
            names = ["std", "align"] if with_align else ["std"]
            return self._decode_whole(tgt[:, :, 0], enc_out, src_len, names)
        recorded = [self._attention_layers["std"]] if return_attn else []
        if self._cache is None:
            output, attention = self._first_step(src_len, recorded)
        else:
            self._cache.recorded = recorded
            output = self._step_output(self.dec.step(tgt.flatten(), self._cache))
            attention = self._cache.attention
        if not return_attn:
            return output[:, None], {}
        weights = attention[recorded[0]]
        # The cache is only as wide as the sources that are left.
        weights = functional.pad(weights, (0, self._enc_out.shape[1] - weights.shape[1]))
        return output[:, None], {"std": weights[:, None]}

    def update_dropout(self, dropout: float, attention_dropout: float) -> None:
        _set_dropout(self.text_model, dropout, attention_dropout)

    def _decode_whole(
        self, ids: Tensor, enc_out: Tensor, src_len: Tensor, names: list[str]
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """Padding is decoded like any token, because the causal mask hides it from real ones."""
        model = self.text_model.model
        sentences = len(ids)
        # The whole opening replaces the start token, which is its last.
        opening = ids.new_tensor(self._opening).expand(sentences, -1)
        ids = torch.cat([opening, ids[:, 1:]], 1)
        skipped = len(self._opening) - 1
        one_group = [0, sentences]
        layout = Layout([ids.shape[1]] * sentences, one_group, model.device)
        source_layout = Layout(src_len.tolist(), one_group, model.device)
        source = (source_layout, source_layout.packed([enc_out[:, : source_layout.longest]]))
        layers = {name: self._attention_layers[name] for name in names}
        context = PackedContext(
            model.architecture, layout, self.dec.position_bias, source, list(layers.values())
        )
        states = self.dec(layout.pack(ids.tolist()), layout, context).unflatten(0, ids.shape)
        attention = {name: context.attention[each][0][:, skipped:] for name, each in layers.items()}
        return states[:, skipped:], attention

    def _first_step(
        self, src_len: Tensor, recorded: list[Any]
    ) -> tuple[Tensor, dict[nn.Module, Tensor]]:
        """Decode the opening once for each sentence, since all of its hypotheses start alike."""
        sentence_of = self._sentence_of
        lengths = src_len.new_ones(len(self._enc_out)).index_copy_(0, sentence_of, src_len)
        is_real = torch.arange(self._enc_out.shape[1], device=lengths.device) < lengths[:, None]
        self._cache = cache = self.text_model.model.new_cache()
        cache.add(self._enc_out[is_real], lengths.tolist())
        cache.recorded = recorded
        for forced in self._opening:
            states = self.dec.step(torch.full_like(lengths, forced), cache)
        attention = {layer: weights[sentence_of] for layer, weights in cache.attention.items()}
        cache.select(sentence_of)
        return self._step_output(states)[sentence_of], attention

    def _step_output(self, states: Tensor) -> Tensor:
        return states


@register_decoder(BERT_TYPES["decoder_type"])
class AlignmentDecoder(ModularDecoder):
    """The target BERT under a causal mask, then the alignment stack and BERT's prediction head.

    Only the alignment stack attends to the source, so `alignment_layer` counts its layers.
    """

    def __init__(self, text_model: TextModel, alignment_layer: int = _STOCK_ALIGNMENT_LAYER):
        _require_berts(text_model, "decoder_type")
        super().__init__(text_model, alignment_layer)

    @property
    def target_bert(self) -> nn.ModuleList:
        """The layers that read the translation so far."""
        return nn.ModuleList(each for each in self.dec.layers if hasattr(each, "self_attention"))

    @property
    def alignment_stack(self) -> nn.ModuleList:
        """The layers that attend to the source."""
        return nn.ModuleList(each for each in self.dec.layers if hasattr(each, "cross_attention"))


class Generator(nn.Module):
    """The output layer: [..., width] -> float32 logits of [..., vocabulary]."""

    def __init__(self, text_model: TextModel) -> None:
        super().__init__()
        self.output = text_model.model.output

    def forward(self, states: Tensor) -> Tensor:
        logits: Tensor = self.output(states.flatten(0, -2))
        return logits.float().unflatten(0, states.shape[:-1])


def as_stock_model(text_model: TextModel, opt: Any) -> NMTModel:
    """Return an `NMTModel` whose parts share one model, so that tied embeddings stay tied."""
    encoder = BertEncoder if text_model.is_alignment else ModularEncoder
    decoder = AlignmentDecoder if text_model.is_alignment else ModularDecoder
    stock = NMTModel(encoder(text_model), decoder(text_model, _alignment_layer(opt)))
    stock.generator = Generator(text_model)
    stock.vocabs = text_model.vocabs
    return stock.train(text_model.model.training)


def build_stock_model(opt: Any, vocabs: Any) -> NMTModel:
    """Return the `NMTModel` that the options describe. `vocabs` may be None."""
    if opt.encoder_type not in ENCODER_TYPES or opt.decoder_type not in DECODER_TYPES:
        raise ModularError(
            f"`encoder_type: {opt.encoder_type}` and `decoder_type: {opt.decoder_type}` do not "
            "go together: a backbone gives both the encoder and the decoder."
        )
    text_model = build_from_options(opt)
    for name in BERT_TYPES:
        if getattr(opt, name) == BERT_TYPES[name]:
            _require_berts(text_model, name)
    for side in ("src", "tgt"):
        if vocabs and vocabs[side].ids_to_tokens != text_model.vocabs[side].ids_to_tokens:
            raise ModularError(
                "This model brings its own vocabularies. Pass None, and use `model.vocabs`."
            )
    return as_stock_model(text_model, opt)


def model_options(text_model: TextModel, **more: Any) -> Namespace:
    """Return the model options that OpenNMT-py's translators and builders read."""
    types = BERT_TYPES if text_model.is_alignment else dict.fromkeys(BERT_TYPES, MODEL_TYPE)
    return Namespace(
        **types, model_type="text", model_task=ModelTask.SEQ2SEQ, copy_attn=False, **more
    )


def _alignment_layer(opt: Any) -> int:
    return getattr(opt, "alignment_layer", _STOCK_ALIGNMENT_LAYER)


def _set_dropout(text_model: TextModel, dropout: float, attention_dropout: float) -> None:
    """Set the rates of all modules that have dropout. A frozen backbone has none by default."""
    text_model.model.dropout.hidden = dropout
    text_model.model.dropout.attention = attention_dropout


def _require_berts(text_model: TextModel, option: str) -> None:
    if not text_model.is_alignment:
        raise ModularError(
            f"`{option}: {BERT_TYPES[option]}` needs `source_bert`, `target_bert` and "
            f"`alignment_bert`. For a `backbone`, use `{option}: {MODEL_TYPE}`."
        )
