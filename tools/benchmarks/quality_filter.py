"""Time the quality filter on ParaCrawl, and on newstest2014 with a quarter of it corrupted.

Times are of whole commands. The peer translates every source greedily, tuned for these cores.
ParaCrawl's AUC is not printed, since the classifier was fitted on it: see
tools.release.fit_quality.
"""

import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
from tabulate import tabulate

from onmt_modular.export.composing import composed_folder
from onmt_modular.formats.lines import line_writer, read_lines, read_pairs
from onmt_modular.hardware import available_cores
from onmt_modular.zoo.catalog import ZooCatalog
from tools.benchmarks.processes import ONMT_MODULAR, measure, peer_command
from tools.data.corruption import CLEAN, KINDS, corrupt
from tools.scoring import auc, read_filter_scores

CORRUPTED_SHARE = 0.25
FORWARD = ("--forward", "en-de/base")
BACKWARD = ("--backward", "de-en/general")
SETTINGS = {
    "forward": FORWARD,
    "backward": BACKWARD,
    "both": FORWARD + BACKWARD,
    "levenshtein": (*FORWARD, *BACKWARD, "--method", "levenshtein"),
}


def accuracy_cells(output: Path, kinds: np.ndarray) -> list[Any]:
    """Return the AUC overall and for each corruption, and the clean and corrupt shares dropped."""
    scores = read_filter_scores(output)
    kept = np.loadtxt(output / "scores.tsv", usecols=1, skiprows=1)
    is_clean = kinds == CLEAN
    subsets = [is_clean | (kinds == kind) for kind in KINDS]
    by_kind = [auc(scores[subset], is_clean[subset]) for subset in subsets]
    dropped = [f"{1 - kept[subset].mean():.1%}" for subset in (is_clean, ~is_clean)]
    return [auc(scores, is_clean), *by_kind, *dropped]


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.option("--setting", "chosen", multiple=True, default=("forward", "backward", "both"))
def main(data: Path, chosen: tuple[str, ...]) -> None:
    # Both models are composed now, so that no timed command does it.
    forward_export = composed_folder(FORWARD[1], ZooCatalog())
    composed_folder(BACKWARD[1], ZooCatalog())
    clean = list(read_pairs(data / "de-en/news/test.en.gz", data / "de-en/news/test.de.gz"))
    sources, targets, kinds = zip(*corrupt(clean, CORRUPTED_SHARE), strict=True)
    crawl = [data / f"quality/paracrawl/labelled.{side}.gz" for side in ("en", "de")]
    corpora = {"news": [sources, targets], "ParaCrawl": [tuple(read_lines(path)) for path in crawl]}
    rows: list[list[Any]] = []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        for corpus, sides in corpora.items():
            files = [folder / f"{corpus}.{side}" for side in ("en", "de")]
            for path, lines in zip(files, sides, strict=True):
                with line_writer(path) as writer:
                    writer.write(lines)
            pairs = len(sides[0])
            peer = [*peer_command("translate"), "greedy", forward_export, files[0]]
            seconds, _ = measure([*peer, folder / "translated", available_cores()])
            rows.append([corpus, "greedy translation", round(pairs / seconds)])
            for name in chosen if corpus == "news" else ["forward"]:
                output = folder / f"{corpus}-{name}"
                command = [ONMT_MODULAR, "filter", "quality", *files, *SETTINGS[name]]
                seconds, _ = measure([*command, "-o", output])
                rows.append([corpus, name, round(pairs / seconds)])
                if corpus == "news":
                    rows[-1] += accuracy_cells(output, np.array(kinds))
    headers = ["corpus", "", "pairs/s", "AUC", *KINDS, "clean dropped", "corrupted dropped"]
    rows = [row + [None] * (len(headers) - len(row)) for row in rows]
    print(tabulate(rows, headers, "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
