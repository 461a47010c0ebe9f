"""One update of Trans, and the loss of a validation set."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, distributed

from onmt_modular.errors import ModularError
from onmt_modular.hardware import reuse_freed_memory
from onmt_modular.nn.batch import Batch, Example
from onmt_modular.nn.loss import FusedLoss
from onmt_modular.nn.modular import ModularModel
from onmt_modular.training.encoder_cache import EncoderCache
from onmt_modular.training.optimizers import ScaledOptimizer
from onmt_modular.training.progress import Totals
from onmt_modular.training.recipe import Recipe

# A shortlist is used only if text of the domain would hardly ever fall outside it.
_MAX_UNSEEN_SHARE = 0.02


class Trainer:
    def __init__(self, model: ModularModel, recipe: Recipe, shortlist: Tensor | None) -> None:
        reuse_freed_memory()
        self.model = model
        self.optimizer = ScaledOptimizer(model, recipe)
        self.cache = EncoderCache(model, recipe.encoder_cache_mb << 20)
        self._max_grad_norm = recipe.max_grad_norm
        self._loss = FusedLoss(model.output, recipe.label_smoothing, shortlist)

    def step(self, batches: Sequence[Sequence[Example]], rate: float) -> Totals:
        """Update on the mean loss per token of these batches and those of the other ranks."""
        self.model.train()
        sums = torch.zeros(3, device=self.model.device)
        for examples in batches:
            batch = Batch(examples, self.model.device)
            states = self.model(batch, self.cache.encode(batch))
            loss = self._loss(states, batch.labels)
            states.backward(loss.gradient)
            sums += torch.stack([loss.cross_entropy, loss.correct, sums.new_tensor(len(states))])
        parameters = list(self.model.parameters())
        gradients = [parameter.grad for parameter in parameters if parameter.grad is not None]
        if distributed.is_initialized():
            for tensor in (sums, *gradients):
                distributed.all_reduce(tensor)
        cross_entropy, correct, tokens = sums.tolist()
        torch._foreach_div_(gradients, tokens)
        norm = torch.nn.utils.clip_grad_norm_(parameters, self._max_grad_norm or float("inf"))
        if not torch.isfinite(norm + cross_entropy):
            raise ModularError("Training diverged: the loss is not finite. Lower learning_rate.")
        self.optimizer.step(rate)
        return Totals(cross_entropy, correct, int(tokens))

    @torch.no_grad()
    def evaluate(self, batches: Sequence[Sequence[Example]]) -> Totals:
        self.model.eval()
        totals = Totals()
        for examples in batches:
            batch = Batch(examples, self.model.device)
            loss = self._loss(self.model(batch, self.cache.encode(batch)), batch.labels, exact=True)
            totals.add(Totals(float(loss.cross_entropy), float(loss.correct), len(batch.labels)))
        return totals


def target_shortlist(sample: Sequence[Example], device: torch.device) -> Tensor | None:
    """The ids in a sample's targets, or None if the sample is too small to vouch for them."""
    counts = np.bincount([token for _, target in sample for token in target[1:]] or [0])
    # Good-Turing: unseen tokens are about as likely as those seen once.
    if np.count_nonzero(counts == 1) > _MAX_UNSEEN_SHARE * counts.sum():
        return None
    return torch.from_numpy(np.flatnonzero(counts)).to(device)
