"""MoNMT (Pang et al., 2024): a frozen Enc, a small trained Trans, and a frozen Dec."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor, nn

from onmt_modular.nn.attention import IncrementalContext, PackedContext
from onmt_modular.nn.batch import Batch, Example, Ids
from onmt_modular.nn.layers import Layers
from onmt_modular.nn.layout import Layout, group_cuts
from onmt_modular.nn.parts import FrozenLinear, Parts
from onmt_modular.nn.precision import Precision
from onmt_modular.nn.stack import Stack
from onmt_modular.weights.architecture import Arrays, Weights
from onmt_modular.weights.trans import trans_depth, with_trans

CPU = torch.device("cpu")


class ModularModel(nn.Module):
    """Its only parameters are those of Trans; the backbone is held as constants."""

    def __init__(
        self,
        backbone: Weights,
        trans: Arrays,
        precision: Precision = "fp32",
        device: torch.device = CPU,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.architecture, self.precision, self.device = backbone.architecture, precision, device
        frozen = Parts(self.architecture, with_trans(backbone, trans).arrays, precision, device)
        trained = replace(
            frozen, arrays=trans, trained=True, dropout=dropout, attention_dropout=attention_dropout
        )
        self.encoder = Stack(frozen["encoder"], self.architecture.encoder_layers, causal=False)
        self.trans = Layers(trained, range(trans_depth(trans)))
        self.decoder = Stack(frozen["decoder"], self.architecture.decoder_layers, causal=True)
        output = frozen["output"]
        self.output = FrozenLinear(output.tensor("weight"), output.optional("bias"), precision)

    def trans_arrays(self) -> Arrays:
        return {name: value.cpu().numpy().copy() for name, value in self.trans.state_dict().items()}

    def layout(self, sources: Sequence[Ids]) -> Layout:
        lengths = [len(source) for source in sources]
        return Layout(lengths, group_cuts(lengths, self.device), self.device)

    @torch.no_grad()
    def encode(self, sources: Sequence[Ids], layout: Layout) -> Tensor:
        """Enc: [source rows, width]"""
        states = self.encoder.embed(layout.pack(sources), layout.positions())
        result: Tensor = self.encoder.layers(states, self._encoder_context(layout))
        return result

    def transfer(self, encoded: Tensor, layout: Layout) -> Tensor:
        """Trans: [source rows, width], as Dec reads it"""
        result: Tensor = self.encoder.final_norm(self.trans(encoded, self._encoder_context(layout)))
        return result

    def forward(self, batch: Batch, encoded: Tensor | None = None) -> Tensor:
        """[target tokens, width], ready for the output layer"""
        if encoded is None:
            encoded = self.encode(batch.sources, batch.source_layout)
        source = (batch.source_layout, self.transfer(encoded, batch.source_layout))
        layout = batch.target_layout
        context = PackedContext(self.architecture, layout, self.decoder.position_bias, source)
        states = self.decoder.embed(batch.decoder_input, layout.positions())
        return self._finish(self.decoder.layers(states, context))[: layout.tokens]

    @torch.no_grad()
    def logits(self, examples: Sequence[Example]) -> list[Tensor]:
        """For each example, [target length - 1, vocabulary]"""
        batch = Batch(examples, self.device)
        found = batch.target_layout.split(self.output(self(batch)).float())
        return [found[batch.order.index(at)] for at in range(len(examples))]

    def start_decoding(self, transferred: Tensor, lengths: Tensor) -> IncrementalContext:
        """`transferred` is [sentences, longest, width]."""
        bias = self.decoder.position_bias
        return IncrementalContext(self.architecture, bias, transferred, lengths)

    def decode_step(self, ids: Tensor, context: IncrementalContext) -> Tensor:
        """[hypotheses] -> [hypotheses, width], ready for the output layer"""
        context.advance()
        return self._finish(self.decoder.layers(self.decoder.embed(ids, context.step), context))

    def _finish(self, states: Tensor) -> Tensor:
        result: Tensor = self.decoder.final_norm(states) * self.architecture.output_scale
        return result

    def _encoder_context(self, layout: Layout) -> PackedContext:
        return PackedContext(self.architecture, layout, self.encoder.position_bias)
