"""Move a trained Trans part of the way back to its start, as far as is best on held-out text.

weights = start + factor * (trained - start)
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch

from onmt_modular.nn.modular import ModularModel
from onmt_modular.training.history import Scores, merit
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.trainer import Trainer
from onmt_modular.training.validation import Validation
from onmt_modular.weights.architecture import Arrays

_FACTORS = (0.8, 0.6, 0.4, 0.2, 0.1)


class _Interpolation:
    """Sets a model's Trans to any point between `start` and its present weights."""

    def __init__(self, model: ModularModel, start: Arrays) -> None:
        self._ends = [
            (parameter, torch.from_numpy(start[name]).to(model.device), parameter.detach().clone())
            for name, parameter in model.trans.named_parameters()
        ]

    @torch.no_grad()
    def set(self, factor: float) -> None:
        for parameter, start, trained in self._ends:
            parameter.copy_(torch.lerp(start, trained, factor))


@contextmanager
def swapped_trans(model: ModularModel, trans: Arrays) -> Iterator[None]:
    """Give the model's Trans these weights for a while."""
    interpolation = _Interpolation(model, trans)
    interpolation.set(0)
    yield
    interpolation.set(1)


def scale_back(
    trainer: Trainer,
    validation: Validation,
    options: TrainingOptions,
    start: Arrays,
    scores: tuple[Scores, Scores],
) -> float:
    """Scale the model's Trans back if the options say so, and return the factor.

    `scores` are those of the start and of the trained weights.
    """
    name: str = options.early_stopping_criteria[0]
    if name == "ppl" and options.label_smoothing:  # which raises the perplexity of a better model
        name = "accuracy"
    at_start, at_end = (merit(name, each[name]) for each in scores)
    if options.scale_back == "never" or (options.scale_back == "if_worse" and at_end >= at_start):
        return 1.0
    interpolation = _Interpolation(trainer.model, start)

    def merit_at(factor: float) -> float:
        interpolation.set(factor)
        return merit(name, validation.scores(trainer, only=name)[name])

    factor = best_factor(merit_at, at_start, at_end)
    interpolation.set(factor)
    return factor


def best_factor(merit_at: Callable[[float], float], at_start: float, at_end: float) -> float:
    """Return the factor with the highest merit, which is never below that of the start.

    Merit rises and then falls with the factor, so the search ends at the first fall.
    """
    best, highest = 1.0, at_end
    for factor in _FACTORS:
        found = merit_at(factor)
        if found > highest:
            best, highest = factor, found
        elif highest > at_start:
            break
    return best if highest > at_start else 0.0
