"""MoNMT (Pang et al., 2024): a translation model in three modules.

    H = Enc(x)                                 [source tokens, width]
    H' = Trans(H)                              [source tokens, width]
    p(y_t | y_<t, x) = softmax(W Dec(y_<t, H'))    [target tokens, vocabulary]

Enc, Dec and W are a pretrained backbone, and stay frozen. Trans is a few more encoder layers (an
adapter, in PEFT's terms). It alone learns a direction or a domain, by minimising

    -sum_t log p(y_t | y_<t, x) + gram_weight * gram_loss(H', Enc(y))        (see gram.py)

A whole model has no Trans, and its Enc and Dec train. The alignment model is one of those, with
a Dec whose layers have one attention each. States are packed as rows (see layout.py).
"""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import replace

import torch
from torch import Tensor, nn

from onmt_modular.nn.attention import PackedContext
from onmt_modular.nn.batch import Batch, Example, Ids
from onmt_modular.nn.dropout import DropoutRates
from onmt_modular.nn.kv_cache import KVCache
from onmt_modular.nn.layers import FeedForward, Layers
from onmt_modular.nn.layout import Layout, group_cuts
from onmt_modular.nn.parts import Parts
from onmt_modular.nn.precision import Precision
from onmt_modular.nn.stack import DecoderStack, Stack
from onmt_modular.weights.alignment.model import Part, part_of
from onmt_modular.weights.architecture import Array, Arrays, Weights, map_tied
from onmt_modular.weights.trans import (
    arrays_below_trans,
    check_trans,
    last_encoder_norm,
    layer_shapes,
    trans_depth,
)

CPU = torch.device("cpu")


class ModularModel(nn.Module):
    """Enc, Trans, Dec and the output layer. Frozen weights are constants, not parameters."""

    def __init__(
        self,
        backbone: Weights,
        trans: Arrays,
        precision: Precision = "fp32",
        device: torch.device = CPU,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        *,
        train_backbone: bool = False,
        backbone_dropout: bool = False,
        frozen: Collection[Part] = (),
    ) -> None:
        """`frozen` names the modules of an alignment model that do not train."""
        super().__init__()
        self.architecture = backbone.architecture
        self.precision = precision
        self.device = device
        self.trains_backbone = train_backbone
        self.dropout = DropoutRates(dropout, attention_dropout)
        self._initial_arrays = trans or backbone.arrays

        # Any module can run on a frozen backbone, also where none is given now.
        takes_modules = bool(trans) or not train_backbone
        arrays = arrays_below_trans(backbone) if takes_modules else backbone.arrays
        self._trans_shapes = layer_shapes(backbone)
        check_trans(trans, self._trans_shapes)
        self.part_of = {name: part_of(name, arrays) for name in arrays}
        frozen_ids = frozenset(id(arrays[name]) for name in arrays if self.part_of[name] in frozen)
        trans_parts = Parts(self.architecture, trans, precision, device, True, self.dropout)
        parts = replace(trans_parts, arrays=arrays, trained=train_backbone, frozen=frozen_ids)
        if not (train_backbone or backbone_dropout):
            parts = replace(parts, dropout=DropoutRates())
        encoder = parts["encoder"]
        if "encoder" in frozen:
            encoder = replace(encoder, dropout=DropoutRates())
        has_dropout = encoder.dropout != DropoutRates()
        self.encoder_is_constant = not (encoder.trains("embedding") or has_dropout)

        self.encoder = Stack(encoder, self.architecture.encoder_layers, causal=False)
        self.trans = Layers(trans_parts, range(trans_depth(trans)))
        self.decoder = DecoderStack(parts["decoder"], self.architecture.decoder_layers)
        self.output = parts.linear("output")
        # After post-norm layers, Trans takes over the gain and bias of Enc's last norm.
        self._moved_norm = None
        if takes_modules and not self.architecture.pre_norm:
            moved = replace(parts, arrays=last_encoder_norm(backbone))
            self._moved_norm = {name: moved.constant(name) for name in moved.arrays}

    def encode(self, sources: Sequence[Ids], layout: Layout) -> Tensor:
        """Return H = Enc(x), as Trans reads it: [source rows, width]."""
        states = self.encoder.embed(layout.pack(sources), layout.positions())
        result: Tensor = self.encoder.layers(states, self._encoder_context(layout))
        return result

    def transfer(self, encoded: Tensor, layout: Layout) -> Tensor:
        """Return H' = Trans(H), as Dec reads it: [source rows, width]."""
        if not self.trans:
            return self.without_trans(encoded)
        result: Tensor = self.encoder.final_norm(self.trans(encoded, self._encoder_context(layout)))
        return result

    def without_trans(self, encoded: Tensor) -> Tensor:
        """Return H as the bare backbone's Dec reads it: [source rows, width]."""
        if self._moved_norm is not None:
            return encoded * self._moved_norm["weight"] + self._moved_norm.get("bias", 0)
        result: Tensor = self.encoder.final_norm(encoded)
        return result

    def forward(self, batch: Batch, transferred: Tensor | None = None) -> Tensor:
        """Return Dec(y, H'), ready for the output layer: [target tokens, width]."""
        context = self._decoder_context(batch, transferred)
        result: Tensor = self.decoder(batch.decoder_input, batch.target_layout, context)
        return result

    @torch.no_grad()
    def logits(self, examples: Sequence[Example]) -> list[Tensor]:
        """Return each example's logits by forced decoding: [target length - 1, vocabulary]."""
        batch = Batch(examples, self.device)
        return batch.in_given_order(batch.target_layout.split(self.output(self(batch)).float()))

    @torch.no_grad()
    def cross_attention(self, examples: Sequence[Example], layer: int) -> list[Tensor]:
        """Return each example's attention by forced decoding: [target length - 1, source length].

        It is the mean over the heads of one decoder layer, above which nothing is computed.
        `layer` counts only the layers with cross-attention, from the top if it is negative.
        """
        batch = Batch(examples, self.device)
        sublayer = self.decoder.layers.cross_attentions()[layer]
        context = self._decoder_context(batch, recorded=[sublayer.key_value])
        states = self.decoder.embed(batch.decoder_input, batch.target_layout.positions())
        self.decoder.layers(states, context, last=sublayer)
        padded = [weights for group in context.attention[sublayer.key_value] for weights in group]
        pairs = zip(padded, batch.sources, batch.targets, strict=True)
        return batch.in_given_order([each[: len(y) - 1, : len(x)] for each, x, y in pairs])

    def new_cache(self) -> KVCache:
        """Return a KV cache that holds no sentence yet."""
        projections = [each.key_value for each in self.decoder.layers.cross_attentions()]
        dtype = torch.float32 if self.precision == "fp32" else torch.bfloat16
        bias = self.decoder.position_bias
        return KVCache(self.architecture, bias, projections, dtype, self.device)

    def decode_step(self, ids: Tensor, cache: KVCache) -> Tensor:
        """Decode one more position: [hypotheses] -> [hypotheses, width]."""
        return self.decoder.step(ids, cache)

    def with_module(self, trans: Arrays) -> "ModularModel":
        """Return a model that shares Enc, Dec and the output layer, and has this frozen Trans.

        With no arrays, it is the bare backbone.
        """
        check_trans(trans, self._trans_shapes)
        parts = Parts(self.architecture, trans, self.precision, self.device)
        layers = Layers(parts, range(trans_depth(trans))).eval()
        other = copy(self)
        other._modules = {**self._modules, "trans": layers}
        return other

    def layout(self, sources: Sequence[Ids]) -> Layout:
        """Return the packing of sources that are sorted longest first."""
        lengths = [len(source) for source in sources]
        return Layout(lengths, group_cuts(lengths, self.device), self.device)

    def trained_arrays(self) -> Arrays:
        """Return a copy of Trans's weights, or of the whole backbone's if that trains."""
        current = (self if self.trains_backbone else self.trans).state_dict()

        def value(name: str) -> Array:
            if name in current:
                return current[name].cpu().numpy().copy()
            return self._initial_arrays[name]

        return map_tied(self._initial_arrays, value)

    def forget_arrays(self) -> None:
        """Keep no reference to the arrays that it was made from. It can no longer be saved."""
        self._initial_arrays = {}
        if self._moved_norm is not None:
            self._moved_norm = {name: each.clone() for name, each in self._moved_norm.items()}

    def feed_forwards(self) -> list[FeedForward]:
        return [module for module in self.modules() if isinstance(module, FeedForward)]

    def _encoder_context(self, layout: Layout) -> PackedContext:
        return PackedContext(self.architecture, layout, self.encoder.position_bias)

    def _decoder_context(
        self, batch: Batch, transferred: Tensor | None = None, recorded: Collection[nn.Module] = ()
    ) -> PackedContext:
        if transferred is None:
            encoded = self.encode(batch.sources, batch.source_layout)
            transferred = self.transfer(encoded, batch.source_layout)
        source = (batch.source_layout, transferred)
        bias = self.decoder.position_bias
        return PackedContext(self.architecture, batch.target_layout, bias, source, recorded)
