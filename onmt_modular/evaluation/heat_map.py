"""Draw heat maps: of models by test sets, and of source words by target words."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import EvaluationReport
from onmt_modular.storage import StrPath, atomic_write
from onmt_modular.weights.architecture import Array

_MAX_LABELS = 100  # on an axis; in a longer sentence only some words are labelled
_MAX_LABEL_LENGTH = 30
_DARK_CELL = 0.6  # of the colour scale's end; text on a darker cell is white
_DPI = 150


def draw_heat_map(report: EvaluationReport, path: StrPath) -> None:
    """Draw each model's BLEU, coloured by its gain over the first model."""
    models, tests = report.models, report.tests
    cells = [[report.get(model, test) for test in tests] for model in models]
    gains = np.array([[cell.score for cell in row] for row in cells])
    gains -= gains[0].copy()
    limit = max(1.0, float(np.abs(gains).max()))
    # Sizes are in inches: a margin, plus room for each character of a label and for each cell.
    size = (3 + 0.08 * max(map(len, models)) + 0.9 * len(tests), 1.6 + 0.5 * len(models))
    figure = Figure(figsize=size, layout="constrained")
    axes = figure.subplots()
    image = axes.imshow(gains, cmap="RdBu", vmin=-limit, vmax=limit, aspect="auto")
    axes.set_xticks(range(len(tests)), tests, parse_math=False)
    axes.set_yticks(range(len(models)), models, parse_math=False)
    for (row, column), gain in np.ndenumerate(gains):
        colour = "white" if abs(gain) > _DARK_CELL * limit else "black"
        axes.text(column, row, str(cells[row][column]), ha="center", va="center", color=colour)
    axes.set_title("BLEU by model and test set")
    figure.colorbar(image, label="gain over the first row")
    save_figure(figure, path)


def draw_correlations(
    source: Sequence[str], target: Sequence[str], matrices: Mapping[str, Array], path: StrPath
) -> None:
    """Draw one [source words, target words] matrix for each setting, on one colour scale."""
    width, height = (1.5 + 0.25 * min(len(words), _MAX_LABELS) for words in (target, source))
    figure = Figure(figsize=(1 + width * len(matrices), height), layout="constrained")
    lowest, highest = np.min(list(matrices.values())), np.max(list(matrices.values()))
    for axes, name in zip(figure.subplots(1, len(matrices)), matrices, strict=True):
        image = axes.imshow(matrices[name], cmap="Blues", vmin=lowest, vmax=highest)
        for axis, words, rotation in ((axes.xaxis, target, 90), (axes.yaxis, source, 0)):
            ticks = range(0, len(words), math.ceil(len(words) / _MAX_LABELS))
            labels = [words[index][:_MAX_LABEL_LENGTH] for index in ticks]
            axis.set_ticks(ticks, labels, rotation=rotation, parse_math=False)
        axes.set_title(name)
    figure.colorbar(image, label="correlation")
    save_figure(figure, path)


def save_figure(figure: Figure, path: StrPath) -> None:
    """Save a figure in the format that the path's ending names, or else as PNG."""
    with atomic_write(path) as draft:
        try:
            figure.savefig(draft, dpi=_DPI, format=draft.suffix[1:] or "png")
        except ValueError as error:
            raise ModularError(f"{path}: {error}") from None
