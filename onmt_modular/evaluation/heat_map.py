"""A report as a picture: each model's BLEU, coloured by its gain over the first model."""

import numpy as np
from matplotlib.figure import Figure

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import Report
from onmt_modular.storage import StrPath, whole_file


def draw_heat_map(report: Report, path: StrPath) -> None:
    models, tests = report.models, report.tests
    cells = [[report.get(model, test) for test in tests] for model in models]
    gains = np.array([[cell.score for cell in row] for row in cells])
    gains -= gains[0].copy()
    reach = max(1.0, float(np.abs(gains).max()))
    size = (3 + 0.08 * max(map(len, models)) + 0.9 * len(tests), 1.6 + 0.5 * len(models))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(gains, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto")
    axes.set_xticks(range(len(tests)), tests, parse_math=False)
    axes.set_yticks(range(len(models)), models, parse_math=False)
    for (row, column), gain in np.ndenumerate(gains):
        colour = "white" if abs(gain) > 0.6 * reach else "black"
        axes.text(column, row, str(cells[row][column]), ha="center", va="center", color=colour)
    axes.set_title("BLEU by model and test set")
    figure.colorbar(image, label="gain over the first row")
    with whole_file(path) as draft:
        try:
            figure.savefig(draft, dpi=150, format=draft.suffix[1:] or "png")
        except ValueError as error:
            raise ModularError(f"{path}: {error}") from None
