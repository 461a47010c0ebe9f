"""Take one optimizer step, or compute the loss of a validation set."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from onmt_modular.errors import ModularError
from onmt_modular.nn.batch import Batch, Example, Ids
from onmt_modular.nn.gram import gram_loss
from onmt_modular.nn.layout import Layout, to_device
from onmt_modular.nn.loss import FusedLoss
from onmt_modular.nn.modular import ModularModel
from onmt_modular.training.encoder_cache import EncoderCache
from onmt_modular.training.optimizers import ScaledOptimizer
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.processes import sum_across_processes
from onmt_modular.training.progress import Totals

# A shortlist is used only if text of the domain would hardly ever fall outside it.
_MAX_UNSEEN_SHARE = 0.02
_NORM_EPSILON = 1e-6  # as in torch's own gradient clipping
_BYTES_PER_MB = 1 << 20
_DIVERGED = "Training diverged: the loss is not finite. Lower learning_rate."


class Trainer:
    """A model with its loss, its optimizer and the cache of its encoder's outputs."""

    def __init__(
        self,
        model: ModularModel,
        options: TrainingOptions,
        shortlist: Tensor | None,
        forced_labels: int = 0,
        as_source: Callable[[Ids], Ids] | None = None,
    ) -> None:
        """`shortlist` holds the output ids that the loss covers, or is None for all.

        The first `forced_labels` of a target are given at translation, so they are not learnt.
        `as_source` turns a target into Enc's input, which the Gram loss needs.
        """
        self.model, self._options = model, options
        self._forced_labels = forced_labels
        self._as_source = as_source
        self.optimizer = ScaledOptimizer(model, options)
        self.cache = EncoderCache(model, options.encoder_cache_mb * _BYTES_PER_MB)
        sampled = not options.full_softmax and model.device.type == "cpu"  # a GPU would gain little
        self._loss = FusedLoss(model.output, options.label_smoothing, shortlist, sampled)
        # The fields of `Totals` and the gradients' norm, summed over the steps not yet read.
        self._unread = torch.zeros(4, dtype=torch.float64, device=model.device)

    def step(self, batches: Sequence[Sequence[Example]], rate: float) -> None:
        """Update on the mean loss per token of these batches and those of the other ranks.

        It reads nothing back from the device, so a GPU's queue stays full. See `take_totals`.
        """
        self.model.train()
        sums = torch.zeros(3, device=self.model.device)  # the fields of `Totals`
        for examples in batches:
            batch = Batch(examples, self.model.device)
            transferred, states, labels = self._forward(batch)
            loss = self._loss(states, labels)
            assert loss.gradient is not None
            outputs, gradients = [states], [loss.gradient]
            if self._options.gram_weight:
                outputs.append(self._gram_loss(batch, transferred))
                gradients.append(sums.new_full((), self._options.gram_weight))
            torch.autograd.backward(outputs, gradients)
            sums += torch.stack([loss.cross_entropy, loss.correct, sums.new_full((), len(states))])
        self._reduce_and_clip(sums)
        try:
            self.optimizer.step(rate)
        except torch.linalg.LinAlgError:  # Shampoo was given gradients that are not finite
            raise ModularError(_DIVERGED) from None

    def take_totals(self) -> Totals:
        """Return the sums of the steps since the last call. Raise an error if they diverged."""
        cross_entropy, correct, tokens, norms = self._unread.tolist()
        self._unread.zero_()
        if not math.isfinite(cross_entropy + norms):
            raise ModularError(_DIVERGED)
        return Totals(cross_entropy, correct, int(tokens))

    def _reduce_and_clip(self, sums: Tensor) -> None:
        """Sum the gradients over all processes, divide them by the tokens, and clip their norm."""
        parameters = list(self.model.parameters())
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        sum_across_processes([sums, *gradients])
        sums = sums.double()
        tokens = sums[-1]
        flat = (gradient.reshape(-1) for gradient in gradients)
        norm = torch.stack([each @ each for each in flat]).sum().sqrt().double() / tokens
        self._unread += torch.cat([sums, norm[None]])
        # One pass takes the mean and clips, since a large model's gradients do not fit the cache.
        clipping = ((self._options.max_grad_norm or math.inf) / (norm + _NORM_EPSILON)).clamp_max(1)
        torch._foreach_mul_(gradients, (clipping / tokens).float())

    @torch.no_grad()
    def evaluate(self, batches: Sequence[Sequence[Example]]) -> Totals:
        """Return the exact loss of these batches, over the whole vocabulary."""
        self.model.eval()
        sums = torch.zeros(2, dtype=torch.float64, device=self.model.device)
        tokens = 0
        for examples in batches:
            _, states, labels = self._forward(Batch(examples, self.model.device))
            loss = self._loss(states, labels, exact=True)
            sums += torch.stack([loss.cross_entropy, loss.correct])
            tokens += len(labels)
        cross_entropy, correct = sums.tolist()
        return Totals(cross_entropy, correct, tokens)

    def _forward(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """Return Trans's output, and Dec's states with the labels that they should give."""
        encoded = self.cache.encode(batch.sources, batch.source_layout)
        transferred = self.model.transfer(encoded, batch.source_layout)
        states, labels = self.model(batch, transferred), batch.labels
        if self._forced_labels:
            # Found on the host, since a mask on the device would have to be counted there.
            positions = np.concatenate([np.arange(len(each) - 1) for each in batch.targets])
            rows = np.flatnonzero(positions >= self._forced_labels)
            states, labels = states.index_select(0, to_device(rows, states.device)), labels[rows]
        return transferred, states, labels

    def _gram_loss(self, batch: Batch, transferred: Tensor) -> Tensor:
        """Compare Trans's output for the sources with the bare encoder's for the targets."""
        assert self._as_source is not None
        targets = [self._as_source(target) for target in batch.targets]
        layout = Layout([len(target) for target in targets], batch.cuts, self.model.device)
        wanted = self.model.without_trans(self.cache.encode(targets, layout))
        return gram_loss((batch.source_layout, transferred), (layout, wanted))


def target_shortlist(sample: Sequence[Example], device: torch.device) -> Tensor | None:
    """Return the ids in a sample's targets, or None if other text would often need more."""
    counts = np.bincount([token for _, target in sample for token in target[1:]] or [0])
    # Good-Turing: unseen tokens are about as likely as those seen once.
    if np.count_nonzero(counts == 1) > _MAX_UNSEEN_SHARE * counts.sum():
        return None
    return torch.from_numpy(np.flatnonzero(counts)).to(device)
