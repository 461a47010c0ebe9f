"""Print and save the results of the decremental recipe: a table, and learning curves."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from matplotlib.figure import Figure
from tabulate import tabulate

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.heat_map import save_figure
from onmt_modular.filtering.adaptability import BOTH, Adaptability
from onmt_modular.formats.lines import line_writer
from onmt_modular.recipes.decremental.models import TrainedModel
from onmt_modular.storage import read_json

_VERSION = 1
_RESULTS = "results.json"
_CURVES = "curves.png"


def refuse_foreign_results(folder: Path) -> None:
    """Refuse a folder where the table or the curves would replace files of someone else's."""
    existing = [path for path in (folder / _RESULTS, folder / _CURVES) if path.exists()]
    with suppress(ModularError):
        results = read_json(folder / _RESULTS)
        if isinstance(results, dict) and results.keys() >= {"format_version", "stages"}:
            return
    if existing:
        raise ModularError(
            f"{existing[0]} is not a result of this recipe. Move it, or set another `output`."
        )


@dataclass(frozen=True)
class Stage:
    """One corpus of the recipe, with its distance from the test set and its two models."""

    name: str
    pairs: int
    adaptability: Adaptability
    models: list[TrainedModel]  # forward and backward


@dataclass(frozen=True)
class Outcome:
    """The results of all stages. Printed, it is a table with a row for each."""

    stages: list[Stage]
    folder: Path

    def __str__(self) -> str:
        rows = []
        for stage in self.stages:
            distance, models = stage.adaptability.sides[BOTH], stage.models
            steps = " / ".join(dict.fromkeys(f"{model.steps:,}" for model in models))
            figures = [f"{distance.kld:.4f}", f"{distance.mmd:.4f}"]
            figures += [f"{model.bleu:.2f}" for model in models]
            rows.append([stage.name, f"{stage.pairs:,}", steps, *figures])
        last = self.stages[-1].models
        headers = ["stage", "pairs", "steps", "KLD", "MMD", *(f"BLEU {m.direction}" for m in last)]
        alignment = ["left"] + ["right"] * (len(headers) - 1)
        table = tabulate(rows, headers, disable_numparse=True, colalign=alignment)
        notes = [f"{model.direction}: {model.checkpoint}" for model in last]
        return "\n".join([table, "", *notes, f"Learning curves: {self.folder / _CURVES}"])

    def save(self) -> None:
        """Write the results as JSON, and plot each direction's BLEU against steps."""
        content = {"format_version": _VERSION, "stages": list(map(asdict, self.stages))}
        with line_writer(self.folder / _RESULTS) as writer:
            writer.write([json.dumps(content, indent=1, default=str)])
        figure = Figure(figsize=(10, 4), layout="constrained")
        for index, axes in enumerate(figure.subplots(1, 2)):
            for stage in self.stages:
                model = stage.models[index]
                axes.plot(list(model.curve), list(model.curve.values()), "o-", label=stage.name)
            axes.set(title=model.direction, xlabel="steps", ylabel="BLEU on valid")
            axes.set_xlim(left=0)
            axes.legend(loc="lower right")
        save_figure(figure, self.folder / _CURVES)
