"""Cross-entropy through a frozen output layer, fused with its gradient and done in chunks."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.parts import FrozenLinear

# Logits per chunk: on a CPU they should stay in cache, on a GPU they should fill it.
_CHUNK_LOGITS = {"cpu": 1 << 21, "cuda": 1 << 27}
_CHUNK_ROWS = 64


@dataclass(frozen=True)
class Loss:
    """Sums over target tokens."""

    cross_entropy: Tensor  # without label smoothing
    correct: Tensor
    gradient: Tensor | None  # of the smoothed loss for the states, [tokens, width]


class FusedLoss:
    """The logits of a whole batch never exist, and autograd never sees them.

    With a `shortlist` of ids, the softmax runs over those alone. A token whose label is not
    among them gets the whole vocabulary.
    """

    def __init__(
        self, output: FrozenLinear, smoothing: float = 0.0, shortlist: Tensor | None = None
    ) -> None:
        self._whole = _Softmax(output, slice(None), smoothing)
        self._short: _Softmax | None = None
        if shortlist is not None:
            self._short = _Softmax(output, shortlist, smoothing)
            self._short_ids = shortlist.new_full((len(output.weight),), -1)
            self._short_ids[shortlist] = torch.arange(len(shortlist), device=shortlist.device)

    def __call__(self, states: Tensor, labels: Tensor, exact: bool = False) -> Loss:
        """`states` is [tokens, width]. The gradient is computed if they require one."""
        gradient = torch.empty_like(states) if states.requires_grad else None
        states, rows = states.detach(), torch.arange(len(labels), device=labels.device)
        jobs = [(self._whole, rows, labels)]
        if self._short is not None and not exact:
            short_labels = self._short_ids[labels]
            listed = short_labels >= 0
            jobs = [(self._short, rows[listed], short_labels), (self._whole, rows[~listed], labels)]
        cross_entropy, correct = states.new_zeros(()), labels.new_zeros(())
        for softmax, own_rows, own_labels in jobs:
            for chunk in own_rows.split(softmax.chunk_rows) if len(own_rows) else ():
                part = softmax(states[chunk], own_labels[chunk], gradient is not None)
                cross_entropy += part.cross_entropy
                correct += part.correct
                if gradient is not None and part.gradient is not None:
                    gradient[chunk] = part.gradient
        return Loss(cross_entropy, correct, gradient)


class _Softmax:
    def __init__(self, output: FrozenLinear, ids: Tensor | slice, smoothing: float) -> None:
        weight, bias = output.weight[ids], None if output.bias is None else output.bias[ids]
        # A softmax ignores the mean row, and without it logits lose less to rounding in bf16.
        self._output = FrozenLinear(weight - weight.mean(0), bias, output.precision)
        # In 8 bits the many small probabilities would round to zero and bias the gradient.
        precision = "fp32" if output.precision == "int8" else output.precision
        self._way_back = FrozenLinear(self._output.weight, None, precision)
        self._smoothing = smoothing
        fitting = _CHUNK_LOGITS[weight.device.type] // len(weight)
        self.chunk_rows = max(2, fitting // _CHUNK_ROWS) * _CHUNK_ROWS

    def __call__(self, states: Tensor, labels: Tensor, with_gradient: bool) -> Loss:
        count, at = len(labels), labels[:, None]
        # Whole multiples of rows, for the same reason as in `Layout`.
        logits = self._output.product(functional.pad(states, (0, 0, 0, -count % 16))).float()
        logits -= logits.amax(1, keepdim=True)
        label_logit = logits.gather(1, at)
        odds = logits.exp_()
        # The label's share is kept apart, or a confident token's gradient would cancel out.
        others = odds.scatter_(1, at, 0.0).sum(1, keepdim=True)[:count]
        total = others + label_logit.exp()
        gradient = None
        if with_gradient:
            label_row = self._output.weight[labels]
            gradient = self._way_back.transposed_product(odds)[:count].float()
            gradient.addcmul_(others, label_row, value=-1).div_(total)
            if self._smoothing:
                gradient.add_(label_row, alpha=self._smoothing)
        return Loss((total.log() - label_logit).sum(), (label_logit == 0).sum(), gradient)
