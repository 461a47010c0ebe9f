"""Cross-entropy through the output layer, fused with its gradient and done in chunks."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.parts import FrozenLinear, Linear
from onmt_modular.nn.precision import activation_type

# Logits per chunk: on a CPU they should stay in cache, on a GPU they should fill it.
_CHUNK_LOGITS = {"cpu": 1 << 21, "cuda": 1 << 27}
_CHUNK_ROWS = 64
_SAMPLED_SHARE, _FEWEST_SAMPLED = 0.1, 1024


@dataclass(frozen=True)
class Loss:
    """Sums over target tokens."""

    cross_entropy: Tensor  # without label smoothing
    correct: Tensor
    gradient: Tensor | None  # of the smoothed loss for the states, [tokens, width]


class FusedLoss:
    """The logits of a whole batch never exist, and autograd never sees them.

    For a frozen layer with a `shortlist` of ids, the softmax runs over those alone, and a token
    whose label is not among them gets the whole vocabulary. A layer that trains has its gradient
    added to; if `sampled`, over the batch's labels and a sample that stands for all other ids.
    """

    def __init__(
        self,
        output: Linear,
        smoothing: float = 0.0,
        shortlist: Tensor | None = None,
        sampled: bool = False,
    ) -> None:
        self._output, self._smoothing, self._sampled = output, smoothing, sampled
        self._whole = self._short = None
        if isinstance(output, FrozenLinear):
            self._whole = _Softmax(output, None, smoothing)
            self._short = None if shortlist is None else _Softmax(output, shortlist, smoothing)

    def __call__(self, states: Tensor, labels: Tensor, exact: bool = False) -> Loss:
        """`states` is [tokens, width]. The gradient is computed if they require one."""
        gradient = torch.empty_like(states) if states.requires_grad else None
        states = states.detach()
        cross_entropy, correct = states.new_zeros(()), labels.new_zeros(())
        for softmax, rows in self._jobs(labels, exact):
            for chunk in rows.split(softmax.chunk_rows) if len(rows) else ():
                part = softmax(states[chunk], softmax.places[labels[chunk]], gradient is not None)
                cross_entropy += part.cross_entropy
                correct += part.correct
                if gradient is not None and part.gradient is not None:
                    gradient[chunk] = part.gradient
            softmax.add_gradients()
        return Loss(cross_entropy, correct, gradient)

    def _jobs(self, labels: Tensor, exact: bool) -> list[tuple["_Softmax", Tensor]]:
        rows = torch.arange(len(labels), device=labels.device)
        if self._whole is None:
            sample = (
                _sample(labels, len(self._output.weight)) if self._sampled and not exact else None
            )
            ids, counts = sample or (None, None)
            return [(_Softmax(self._output, ids, self._smoothing, counts), rows)]
        if self._short is None or exact:
            return [(self._whole, rows)]
        listed = self._short.places[labels] >= 0
        return [(self._short, rows[listed]), (self._whole, rows[~listed])]


def _sample(labels: Tensor, vocabulary_size: int) -> tuple[Tensor, Tensor] | None:
    """Ids, and for how many each one stands. None, if a sample would save little."""
    present = labels.unique()
    # Whole multiples, for the same reason as in `Layout`.
    size = (len(present) + max(_FEWEST_SAMPLED, int(_SAMPLED_SHARE * vocabulary_size))) // 64 * 64
    if size > vocabulary_size // 2:
        return None
    # Seeded by the batch, so that it does not matter which process has it.
    generator = torch.Generator().manual_seed(hash(tuple(labels[:64].tolist())))
    ranks = torch.rand(vocabulary_size, generator=generator).to(labels.device)
    ids = ranks.index_fill_(0, present, 2.0).topk(size).indices
    others = (vocabulary_size - len(present)) / (size - len(present))
    return ids, torch.where(ranks[ids] > 1, 1.0, others)


class _Softmax:
    def __init__(
        self, output: Linear, ids: Tensor | None, smoothing: float, counts: Tensor | None = None
    ) -> None:
        every = torch.arange(len(output.weight), device=output.weight.device)
        self._layer, self._ids, self._smoothing = output, every if ids is None else ids, smoothing
        self.places = torch.full_like(every, -1).index_copy_(0, self._ids, every[: len(self._ids)])
        weight = output.weight.detach()[self._ids]
        bias = None if output.bias is None else output.bias.detach()[self._ids]
        self._shares = weight.new_full((len(weight),), 1 / len(weight))
        if counts is not None:
            self._shares = counts / counts.sum()
            bias = counts.log() + (0 if bias is None else bias)
        # A softmax ignores the mean row, and without it logits lose less to rounding in bf16.
        self._output = FrozenLinear(weight.sub_(self._shares @ weight), bias, output.precision)
        # In 8 bits the many small probabilities would round to zero and bias the gradient.
        precision = "fp32" if output.precision == "int8" else output.precision
        self._way_back = FrozenLinear(self._output.weight, None, precision)
        self._own_gradients: tuple[Tensor, Tensor] | None = None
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
            at_label = self._smoothing - others / total
            gradient = self._way_back.transposed_product(odds)[:count].float().div_(total)
            gradient.addcmul_(at_label, self._output.weight[labels])
            if self._layer.weight.requires_grad:
                self._learn(states, labels, odds[:count], total, at_label)
        return Loss((total.log() - label_logit).sum(), (label_logit == 0).sum(), gradient)

    def add_gradients(self) -> None:
        parameters = (self._layer.weight, self._layer.bias)
        for parameter, own in zip(parameters, self._own_gradients or (), strict=False):
            if parameter is not None:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                parameter.grad.index_add_(0, self._ids, own)

    def _learn(
        self, states: Tensor, labels: Tensor, odds: Tensor, total: Tensor, at_label: Tensor
    ) -> None:
        """The logits' gradient is odds / total, plus `at_label`, less the smoothing's shares."""
        if self._own_gradients is None:
            self._own_gradients = (
                torch.zeros_like(self._output.weight),
                torch.zeros_like(self._shares),
            )
        for_weight, for_bias = self._own_gradients
        dtype = activation_type(self._layer.precision)
        for_weight += odds.to(dtype).T @ (states / total).to(dtype)
        for_weight.index_add_(0, labels, states * at_label)
        for_weight.addr_(self._shares, states.sum(0), alpha=-self._smoothing)
        for_bias += total[:, 0].reciprocal() @ odds
        for_bias.index_add_(0, labels, at_label[:, 0])
        for_bias.sub_(self._shares, alpha=self._smoothing * len(states))
