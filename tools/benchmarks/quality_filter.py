"""The quality filter on newstest2014 with a quarter of its pairs spoilt, and on ParaCrawl.

Times are of whole commands. The peer translates every source greedily, tuned for these cores.
ParaCrawl's AUC is not printed, since the weights were fitted on it: see fit_quality.py.
"""

import sys
import tempfile
from pathlib import Path

import click
import numpy as np
from tabulate import tabulate

from onmt_modular.export.composing import composed_folder
from onmt_modular.formats.lines import line_writer, read_lines, read_pairs
from onmt_modular.hardware import available_cores
from onmt_modular.zoo.catalog import ZooCatalog
from tools.common import ROOT, SCRIPTS, auc, filter_scores, measured
from tools.data.corruption import CLEAN, KINDS, spoil

FORWARD, BACKWARD = ("--forward", "en-de/base"), ("--backward", "de-en/general")
SETTINGS = {
    "forward": FORWARD,
    "backward": BACKWARD,
    "both": FORWARD + BACKWARD,
    "levenshtein": (*FORWARD, *BACKWARD, "--method", "levenshtein"),
}


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--setting", "chosen", multiple=True, default=("forward", "backward", "both"))
def main(data: Path, chosen: tuple[str, ...]) -> None:
    base, _ = (composed_folder(name, ZooCatalog()) for _, name in (FORWARD, BACKWARD))
    news = spoil(list(read_pairs(*(data / f"de-en/news/test.{s}.gz" for s in ("en", "de")))), 0.25)
    crawl = [data / f"quality/paracrawl/labelled.{side}.gz" for side in ("en", "de")]
    kinds, rows = np.array([kind for _, _, kind in news]), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        corpora = {"news": list(zip(*news, strict=True))[:2], "ParaCrawl": map(read_lines, crawl)}
        for corpus, sides in corpora.items():
            files = [folder / f"{corpus}.{side}" for side in ("en", "de")]
            for path, lines in zip(files, sides, strict=True):
                with line_writer(path) as writer:
                    writer.write(lines)
            pairs = len(list(read_lines(files[0])))
            peer = [sys.executable, ROOT / "tools/peer_translate.py", "greedy", base, files[0]]
            seconds, _ = measured([*peer, folder / "translated", available_cores()])
            rows.append([corpus, "greedy translation", round(pairs / seconds)])
            for name in chosen if corpus == "news" else ["forward"]:
                output = folder / f"{corpus}-{name}"
                command = [SCRIPTS / "onmt_modular", "filter", "quality"]
                seconds, _ = measured([*command, *files, *SETTINGS[name], "-o", output])
                rows.append([corpus, name, round(pairs / seconds)])
                if corpus == "news":
                    scores, good = filter_scores(output), kinds == CLEAN
                    kept = np.loadtxt(output / "scores.tsv", usecols=1, skiprows=1)
                    subsets = [good | ~good, *(good | (kinds == kind) for kind in KINDS)]
                    rows[-1] += [auc(scores[each], good[each]) for each in subsets]
                    rows[-1] += [f"{1 - kept[each].mean():.1%}" for each in (good, ~good)]
    headers = ["corpus", "", "pairs/s", "AUC", *KINDS, "clean dropped", "spoilt dropped"]
    rows = [row + [None] * (len(headers) - len(row)) for row in rows]
    print(tabulate(rows, headers, "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
