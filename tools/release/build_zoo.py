"""Publish the built-in zoo from checkpoints of `yaml_configs/`, with scores for cards and routing.

Run it where the configs are run, after training each. Every model translates every test set.
"""

import shutil
from functools import partial
from pathlib import Path
from typing import Any

import click
import yaml

from onmt_modular import TestSet, Translator, evaluate, publish
from onmt_modular.evaluation.heat_map import draw_heat_map
from onmt_modular.evaluation.scores import EvaluationReport, compare
from onmt_modular.recipes.publishing.cards import write_description
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.editing import new_version, remove_versions
from tools import ROOT
from tools.scoring import read_test_set, subsample

ZOO = ROOT / "zoo"
BASE = "en-de/base"
AUTO = "en-de/auto"


def publish_all(entries: dict[str, Any]) -> None:
    for name, entry in entries.items():
        texts = {key: entry[key] for key in ("summary", "credit", "terms")}
        if name == BASE:
            data = (f"{entry['folder']}/train.en.gz", f"{entry['folder']}/train.de.gz")
            model = entry["backbone"]
            texts["data"] = data
        else:
            config = yaml.safe_load((ROOT / entry["config"]).read_bytes())
            model = f"{config['save_model']}_step_{entry.get('step', config['train_steps'])}.pt"
        publish(model, name, ZOO, **texts)
        keep_only_current(name)


def keep_only_current(name: str) -> None:
    """Remove an entry's earlier versions, which would only make the package larger."""
    others = ZooCatalog([ZOO]).find(name).listing.others
    remove_versions(ZOO, name, [listing.version for listing in others])


def record_scores(reports: dict[str, EvaluationReport]) -> None:
    """Write each model's scores into its description and its card."""
    for name, report in reports.items():
        entry = ZooCatalog([ZOO]).find(name)
        with new_version(ZOO, name, entry.listing.kind, entry.listing.summary) as folder:
            shutil.copytree(ZOO / name, folder, dirs_exist_ok=True)
            write_description(name, entry.description | {"scores": report.to_dict()}, folder)
        keep_only_current(name)


def score_de_en(entries: dict[str, Any], foreign_lines: int) -> None:
    """Score the German-English models, which have no `base` to compare with and no routing."""
    reports = {}
    for name, entry in entries.items():
        tests = [read_test_set(Path(entry["folder"]), "de", "en")]
        tests += [
            subsample(read_test_set(Path(f), "de", "en"), foreign_lines) for f in entry["also_test"]
        ]
        reports[name] = evaluate([name], tests, zoos=[ZOO])
        print(reports[name], end="\n\n", flush=True)
    record_scores(reports)


def score_en_de(entries: dict[str, Any], foreign_lines: int) -> None:
    """Score each English-German model and the router against `base`, and draw the heat map."""
    tests = {
        name: read_test_set(Path(entry["folder"]), "en", "de") for name, entry in entries.items()
    }
    translator = Translator(None, zoos=[ZOO])
    translated: dict[str, dict[str, str]] = {name: {} for name in entries}

    def translate(name: str, lines: list[str]) -> list[str]:
        """Translate each line once for each model, so that systems differ by routing alone."""
        routed = list(zip(translator.route(lines, name), lines, strict=True))
        for model, done in translated.items():
            new = [line for route, line in routed if route == model and line not in done]
            done.update(zip(new, translator.translate(new, model), strict=True))
        return [translated[route][line] for route, line in routed]

    def report(models: list[str], chosen: list[TestSet]) -> EvaluationReport:
        scores = []
        for test in chosen:
            outputs = {model: translate(model, list(test.sources)) for model in models}
            scores += compare(outputs, test, "de")
        return EvaluationReport(scores, translator.beam)

    part = partial(subsample, lines=foreign_lines)

    reports = {BASE: report([BASE], list(tests.values()))}
    for name in [name for name in entries if name != BASE]:
        others = [part(test) for owner, test in tests.items() if owner != name]
        reports[name] = report([BASE, name], [tests[name], *others])
        print(reports[name], end="\n\n", flush=True)
    draw_heat_map(report(list(entries), [*map(part, tests.values())]), ROOT / "docs/zoo.png")
    print(report([BASE, AUTO], list(tests.values())), end="\n\n")
    mixed = TestSet(
        "all five",
        [line for test in tests.values() for line in test.sources],
        [line for test in tests.values() for line in test.references],
    )
    right = [line for name, test in tests.items() for line in translate(name, [*test.sources])]
    outputs = {name: translate(name, list(mixed.sources)) for name in (AUTO, BASE)}
    print(
        EvaluationReport(compare({"always right": right, **outputs}, mixed, "de"), translator.beam)
    )
    record_scores(reports)


@click.command(help=__doc__)
@click.argument("direction", type=click.Choice(["en-de", "de-en"]))
@click.option("--foreign-lines", default=100, help="Test lines of the domains not a module's own.")
@click.option("--scores-only", is_flag=True, help="Score what is published; needs no checkpoints.")
def main(direction: str, foreign_lines: int, scores_only: bool) -> None:
    entries = yaml.safe_load((ROOT / "yaml_configs/zoo.yaml").read_bytes())
    entries = {name: entry for name, entry in entries.items() if name.startswith(direction)}
    if not scores_only:
        publish_all(entries)
    if direction == "de-en":
        score_de_en(entries, foreign_lines)
    else:
        score_en_de(entries, foreign_lines)


if __name__ == "__main__":
    main()
