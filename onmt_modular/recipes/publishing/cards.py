"""Write a zoo entry's description, and the Markdown card that is made from it."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from onmt_modular.evaluation.scores import EvaluationReport
from onmt_modular.zoo.entry import CARD, DESCRIPTION

_RECIPE_ROWS = (
    "batch_size",
    "batch_type",
    "optim",
    "learning_rate",
    "decay_method",
    "warmup_steps",
    "dropout",
    "label_smoothing",
    "seed",
)
_HASH_DIGITS_SHOWN = 16


def write_description(name: str, description: Mapping[str, Any], folder: Path) -> None:
    """Write the description as JSON for programs, and as a card for people."""
    text = json.dumps(description, indent=1, ensure_ascii=False)
    (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")
    (folder / CARD).write_text(card(name, description), encoding="utf-8")


def card(name: str, description: Mapping[str, Any]) -> str:
    """Return the entry's card in Markdown."""
    corpora = [(each["name"], f"{each['pairs']:,}", each["weight"]) for each in description["data"]]
    parts = [
        f"# {name}",
        _escape(description["summary"]),
        _usage(name, description),
        "## Backbone",
        _backbone_line(description["backbone"]),
        "## Data",
        _table([("Corpus", "Pairs", "Weight"), *corpora]),
        f"Credit: {_escape(description['credit'])}",
        f"Terms: {_escape(description['terms'])}",
    ]
    if description["recipe"]:
        parts += ["## Recipe", _recipe_table(description["recipe"])]
    if description["scores"]:
        report = EvaluationReport.from_dict(description["scores"])
        notes = "\n".join(f"- {_escape(note)}" for note in report.notes())
        parts += ["## Scores", _score_table(report), notes]
    return "\n\n".join(parts) + "\n"


def _backbone_line(backbone: Mapping[str, Any]) -> str:
    name = backbone["name"]
    if os.path.isabs(name) or name.startswith("~"):
        name = Path(name).name
    if backbone["revision"]:
        name += f" at revision {backbone['revision']}"
    return f"{_escape(name)}, with content hash `{backbone['sha256'][:_HASH_DIGITS_SHOWN]}`."


def _recipe_table(recipe: Mapping[str, Any]) -> str:
    options = recipe["options"]
    shown = _RECIPE_ROWS if options.get("train_backbone") else ("trans_layers", *_RECIPE_ROWS)
    rows = [(option, options[option]) for option in shown]
    rows += [("steps", recipe["step"]), ("precision", recipe["precision"])]
    rows += [("minutes of training steps", f"{recipe['seconds'] / 60:.1f}")]
    return _table([("Option", "Value"), *rows])


def _score_table(report: EvaluationReport) -> str:
    lines = {score.test: score.lines for score in report.scores}
    rows = [
        (test, f"{lines[test]:,}", *(report.cell(model, test) for model in report.models))
        for test in report.tests
    ]
    return _table([("Test set", "Lines", *report.models), *rows])


def _usage(name: str, description: Mapping[str, Any]) -> str:
    if description["probes"] is None:  # it has only learnt to denoise
        return f"```yaml\nbackbone: {name}\n```"
    return f"```sh\nonmt_modular translate {name} -i input.txt -o output.txt\n```"


def _table(rows: Iterable[Iterable[object]]) -> str:
    header, *body = ([_escape(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _escape(value: object) -> str:
    """Return the value on one line, with Markdown's special characters escaped."""
    return re.sub(r"[\\`*\[\]<>|&#]|\b_|_\b", r"\\\g<0>", " ".join(str(value).split()))
