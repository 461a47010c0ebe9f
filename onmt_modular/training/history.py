"""What a run remembers of its validations and checkpoints: when to stop, and what to keep."""

from dataclasses import dataclass, field

from onmt_modular.training.saved_files import checkpoint_path

_LOWER_IS_BETTER = ("ppl", "TER")


@dataclass
class History:
    best_scores: dict[str, float] = field(default_factory=dict)
    best_step: int | None = None
    stalls: int = 0
    saved_steps: list[int] = field(default_factory=list)
    validations: list[tuple[int, dict[str, float]]] = field(default_factory=list)

    def record(self, step: int, scores: dict[str, float]) -> bool:
        """Whether this step is the new best, by the first score. Any gain renews the patience."""
        signed = {name: -v if name in _LOWER_IS_BETTER else v for name, v in scores.items()}
        gains = {n: v for n, v in signed.items() if v > self.best_scores.get(n, float("-inf"))}
        self.best_scores |= gains
        self.stalls = 0 if gains else self.stalls + 1
        if next(iter(scores)) in gains:
            self.best_step = step
        return self.best_step == step

    def prune(self, save_model: str, keep: int) -> None:
        """Delete this run's checkpoints but for the last `keep` and the best."""
        for step in self.saved_steps[:-keep] if keep > 0 else []:
            if step != self.best_step:
                checkpoint_path(save_model, step).unlink(missing_ok=True)
                self.saved_steps.remove(step)
