"""Show the progress of training: a bar on a terminal, log lines, and TensorBoard curves."""

import logging
import math
import time
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

logger = logging.getLogger("onmt")

_LARGEST_LOG_PERPLEXITY = 100  # `math.exp` raises an error on a huge loss


@dataclass
class Totals:
    """Sums over target tokens."""

    cross_entropy: float = 0.0
    correct: float = 0.0
    tokens: int = 0

    def add(self, other: "Totals") -> None:
        self.cross_entropy += other.cross_entropy
        self.correct += other.correct
        self.tokens += other.tokens

    def scores(self) -> dict[str, float]:
        mean = min(self.cross_entropy / self.tokens, _LARGEST_LOG_PERPLEXITY)
        return {"ppl": math.exp(mean), "accuracy": 100 * self.correct / self.tokens}


class Progress:
    """Reports the mean scores and speed since the last line of the log."""

    def __init__(self, step: int, steps: int, report_every: int, tensorboard: Any = None) -> None:
        """`tensorboard` is a `SummaryWriter`, if wanted."""
        self._steps, self._report_every, self._tensorboard = steps, report_every, tensorboard
        self._first_step = step
        # With `disable=None`, tqdm draws only on a terminal.
        shown = logger.isEnabledFor(logging.INFO)
        self._bar = tqdm(total=steps, initial=step, unit="step", disable=None if shown else True)
        self._totals, self._seconds = Totals(), 0.0
        self._started = time.perf_counter()

    def count_step(self, seconds: float) -> None:
        self._seconds += seconds
        self._bar.update()

    def is_line_due(self, step: int) -> bool:
        return step % self._report_every == 0 or step == self._steps

    def report_totals(self, step: int, epoch: int, rate: float, totals: Totals) -> None:
        """Take the totals of the steps since the last call, and log a line if one is due."""
        self._totals.add(totals)
        scores, speed = self._totals.scores(), self._totals.tokens / self._seconds
        self._bar.set_postfix_str(f"ppl {scores['ppl']:.2f}, {speed:.0f} tok/s", refresh=False)
        if self.is_line_due(step):
            elapsed = time.perf_counter() - self._started
            left = elapsed / (step - self._first_step) * (self._steps - step)
            self.log(
                f"Step {step}/{self._steps}; epoch {epoch + 1}; {_listed(scores)}; "
                f"lr {rate:.2g}; {speed:.0f} target tok/s; {elapsed:.0f} s; {left:.0f} s left"
            )
            self._plot("train", step, scores)
            self._totals, self._seconds = Totals(), 0.0

    def report_validation(self, step: int, scores: dict[str, float]) -> None:
        self.log(f"Validation at step {step}: {_listed(scores)}")
        self._plot("valid", step, scores)

    def report_outcome(self, start: dict[str, float], result: dict[str, float]) -> None:
        changes = "; ".join(f"{name} {start[name]:.2f} -> {result[name]:.2f}" for name in result)
        self.log(f"On valid, from the start to the result: {changes}")

    def log(self, message: str) -> None:
        with tqdm.external_write_mode():
            logger.info(message)

    def close(self) -> None:
        self._bar.close()
        if self._tensorboard is not None:
            self._tensorboard.close()

    def _plot(self, section: str, step: int, scores: dict[str, float]) -> None:
        if self._tensorboard is not None:
            for name, value in scores.items():
                self._tensorboard.add_scalar(f"{section}/{name}", value, step)


def _listed(scores: dict[str, float]) -> str:
    return "; ".join(f"{name} {value:.2f}" for name, value in scores.items())
