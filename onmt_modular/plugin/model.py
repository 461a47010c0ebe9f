"""The modular model behind OpenNMT-py's registered encoder and decoder interfaces."""

import math
from argparse import Namespace
from collections.abc import Callable
from typing import Any

import pyonmttok
import torch
from onmt.constants import ModelTask
from onmt.decoders import DecoderBase, register_decoder
from onmt.encoders import EncoderBase, register_encoder
from onmt.model_builder import build_decoder, build_encoder
from onmt.models import NMTModel
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from onmt_modular.errors import ModularError
from onmt_modular.nn.layers import PredictionHead
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.precision import Precision, has_onednn
from onmt_modular.plugin.options import BERT_TYPES, MODEL_TYPE
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import load_module

Loaded = tuple[dict[str, Any], NMTModel, Namespace]


@register_encoder(MODEL_TYPE)
class ModularEncoder(EncoderBase):
    """Enc, then Trans."""

    def __init__(self, model: ModularModel) -> None:
        super().__init__()
        self.model = model

    @classmethod
    def from_opt(cls, opt: Any, embeddings: Any = None) -> "ModularEncoder":
        return cls(opt.modular_model)

    def forward(self, src: Tensor, src_len: Tensor) -> tuple[Tensor, tuple[Tensor, Tensor], Tensor]:
        """[sentences, longest, 1] -> states of [sentences, longest, width] with their lengths"""
        lengths, order = src_len.sort(descending=True, stable=True)
        rows = zip(src[order, :, 0].tolist(), lengths.tolist(), strict=True)
        sources = [ids[:length] for ids, length in rows]
        layout = self.model.layout(sources)
        states = self.model.transfer(self.model.encode(sources, layout), layout)
        padded = pad_sequence(list(layout.split(states)), batch_first=True)
        # As the "final state", they reach `init_state` and are not copied at every step.
        return src_len[:, None], (padded[order.argsort()], src_len), src_len


@register_decoder(MODEL_TYPE)
class ModularDecoder(DecoderBase):
    """Dec and the output layer, one position at a time."""

    def __init__(self, model: ModularModel, tokenizer: Tokenizer) -> None:
        super().__init__(attentional=False)
        self.model, self._opening = model, tokenizer.opening
        banned = tokenizer.target.ids(tokenizer.settings.banned)
        self._banned = torch.tensor(banned, dtype=torch.long, device=model.device)
        self._first_logits: Tensor | None = None

    @classmethod
    def from_opt(cls, opt: Any, embeddings: Any = None) -> "ModularDecoder":
        return cls(opt.modular_model, opt.pipeline.tokenizer)

    def init_state(self, src: Tensor, enc_out: Tensor, encoded: tuple[Tensor, Tensor]) -> None:
        """The first step is the same for all of a sentence's hypotheses, so it is taken here."""
        self._context = self.model.start_decoding(*encoded)
        for forced in self._opening:
            states = self.model.decode_step(torch.full_like(encoded[1], forced), self._context)
        self._first_logits = self._logits(states)

    def map_state(self, choose: Callable[[Tensor, int], Tensor]) -> None:
        self._context.select(lambda rows: choose(rows, 0))
        if self._first_logits is not None:
            self._first_logits = choose(self._first_logits, 0)

    def forward(self, tgt: Tensor, *_: Any, **__: Any) -> tuple[Tensor, dict[str, Tensor]]:
        """[hypotheses, 1, 1] -> [hypotheses, 1, vocabulary]"""
        logits, self._first_logits = self._first_logits, None
        if logits is None:
            logits = self._logits(self.model.decode_step(tgt.flatten(), self._context))
        return logits[:, None], {}

    def _logits(self, states: Tensor) -> Tensor:
        logits: Tensor = self.model.output(states)
        return logits.float().index_fill_(-1, self._banned, -math.inf)


@register_encoder(BERT_TYPES["encoder_type"])
class BertEncoder(ModularEncoder):
    """The source BERT."""


@register_decoder(BERT_TYPES["decoder_type"])
class AlignmentDecoder(ModularDecoder):
    """The target BERT, run causally, and then the alignment stack."""


def as_stock_model(model: ModularModel, pipeline: TextPipeline) -> Loaded:
    """What `load_test_model` returns: vocabularies, model and model options."""
    of_berts = isinstance(model.decoder.head, PredictionHead)
    model_opt = Namespace(
        **(BERT_TYPES if of_berts else dict.fromkeys(BERT_TYPES, MODEL_TYPE)),
        model_type="text",
        model_task=ModelTask.SEQ2SEQ,
        copy_attn=False,
        modular_model=model,
        pipeline=pipeline,
    )
    stock = NMTModel(build_encoder(model_opt, None), build_decoder(model_opt, None))
    tokenizer = pipeline.tokenizer
    stock.generator = torch.nn.Identity()
    vocabulary = pyonmttok.build_vocab_from_tokens(tokenizer.vocabulary)
    vocabulary.default_id = tokenizer.unknown_id
    start = tokenizer.vocabulary[tokenizer.opening[-1]]
    return {"src": vocabulary, "tgt": vocabulary, "decoder_start_token": start}, stock, model_opt


def load_for_translation(opt: Any, name: str) -> Loaded:
    module, backbone = load_module(name, ZooCatalog(), opt.backbone)
    device = cuda_or_cpu(opt.gpu_ranks[0] if opt.gpu_ranks else opt.gpu)
    if opt.precision == "fp16" or (opt.precision == "int8" and not has_onednn(device)):
        raise ModularError(f"`precision: {opt.precision}` is not available here. Use fp32.")
    precision: Precision = opt.precision or "fp32"
    model = ModularModel(backbone.weights, module.trans, precision, device).eval()
    return as_stock_model(model, backbone.pipeline(module.direction))


def cuda_or_cpu(index: int) -> torch.device:
    if index < 0:
        return torch.device("cpu")
    if index >= torch.cuda.device_count():
        raise ModularError(f"GPU {index} was asked for, but there is no such CUDA device here.")
    torch.cuda.set_device(index)
    return torch.device("cuda", index)
