"""Measure how far the output can be trusted: numbers, scores, tags, capitals and routing.

DATA holds de-en/ and markup/. FOLDER keeps the translations, so a second run reuses them. With
--released, a worktree of the first release translates the same files beside this one.
"""

import csv
import os
import re
import subprocess
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import click
from sacrebleu import BLEU, CHRF
from scipy.stats import spearmanr
from tabulate import tabulate

from onmt_modular import Translator, publish
from onmt_modular.formats.lines import line_writer, read_lines

TAG = re.compile(r"<(/?)(\w+)>")
SCORED_LINES = 500
CAPITALISED_LINES = 1000
COMMAND = [sys.executable, "-c", "from onmt_modular.app.cli import main; main()", "translate"]


@dataclass
class Runs:
    """Translates files with the command, once each."""

    data: Path
    folder: Path
    part: str
    released: Path | None

    def lines(self, corpus: str, language: str) -> list[str]:
        return list(read_lines(self.data / corpus / f"{self.part}.{language}.gz"))

    def translate(
        self, name: str, model: str, lines: list[str], *options: str, tree: Path | None = None
    ) -> list[str]:
        source, output = (self.folder / f"{name}.{self.part}.{ending}" for ending in ("in", "out"))
        if not output.exists():
            with line_writer(source) as writer:
                writer.write(lines)
            environment = os.environ | ({"PYTHONPATH": str(tree)} if tree else {})
            command = [*COMMAND, model, "-i", source, "-o", output, *options]
            subprocess.run(command, env=environment, cwd=self.folder, check=True)
        return list(read_lines(output))

    def review(self, name: str, model: str, lines: list[str]) -> list[dict[str, str]]:
        report = self.folder / f"{name}.{self.part}.tsv"
        translations = self.translate(name, model, lines, "--report", str(report))
        with open(report, encoding="utf-8-sig", newline="") as table:
            rows = list(csv.DictReader(table, dialect=csv.excel_tab))
        return [row | {"translation": text} for row, text in zip(rows, translations, strict=True)]


def bleu(translations: list[str], references: list[str], lowercase: bool = False) -> float:
    return float(BLEU(lowercase=lowercase).corpus_score(translations, [references]).score)


def loses_digits(source: str, translation: str) -> bool:
    """Whether a run of digits is gone. It shares nothing with the checks, and knows no words."""

    def runs(text: str) -> Counter[str]:
        return Counter(run.lstrip("0") for run in re.findall(r"\d+", text))

    def amounts(text: str) -> Counter[str]:
        return runs(re.sub(r"(?<=\d)[\s.,](?=\d{3}\b)", "", text))

    return bool(runs(source) - runs(translation)) and bool(amounts(source) - amounts(translation))


def numbers(runs: Runs) -> None:
    rows = []
    for domain in ("medical", "law"):
        sources, references = (runs.lines(f"de-en/{domain}", side) for side in ("en", "de"))
        reviews = runs.review(f"{domain}-auto", "en-de/auto", sources)
        systems = {"auto": [row["translation"] for row in reviews]}
        for model in ("auto", "base") if runs.released else ():
            name = f"released-{domain}-{model}"
            found = runs.translate(name, f"en-de/{model}", sources, tree=runs.released)
            systems[f"{model}, released"] = found
        for name, found in systems.items():
            lost = list(map(loses_digits, sources, found))
            rows.append([domain, name, len(sources), bleu(found, references), sum(lost)])
            if name == "auto":
                unflagged = [
                    r
                    for r, is_lost in zip(reviews, lost, strict=True)
                    if is_lost and not r["flags"]
                ]
                rows[-1] += [len(unflagged), sum(bool(row["flags"]) for row in reviews)]
                for row in unflagged:
                    print(f"Not flagged: {row['source']}\n  {row['translation']}")
    headers = ["set", "model", "lines", "BLEU", "lose digits", "of those, unflagged", "flagged"]
    print(tabulate(rows, headers, "github", floatfmt=".1f"))


def scores(runs: Runs) -> None:
    from onmt_modular.translation.engine_pool import EnginePool
    from onmt_modular.translation.lines import translate_lines
    from onmt_modular.translation.scoring import estimated_chrf
    from onmt_modular.translation.settings import Settings

    rows, engines = [], EnginePool(Settings())
    for domain, model in (("medical", "medical"), ("law", "law"), ("it", "it"), ("news", "base")):
        sources, references = (
            runs.lines(f"de-en/{domain}", side)[:SCORED_LINES] for side in ("en", "de")
        )
        found = translate_lines(
            sources, engines.engine(f"en-de/{model}"), fallback=lambda: engines.engine("en-de/base")
        )
        judged = [
            (best, text) for (best,), text in zip(found, references, strict=True) if best.candidates
        ]
        chrf = [CHRF().sentence_score(best.text, [text]).score for best, text in judged]
        by_search = [best.score for best, _ in judged]
        by_estimate = [estimated_chrf(best.candidates) for best, _ in judged]
        rows.append([domain, spearmanr(by_search, chrf)[0], spearmanr(by_estimate, chrf)[0]])
    print(
        tabulate(
            rows, ["Spearman with chrF", "mean log-probability", "score"], "github", floatfmt=".3f"
        )
    )


def tagged_text(line: str) -> dict[str, str]:
    """Return, for each name of a tag, all the text that such tags enclose."""
    opened, enclosed = [], []
    for tag in TAG.finditer(line):
        if not tag[1]:
            opened.append(tag)
        elif opened:
            start = opened.pop()
            enclosed.append((start.end(), start[2], TAG.sub("", line[start.end() : tag.start()])))
    names = {name for _, name, _ in enclosed}
    return {name: " ".join(t for _, each, t in sorted(enclosed) if each == name) for name in names}


def has_the_sources_tags(source: str, translation: str) -> bool:
    try:
        ElementTree.fromstring(f"<line>{translation}</line>")
    except ElementTree.ParseError:
        return False
    return Counter(TAG.findall(source)) == Counter(TAG.findall(translation))


def tags(runs: Runs) -> None:
    zoo, rows = runs.folder / "zoo", []
    if not zoo.exists():
        publish("google-t5/t5-small", "en-fr/base", zoo)
    for language in ("de", "fr"):
        sources, references = (
            runs.lines(f"markup/en-{language}", side) for side in ("en", language)
        )
        bare_sources, bare_references = (
            [TAG.sub("", line) for line in side] for side in (sources, references)
        )
        inputs = {"markup": (sources, None), "bare": (bare_sources, None)}
        if runs.released:
            inputs["released-markup"] = (sources, runs.released)
        for name, (lines, tree) in inputs.items():
            found = runs.translate(
                f"{name}-{language}", f"en-{language}/base", lines, "--zoo", str(zoo), tree=tree
            )
            rows.append(
                [language, name, bleu([TAG.sub("", line) for line in found], bare_references)]
            )
            if lines is sources:
                pairs = [
                    (tagged_text(line).get(tag, ""), text)
                    for line, reference in zip(found, references, strict=True)
                    for tag, text in tagged_text(reference).items()
                ]
                ours, theirs = zip(*pairs, strict=True)
                valid = [
                    has_the_sources_tags(*pair)
                    for pair in zip(sources, found, strict=True)
                    if "<" in pair[0]
                ]
                rows[-1] += [
                    f"{sum(valid)} of {len(valid)}",
                    CHRF().corpus_score(ours, [theirs]).score,
                ]
    headers = ["language", "input", "BLEU without tags", "well-formed", "chrF inside tags"]
    print(tabulate(rows, headers, "github", floatfmt=".2f"))


def capitals(runs: Runs) -> None:
    sources, references = (
        runs.lines("de-en/news", side)[:CAPITALISED_LINES] for side in ("en", "de")
    )
    folded = [line.upper() for line in references]  # so that ß and SS are the same
    for name, lines in (("news", sources), ("news-capitals", [line.upper() for line in sources])):
        found = [line.upper() for line in runs.translate(name, "en-de/base", lines)]
        print(f"{name}: case-blind BLEU {bleu(found, folded, lowercase=True):.1f}")


def routing(runs: Runs) -> None:
    router = Translator("en-de/auto")
    for domain in ("conversation", "subtitles", "news", "medical", "law", "it", "bible"):
        print(domain, Counter(router.route(runs.lines(f"de-en/{domain}", "en"))).most_common())


MEASURES = {each.__name__: each for each in (numbers, scores, tags, capitals, routing)}


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("folder", type=Path)
@click.argument("measures", nargs=-1, type=click.Choice(list(MEASURES)))
@click.option("--part", default="test", help="test or valid.")
@click.option("--released", type=Path, help="A worktree of the first release.")
def main(
    data: Path, folder: Path, measures: tuple[str, ...], part: str, released: Path | None
) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    runs = Runs(data.resolve(), folder.resolve(), part, released and released.resolve())
    for name in measures or MEASURES:
        MEASURES[name](runs)


if __name__ == "__main__":
    main()
