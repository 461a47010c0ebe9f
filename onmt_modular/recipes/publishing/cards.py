"""The Markdown card of a zoo entry, made from its description."""

import json
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from onmt_modular.evaluation.scores import Report
from onmt_modular.zoo.entry import CARD, DESCRIPTION

_RECIPE_ROWS = (
    *("trans_layers", "batch_size", "batch_type", "optim", "learning_rate", "decay_method"),
    *("warmup_steps", "dropout", "label_smoothing", "seed"),
)


def write_description(name: str, description: Mapping[str, Any], folder: Path) -> None:
    """For programs, and as a card for people."""
    text = json.dumps(description, indent=1, ensure_ascii=False)
    (folder / DESCRIPTION).write_text(text + "\n", encoding="utf-8")
    (folder / CARD).write_text(card(name, description), encoding="utf-8")


def card(name: str, description: Mapping[str, Any]) -> str:
    backbone = description["backbone"]
    revision = f" at revision {backbone['revision']}" if backbone["revision"] else ""
    is_local = os.path.isabs(backbone["name"]) or backbone["name"].startswith("~")
    shown_name = Path(backbone["name"]).name if is_local else backbone["name"]
    parts = [
        f"# {name}",
        _text(description["summary"]),
        _usage(name, description),
        "## Backbone",
        f"{_text(shown_name + revision)}, with content hash `{backbone['sha256'][:16]}`.",
        "## Data",
        _table(
            [("Corpus", "Pairs", "Weight")]
            + [(c["name"], f"{c['pairs']:,}", c["weight"]) for c in description["data"]]
        ),
        f"Credit: {_text(description['credit'])}",
        f"Terms: {_text(description['terms'])}",
    ]
    if recipe := description["recipe"]:
        shown = _RECIPE_ROWS[bool(recipe["options"].get("train_backbone")) :]
        rows = [(option, recipe["options"][option]) for option in shown]
        rows += [("steps", recipe["step"]), ("precision", recipe["precision"])]
        rows += [("minutes of training steps", f"{recipe['seconds'] / 60:.1f}")]
        parts += ["## Recipe", _table([("Option", "Value"), *rows])]
    if description["scores"]:
        report = Report.from_dict(description["scores"])
        header = ("Test set", "Lines", *report.models)
        lines = {score.test: score.lines for score in report.scores}
        cells = [
            (test, f"{lines[test]:,}", *(report.cell(model, test) for model in report.models))
            for test in report.tests
        ]
        notes = "\n".join(f"- {_text(note)}" for note in report.notes())
        parts += ["## Scores", _table([header, *cells]), notes]
    return "\n\n".join(parts) + "\n"


def _usage(name: str, description: Mapping[str, Any]) -> str:
    if description["probes"] is None:  # it has only learnt to denoise
        return f"```yaml\nbackbone: {name}\n```"
    return f"```sh\nonmt_modular translate {name} -i input.txt -o output.txt\n```"


def _table(rows: Iterable[Iterable[object]]) -> str:
    header, *body = ([_text(cell) for cell in row] for row in rows)
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *body))


def _text(value: object) -> str:
    """On one line, and never read as markup."""
    return re.sub(r"[\\`*\[\]<>|&#]|\b_|_\b", r"\\\g<0>", " ".join(str(value).split()))
