"""A run's validations and checkpoints so far, which decide when it stops and what it keeps."""

import math
from dataclasses import dataclass, field

from onmt_modular.training.saved_files import checkpoint_path

Scores = dict[str, float]

_LOWER_IS_BETTER = ("ppl", "TER")


def merit(name: str, score: float) -> float:
    """Return the score, negated where lower is better."""
    return -score if name in _LOWER_IS_BETTER else score


@dataclass
class History:
    """Checkpoints store these fields by name."""

    best_scores: Scores = field(default_factory=dict)  # negated where lower is better
    best_step: int | None = None
    stalls: int = 0  # validations since the last gain
    saved_steps: list[int] = field(default_factory=list)
    validations: list[tuple[int, Scores]] = field(default_factory=list)

    def record(self, step: int, criteria: Scores) -> bool:
        """Return whether this step is the new best, by the first criterion.

        A gain in any criterion renews the patience of early stopping.
        """
        gains = {}
        for name, score in criteria.items():
            signed = merit(name, score)
            if signed > self.best_scores.get(name, -math.inf):
                gains[name] = signed
        self.best_scores |= gains
        self.stalls = 0 if gains else self.stalls + 1
        if next(iter(criteria)) in gains:
            self.best_step = step
        return self.best_step == step

    def prune(self, save_model: str, keep: int) -> None:
        """Delete this run's checkpoints but for the last `keep` and the best."""
        if keep <= 0:
            return
        for step in self.saved_steps[:-keep]:
            if step != self.best_step:
                checkpoint_path(save_model, step).unlink(missing_ok=True)
                self.saved_steps.remove(step)
