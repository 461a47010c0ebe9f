"""The output layer and cross-entropy, fused with their gradient and computed in chunks."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from onmt_modular.nn.kernels.simd import as_array
from onmt_modular.nn.kernels.softmax import exponentiate
from onmt_modular.nn.kernels.threads import run_on_threads
from onmt_modular.nn.layout import to_device
from onmt_modular.nn.parts import FrozenLinear, Linear
from onmt_modular.nn.precision import activation_type, float_precision

# Logits per chunk: on a CPU they should stay in cache, on a GPU they should fill it.
_CHUNK_LOGITS = {"cpu": 1 << 21, "cuda": 1 << 27}
# CPU kernels are compiled for each shape, so sizes are whole multiples of these.
_CHUNK_ROW_MULTIPLE = 64
_PADDED_ROW_MULTIPLE = 16
_COLUMN_MULTIPLE = 64
# A sampled softmax draws this share of the vocabulary as negatives, and at least this many.
_SAMPLED_SHARE = 0.1
_FEWEST_SAMPLED = 1024
_SEED_LABELS = 64  # enough labels to tell batches apart
_LABEL_PRIORITY = 2.0  # above any random priority, so that every label is in the sample


@dataclass(frozen=True)
class Loss:
    """The loss and the number of correct predictions, summed over target tokens."""

    cross_entropy: Tensor  # without label smoothing
    correct: Tensor
    gradient: Tensor | None  # of the smoothed loss for the states, [tokens, width]


class FusedLoss:
    """Computes the loss and its gradient without ever holding the logits of a whole batch.

    For a frozen output layer with a `shortlist` of ids, the softmax runs over those alone, and a
    token whose label is not among them gets the whole vocabulary. An output layer that trains has
    its `.grad` added to. If `sampled`, it uses a sampled softmax: the batch's labels, and random
    negatives that are weighted to stand for all other ids.
    """

    def __init__(
        self,
        output: Linear,
        smoothing: float = 0.0,
        shortlist: Tensor | None = None,
        sampled: bool = False,
    ) -> None:
        self._output = output
        self._smoothing = smoothing
        self._sampled = sampled
        self._full: _Softmax | None = None
        self._shortlisted: _Softmax | None = None
        if isinstance(output, FrozenLinear):
            self._full = _Softmax(output, None, smoothing)
            if shortlist is not None:
                self._shortlisted = _Softmax(output, shortlist.cpu(), smoothing)

    def __call__(self, states: Tensor, labels: Tensor, exact: bool = False) -> Loss:
        """Return the loss of `states`, [tokens, width], with their gradient if they require one.

        An `exact` loss uses the whole vocabulary, with no shortlist and no sampling. The `labels`
        are on the CPU, where they decide the shapes without a wait for the GPU.
        """
        gradient = torch.empty_like(states) if states.requires_grad else None
        states = states.detach()
        cross_entropy = states.new_zeros(())
        correct = states.new_zeros((), dtype=torch.long)
        for softmax, rows in self._softmaxes(labels, exact):
            if not len(rows):
                continue
            places = torch.stack([rows, softmax.columns[labels[rows]]]).numpy()
            for chunk, columns in to_device(places, states.device).split(softmax.chunk_rows, 1):
                part = softmax(states.index_select(0, chunk), columns, gradient is not None)
                cross_entropy += part.cross_entropy
                correct += part.correct
                if gradient is not None and part.gradient is not None:
                    gradient.index_copy_(0, chunk, part.gradient)
            softmax.add_gradients()
        return Loss(cross_entropy, correct, gradient)

    def _softmaxes(self, labels: Tensor, exact: bool) -> list[tuple["_Softmax", Tensor]]:
        """Return each softmax to run, with the rows that it takes."""
        rows = torch.arange(len(labels))
        if self._full is None:
            sample = None
            if self._sampled and not exact:
                sample = _sample(labels, len(self._output.weight))
            ids, counts = sample or (None, None)
            return [(_Softmax(self._output, ids, self._smoothing, counts), rows)]
        if self._shortlisted is None or exact:
            return [(self._full, rows)]
        listed = self._shortlisted.columns[labels] >= 0
        return [(self._shortlisted, rows[listed]), (self._full, rows[~listed])]


def _sample(labels: Tensor, vocabulary_size: int) -> tuple[Tensor, Tensor] | None:
    """Return sampled ids and how many ids each stands for, or None if that would save little."""
    present = labels.unique()
    negatives = max(_FEWEST_SAMPLED, int(_SAMPLED_SHARE * vocabulary_size))
    size = (len(present) + negatives) // _COLUMN_MULTIPLE * _COLUMN_MULTIPLE
    if size > vocabulary_size // 2:
        return None
    # Seeded by the batch, so that it does not matter which process has it.
    generator = torch.Generator().manual_seed(hash(tuple(labels[:_SEED_LABELS].tolist())))
    priorities = torch.rand(vocabulary_size, generator=generator)
    ids = priorities.index_fill_(0, present, _LABEL_PRIORITY).topk(size).indices
    others = (vocabulary_size - len(present)) / (size - len(present))
    return ids, torch.where(priorities[ids] == _LABEL_PRIORITY, 1.0, others)


class _Softmax:
    """The loss over some `ids` of the vocabulary, or all, each standing for `counts` ids."""

    def __init__(
        self, output: Linear, ids: Tensor | None, smoothing: float, counts: Tensor | None = None
    ) -> None:
        self._layer, self._smoothing = output, smoothing
        weight = output.weight.detach()
        bias = None if output.bias is None else output.bias.detach()
        # The column of each id among the logits, or -1.
        self.columns = every = torch.arange(len(weight))
        self._ids = None
        if ids is not None:
            self.columns = torch.full_like(every, -1).index_copy_(0, ids, every[: len(ids)])
            self._ids = to_device(ids.numpy(), weight.device)
            weight = weight.index_select(0, self._ids)
            bias = None if bias is None else bias[self._ids]
        # The distribution that label smoothing mixes in.
        self._uniform = weight.new_full((len(weight),), 1 / len(weight))
        if counts is not None:
            counts = to_device(counts.numpy(), weight.device)
            self._uniform = counts / counts.sum()
            bias = counts.log() + (0 if bias is None else bias)
        # A softmax ignores the mean row, and without it logits lose less to rounding in bf16.
        weight = weight - self._uniform @ weight
        if padding := -len(weight) % _COLUMN_MULTIPLE:
            weight = functional.pad(weight, (0, 0, 0, padding))
            bias = None if bias is None else functional.pad(bias, (0, padding))
        self._output = FrozenLinear(weight, bias, output.precision)
        # In 8 bits the many small probabilities would round to zero and bias the gradient.
        self._backward = FrozenLinear(weight, None, float_precision(output.precision))
        self._layer_gradients: tuple[Tensor, Tensor] | None = None
        fitting = _CHUNK_LOGITS[weight.device.type] // len(weight)
        self.chunk_rows = max(2, fitting // _CHUNK_ROW_MULTIPLE) * _CHUNK_ROW_MULTIPLE

    def __call__(self, states: Tensor, labels: Tensor, with_gradient: bool) -> Loss:
        count, columns = len(labels), len(self._uniform)
        padded = functional.pad(states, (0, 0, 0, -count % _PADDED_ROW_MULTIPLE))
        passing = _fused_exponentials if states.is_cpu else _exponentials
        dtype = activation_type(self._backward.precision)
        # The label's share is kept apart, or a confident token's gradient would cancel out.
        exponentials, label_logit, others = passing(
            self._output.product(padded), columns, labels, dtype
        )
        total = others + label_logit.exp()
        gradient = None
        if with_gradient:
            label_gradient = self._smoothing - others / total
            gradient = self._backward.transposed_product(exponentials)[:count].float().div_(total)
            gradient.addcmul_(label_gradient, self._output.weight.index_select(0, labels))
            if self._layer.weight.requires_grad:
                self._accumulate(
                    states, labels, exponentials[:count, :columns], total, label_gradient
                )
        return Loss((total.log() - label_logit).sum(), (label_logit == 0).sum(), gradient)

    def add_gradients(self) -> None:
        """Add the gradients of all chunks to those of the output layer, if that trains."""
        if self._layer_gradients is None:
            return
        parameters = (self._layer.weight, self._layer.bias)
        for parameter, own in zip(parameters, self._layer_gradients, strict=True):
            if parameter is not None:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
                if self._ids is None:
                    parameter.grad += own
                else:
                    parameter.grad.index_add_(0, self._ids, own)

    def _accumulate(
        self,
        states: Tensor,
        labels: Tensor,
        exponentials: Tensor,
        total: Tensor,
        label_gradient: Tensor,
    ) -> None:
        """Add one chunk to the gradients of the output layer's weight and bias.

        The logits' gradient is exponentials / total, plus `label_gradient` at the label, minus
        smoothing times the uniform distribution.
        """
        if self._layer_gradients is None:
            self._layer_gradients = (
                states.new_zeros(len(self._uniform), states.shape[1]),
                torch.zeros_like(self._uniform),
            )
        weight_gradient, bias_gradient = self._layer_gradients
        weight_gradient += exponentials.T @ (states / total).to(exponentials.dtype)
        weight_gradient.index_add_(0, labels, states * label_gradient)
        weight_gradient.addr_(self._uniform, states.sum(0), alpha=-self._smoothing)
        if self._layer.bias is None:
            return
        bias_gradient += total[:, 0].reciprocal() @ exponentials.float()
        bias_gradient.index_add_(0, labels, label_gradient[:, 0])
        bias_gradient.sub_(self._uniform, alpha=self._smoothing * len(states))


def _exponentials(
    logits: Tensor, columns: int, labels: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """Shift each row so that its highest logit is 0, and return e to all but the label's logit.

    Also return the label's shifted logit and the sum of the others' exponentials, [labels, 1].
    Rows after the labels are padding, as is all after the first `columns`.
    """
    at, logits = labels[:, None], logits.float()
    logits[:, columns:] = -torch.inf
    logits -= logits.amax(1, keepdim=True)
    label_logit = logits.gather(1, at)
    exponentials = logits.exp_().scatter_(1, at, 0.0)
    return exponentials.to(dtype), label_logit, exponentials[: len(at)].sum(1, keepdim=True)


def _fused_exponentials(
    logits: Tensor, columns: int, labels: Tensor, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor]:
    """Return what `_exponentials` does, in one pass on a CPU."""
    logits = logits.contiguous()
    exponentials = logits if logits.dtype == dtype else torch.empty_like(logits, dtype=dtype)
    exponentials[len(labels) :] = 0
    sums = torch.empty(2, len(labels))
    arrays = map(as_array, (labels, exponentials, *sums))
    run_on_threads(exponentiate, len(labels), as_array(logits), columns, *arrays)
    return exponentials, sums[0, :, None], sums[1, :, None]
