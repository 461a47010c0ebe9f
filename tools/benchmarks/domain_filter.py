"""The domain filter beside fastText, DSIR and Moore-Lewis. DATA holds de-en/ and en-zh/."""

import shutil
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
from tabulate import tabulate

from onmt_modular import filter_domain
from onmt_modular.formats.lines import line_writer, read_lines
from onmt_modular.hardware import available_cores
from tools.benchmarks.peers import domain_filter as peers
from tools.common import ROOT, SCRIPTS, filter_scores, measured
from tools.data import build_law_pool

TUNED = ("law", "medical", "it", "bible", "captions", "conversation")
UNTUNED = ("koran", "games", "news")
TUNING_SHARE = 4  # the peers' settings are tried on every fourth line of the pool


def write_pool(data: Path, folder: Path) -> np.ndarray:
    """Every train file. Returns each line's domain."""
    for side in ("de", "en"):
        labels = []
        with line_writer(folder / side) as writer:
            for path in sorted(data.glob(f"de-en/*/train.{side}.gz")):
                writer.write(lines := list(read_lines(path)))
                labels += [path.parent.name] * len(lines)
    return np.array(labels)


def precision(scores: np.ndarray, wanted: np.ndarray) -> float:
    """When as many are kept as the domain has. Ties are broken at random."""
    order = np.lexsort([np.random.default_rng(0).random(len(scores)), -scores])
    return 100 * wanted[order[: wanted.sum()]].mean()


def ours(source: Path, target: Path, wanted: np.ndarray, **likes: Path) -> list[float]:
    """Precision, then F1 at the automatic threshold and at the best one."""
    with tempfile.TemporaryDirectory() as output:
        kept = filter_domain(source, target, output, **likes).kept
        scores = filter_scores(Path(output))
    found = wanted[np.argsort(-scores, kind="stable")].cumsum()
    f1 = 200 * found / (np.arange(1, len(found) + 1) + wanted.sum())
    return [precision(scores, wanted), f1[kept - 1], f1.max()]


def peer_scorers(pool: list[str]) -> dict[str, tuple[Callable[..., np.ndarray], list[dict]]]:
    def fasttext(sample: list[str], **settings) -> np.ndarray:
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
    files = {domain: data / f"de-en/{domain}/valid.en.gz" for domain in TUNED + UNTUNED}
    samples = {domain: list(read_lines(path)) for domain, path in files.items()}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        labels, pool = write_pool(data, folder), list(read_lines(folder / "en"))
        own = [ours(folder / "en", folder / "de", labels == d, like_src=files[d]) for d in files]
        rows = dict(zip(["ours", "F1, automatic", "F1, best"], np.transpose(own), strict=True))
        whole, tuning = peer_scorers(pool), labels[::TUNING_SHARE]
        tuned_on = peer_scorers(pool[::TUNING_SHARE])
        for name in chosen:
            score, grid = tuned_on[name]
            found = [
                np.mean([precision(score(samples[d], **each), tuning == d) for d in TUNED])
                for each in grid
            ]
            best = grid[np.argmax(found)]
            print(name, best, f"of {len(grid)} settings, from {min(found):.1f} to {max(found):.1f}")
            rows[name] = [precision(whole[name][0](samples[d], **best), labels == d) for d in files]
        table = [[name, *row[:6], np.mean(row[:6]), *row[6:]] for name, row in rows.items()]
        print(tabulate(table, ["", *TUNED, "mean", *UNTUNED], "github", floatfmt=".1f"))

        build_law_pool.main(data / "en-zh", folder)
        is_law = np.array(list(read_lines(folder / "pool.domain"))) == "law"
        english, chinese, lexicon = (
            data / f"en-zh/law-terms/{name}.gz" for name in ("terms.en", "terms.zh", "lexicon.zh")
        )
        lists = {
            "English terms": {"like_src": english},
            "Chinese terms": {"like_tgt": chinese},
            "both": {"like_src": english, "like_tgt": chinese},
            "THUOCL lexicon": {"like_tgt": lexicon},
        }
        sides = folder / "pool.en", folder / "pool.zh"
        table = [[name, *ours(*sides, is_law, **likes)] for name, likes in lists.items()]
        print(tabulate(table, ["", "precision", "F1, automatic", "F1, best"], "github", ".1f"))


@main.command()
@click.argument("data", type=Path)
@click.option("--repeats", multiple=True, type=int, default=(1, 8, 83), help="Of the pool.")
@click.option("--peers-up-to", default=83, help="Repeats; DSIR runs on the plain pool only.")
def speed(data: Path, repeats: tuple[int, ...], peers_up_to: int) -> None:
    """Whole processes, file to file, keeping a tenth."""
    with tempfile.TemporaryDirectory() as scratch:
        folder, rows = Path(scratch), []
        pairs, sample, output = len(write_pool(data, folder)), folder / "sample", folder / "out"
        with line_writer(sample) as writer:
            writer.write(read_lines(data / "de-en/law/valid.en.gz"))
        for count in repeats:
            sides = [folder / f"repeated.{side}" for side in ("en", "de")]
            for path in sides:
                with open(path, "wb") as file:
                    file.writelines([(folder / path.suffix[1:]).read_bytes()] * count)
            own = [SCRIPTS / "onmt_modular", "filter", "domain", *sides]
            commands = {"ours": [*own, "--like-src", sample, "--keep", 0.1, "-o", output]}
            for peer in ["fasttext"] * (count <= peers_up_to) + ["dsir"] * (count == 1):
                script = [sys.executable, ROOT / "tools/peer_domain.py", peer]
                commands[peer] = [*script, *sides, sample, 0.1, output, available_cores()]
            for name, command in commands.items():
                seconds, megabytes = measured(command)
                rows.append(
                    [pairs * count, name, seconds, round(pairs * count / seconds), megabytes]
                )
                shutil.rmtree(output)
    print(tabulate(rows, ["pairs", "", "s", "pairs/s", "peak MB"], "github", ".2f", intfmt=","))


if __name__ == "__main__":
    main()
