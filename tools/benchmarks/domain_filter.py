"""Compare the domain filter with fastText, DSIR and Moore-Lewis. DATA holds de-en/ and en-zh/."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click
import numpy as np
from tabulate import tabulate

from onmt_modular import filter_domain
from onmt_modular.formats.lines import line_writer, read_lines
from onmt_modular.hardware import available_cores
from tools.benchmarks.peers import domain_filter as peers
from tools.benchmarks.processes import ONMT_MODULAR, measure, peer_command
from tools.data.build_law_pool import build_law_pool
from tools.scoring import read_filter_scores

TUNED = ("law", "medical", "it", "bible", "captions", "conversation")
UNTUNED = ("koran", "games", "news")
KEPT_SHARE = 0.1
TUNING_STRIDE = 4  # the peers' settings are tried on every fourth line of the pool


def write_pool(data: Path, folder: Path) -> np.ndarray:
    """Join all train files into one corpus, and return each line's domain."""
    for side in ("de", "en"):
        labels = []
        with line_writer(folder / side) as writer:
            for path in sorted(data.glob(f"de-en/*/train.{side}.gz")):
                lines = list(read_lines(path))
                writer.write(lines)
                labels += [path.parent.name] * len(lines)
    return np.array(labels)


def precision(scores: np.ndarray, in_domain: np.ndarray) -> float:
    """Return the precision when as many pairs are kept as the domain has, with random ties."""
    order = np.lexsort([np.random.default_rng(0).random(len(scores)), -scores])
    return 100 * in_domain[order[: in_domain.sum()]].mean()


def our_scores(source: Path, target: Path, in_domain: np.ndarray, **samples: Any) -> list[float]:
    """Return our precision, and our F1 at the automatic threshold and at the best one."""
    with tempfile.TemporaryDirectory() as output:
        kept = filter_domain(source, target, output, **samples).kept
        scores = read_filter_scores(Path(output))
    found = in_domain[np.argsort(-scores, kind="stable")].cumsum()
    f1 = 200 * found / (np.arange(1, len(found) + 1) + in_domain.sum())
    return [precision(scores, in_domain), f1[kept - 1], f1.max()]


def peer_scorers(pool: list[str]) -> dict[str, tuple[Callable[..., np.ndarray], list[Any]]]:
    """Return each peer's function that scores the pool, with its grid of settings."""

    def fasttext(sample: list[str], **settings: Any) -> np.ndarray:
        return peers.fasttext_scores(peers.train_fasttext(sample, pool, **settings), pool)

    return {
        "fastText": (fasttext, peers.FASTTEXT_GRID),
        "DSIR": (peers.Dsir(pool).scores, peers.DSIR_GRID),
        "Moore-Lewis": (peers.MooreLewis(pool).scores, peers.MOORE_LEWIS_GRID),
    }


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command("precision")
@click.argument("data", type=Path)
@click.option("--peer", "chosen", multiple=True, default=("fastText", "DSIR", "Moore-Lewis"))
def compare_precision(data: Path, chosen: tuple[str, ...]) -> None:
    """Measure precision from domain samples, and then from term lists."""
    with tempfile.TemporaryDirectory() as scratch:
        compare_on_samples(data, Path(scratch), chosen)
        score_term_lists(data, Path(scratch))


def compare_on_samples(data: Path, folder: Path, peer_names: tuple[str, ...]) -> None:
    files = {domain: data / f"de-en/{domain}/valid.en.gz" for domain in TUNED + UNTUNED}
    samples = {domain: list(read_lines(path)) for domain, path in files.items()}
    labels = write_pool(data, folder)
    pool = list(read_lines(folder / "en"))
    ours = [
        our_scores(folder / "en", folder / "de", labels == domain, like_src=path)
        for domain, path in files.items()
    ]
    rows = dict(zip(["ours", "F1, automatic", "F1, best"], np.transpose(ours), strict=True))
    scorers = peer_scorers(pool)
    tuning_scorers = peer_scorers(pool[::TUNING_STRIDE])
    tuning_labels = labels[::TUNING_STRIDE]
    for name in peer_names:
        score, grid = tuning_scorers[name]
        means = [
            np.mean([precision(score(samples[d], **settings), tuning_labels == d) for d in TUNED])
            for settings in grid
        ]
        best = grid[np.argmax(means)]
        print(name, best, f"of {len(grid)} settings, from {min(means):.1f} to {max(means):.1f}")
        score, _ = scorers[name]
        rows[name] = [precision(score(samples[d], **best), labels == d) for d in files]
    table = []
    for name, row in rows.items():
        tuned, untuned = row[: len(TUNED)], row[len(TUNED) :]
        table.append([name, *tuned, np.mean(tuned), *untuned])
    print(tabulate(table, ["", *TUNED, "mean", *UNTUNED], "github", floatfmt=".1f"))


def score_term_lists(data: Path, folder: Path) -> None:
    build_law_pool(data / "en-zh", folder)
    is_law = np.array(list(read_lines(folder / "pool.domain"))) == "law"
    terms = data / "en-zh/law-terms"
    term_lists = {
        "English terms": {"like_src": terms / "terms.en.gz"},
        "Chinese terms": {"like_tgt": terms / "terms.zh.gz"},
        "both": {"like_src": terms / "terms.en.gz", "like_tgt": terms / "terms.zh.gz"},
        "THUOCL lexicon": {"like_tgt": terms / "lexicon.zh.gz"},
    }
    table = [
        [name, *our_scores(folder / "pool.en", folder / "pool.zh", is_law, **samples)]
        for name, samples in term_lists.items()
    ]
    print(tabulate(table, ["", "precision", "F1, automatic", "F1, best"], "github", ".1f"))


@main.command()
@click.argument("data", type=Path)
@click.option("--repeats", multiple=True, type=int, default=(1, 8, 83), help="Of the pool.")
@click.option("--peers-up-to", default=83, help="Repeats; DSIR runs on the plain pool only.")
def speed(data: Path, repeats: tuple[int, ...], peers_up_to: int) -> None:
    """Time whole processes, from file to file, that keep a tenth of the pairs."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        rows = []
        pairs = len(write_pool(data, folder))
        sample = folder / "sample"
        output = folder / "out"
        with line_writer(sample) as writer:
            writer.write(read_lines(data / "de-en/law/valid.en.gz"))
        for count in repeats:
            sides = [folder / f"repeated.{side}" for side in ("en", "de")]
            for path in sides:
                with open(path, "wb") as file:
                    file.writelines([(folder / path.suffix[1:]).read_bytes()] * count)
            own = [ONMT_MODULAR, "filter", "domain", *sides]
            commands = {"ours": [*own, "--like-src", sample, "--keep", KEPT_SHARE, "-o", output]}
            arguments = [*sides, sample, KEPT_SHARE, output, available_cores()]
            if count <= peers_up_to:
                commands["fasttext"] = [*peer_command("domain_filter"), "fasttext", *arguments]
            if count == 1:
                commands["dsir"] = [*peer_command("domain_filter"), "dsir", *arguments]
            for name, command in commands.items():
                seconds, megabytes = measure(command)
                rows.append(
                    [pairs * count, name, seconds, round(pairs * count / seconds), megabytes]
                )
                shutil.rmtree(output)
    print(tabulate(rows, ["pairs", "", "s", "pairs/s", "peak MB"], "github", ".2f", intfmt=","))


if __name__ == "__main__":
    main()
