"""What a training run returns: its checkpoints and their scores."""

from dataclasses import dataclass, replace
from pathlib import Path

from tabulate import tabulate

from onmt_modular.errors import ModularError
from onmt_modular.training.history import History, Scores
from onmt_modular.training.saved_files import checkpoint_path, saved_files
from onmt_modular.weights.stored.torch_files import check_checksums


@dataclass(frozen=True)
class ScoredCheckpoint:
    path: Path
    step: int
    scores: Scores  # on the valid corpus; empty if that step was not validated


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of a run. Printed, it is a table of the checkpoints."""

    checkpoints: list[ScoredCheckpoint]  # those still on disk, by rising step
    best: Path  # by the first of `early_stopping_criteria`; the last, without a valid corpus
    validations: dict[int, Scores]  # by step, whether or not its checkpoint was kept
    was_done: bool = False  # the run had ended before, so nothing was trained now

    @classmethod
    def of(cls, save_model: str, history: History) -> "TrainingResult":
        """Describe a run that has ended."""
        validations = dict(history.validations)
        checkpoints = []
        for step in sorted({*history.saved_steps, history.best_step or history.saved_steps[-1]}):
            path = checkpoint_path(save_model, step)
            if path.is_file():
                checkpoints.append(ScoredCheckpoint(path, step, validations.get(step, {})))
        best = next((c for c in checkpoints if c.step == history.best_step), checkpoints[-1])
        return cls(checkpoints, best.path, validations)

    @classmethod
    def of_finished_run(cls, save_model: str) -> "TrainingResult | None":
        """Describe the run in `save_model`, if it has ended and its last checkpoint is sound."""
        last = next((file for file in saved_files(save_model) if file.is_last), None)
        if last is None:
            return None
        try:
            check_checksums(last.path)
        except ModularError:
            return None
        return replace(cls.of(save_model, History(**last.state["history"])), was_done=True)

    @property
    def last(self) -> Path:
        return self.checkpoints[-1].path

    def __str__(self) -> str:
        names = list(dict.fromkeys(name for each in self.checkpoints for name in each.scores))
        rows = []
        for each in self.checkpoints:
            scores = [f"{each.scores[name]:.2f}" if name in each.scores else "" for name in names]
            is_best = each.path == self.best and each.scores
            rows.append([each.step, *scores, f"{each.path} (best)" if is_best else each.path])
        alignment = ["right"] * (1 + len(names)) + ["left"]
        headers = ["step", *names, "checkpoint"]
        return str(tabulate(rows, headers, disable_numparse=True, colalign=alignment))
