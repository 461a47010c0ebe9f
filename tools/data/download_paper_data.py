"""Fetch the public corpora behind yaml_configs/paper/ with mtdata (`pipx install mtdata`).

NAMES are folders of data/paper/: en-de, en-fr, en-ro, en-tr, medical, law, koran, it, subtitles,
and mono-en, mono-de and so on. The default is all, which takes tens of gigabytes.
"""

import random
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import chain, islice
from pathlib import Path

import click

from onmt_modular.errors import ModularError, did_you_mean, exit_on_error
from onmt_modular.formats.lines import line_writer
from onmt_modular.text.languages import base_language

BENCHMARKS = {
    "en-de": {
        "train": [
            "Statmt-europarl_wmt13-7-deu-eng",
            "Statmt-commoncrawl_wmt13-1-deu-eng",
            "OPUS-news_commentary-v9.1-deu-eng",
        ],
        "valid": ["Statmt-newstest-2013-eng-deu"],
        "test": ["Statmt-newstest_deen-2014-deu-eng"],
    },
    "en-fr": {
        "train": [
            "Statmt-europarl_wmt13-7-fra-eng",
            "Statmt-commoncrawl_wmt13-1-fra-eng",
            "OPUS-news_commentary-v9.1-eng-fra",
            "OPUS-multiun-v1-eng-fra",
            "OPUS-giga_fren-v2-eng-fra",
        ],
        "valid": ["Statmt-newstest-2013-eng-fra"],
        "test": ["Statmt-newstest_fren-2014-fra-eng"],
    },
    "en-ro": {
        "train": ["OPUS-europarl-v8-eng-ron", "OPUS-setimes-v2-eng-ron"],
        "valid": ["Statmt-newsdev_enro-2016-eng-ron"],
        "test": ["Statmt-newstest_enro-2016-eng-ron"],
    },
    "en-tr": {
        "train": ["OPUS-setimes-v2-eng-tur"],
        "valid": ["Statmt-newstest_entr-2017-eng-tur"],
        "test": ["Statmt-newstest_entr-2018-eng-tur"],
    },
}
DOMAINS = {
    "medical": ["OPUS-emea-v3-deu-eng"],
    "law": ["OPUS-jrc_acquis-v3.0-deu-eng"],
    "koran": ["OPUS-tanzil-v1-deu-eng"],
    "it": [f"OPUS-{name}-deu-eng" for name in ("gnome-v1", "kde4-v2", "php-v1", "ubuntu-v14.10")],
    "subtitles": ["OPUS-opensubtitles-v2016-deu-eng"],
}
MONOLINGUAL = {
    f"mono-{language}": ([f"Statmt-news_crawl-{year}-{code}" for year in range(2016, 2022)], lines)
    for language, code, lines in (
        ("en", "eng", 100_000_000),
        ("de", "deu", 100_000_000),
        ("fr", "fra", 100_000_000),
        ("ro", "ron", 36_000_000),
        ("tr", "tur", 36_000_000),
    )
}
HELD_OUT = 2000
MAX_DOMAIN_PAIRS = 500_000

Row = dict[str, str]  # text by language


def rows(dataset: str) -> Iterator[Row]:
    """Stream a dataset with mtdata. Its name ends in its languages, in the order of its columns."""
    languages = [base_language(code) for code in dataset.split("-")[3:]]
    with subprocess.Popen(["mtdata", "echo", dataset], stdout=subprocess.PIPE) as download:
        assert download.stdout
        for line in download.stdout:
            columns = line.decode(errors="replace").rstrip("\r\n").split("\t")
            if len(columns) >= len(languages):
                yield dict(zip(languages, columns, strict=False))
    if download.returncode:
        raise ModularError(f"mtdata could not fetch {dataset}.")


def write(folder: Path, split: str, languages: Sequence[str], text: Iterable[Row]) -> None:
    with ExitStack() as files:
        writers = {
            language: files.enter_context(line_writer(folder / f"{split}.{language}.gz"))
            for language in languages
        }
        for row in text:
            for language, writer in writers.items():
                writer.write([row[language]])


def split_domain(text: Iterable[Row]) -> dict[str, list[Row]]:
    """Split into train, valid and test, after dropping the rows with a repeated sentence."""
    seen: set[str] = set()
    distinct = []
    for row in text:
        if all(row.values()) and seen.isdisjoint(row.values()):
            seen.update(row.values())
            distinct.append(row)
    random.Random(0).shuffle(distinct)
    return {
        "valid": distinct[:HELD_OUT],
        "test": distinct[HELD_OUT : 2 * HELD_OUT],
        "train": distinct[2 * HELD_OUT :][:MAX_DOMAIN_PAIRS],
    }


def fetch(name: str, output: Path) -> None:
    if name in BENCHMARKS:
        for split, datasets in BENCHMARKS[name].items():
            write(output / name, split, name.split("-"), chain.from_iterable(map(rows, datasets)))
    elif name in DOMAINS:
        for split, text in split_domain(chain.from_iterable(map(rows, DOMAINS[name]))).items():
            write(output / name, split, ["de", "en"], text)
    else:
        datasets, lines = MONOLINGUAL[name]
        first_rows = islice(chain.from_iterable(map(rows, datasets)), lines)
        write(output / "mono", "train", [name.removeprefix("mono-")], first_rows)


@click.command(help=__doc__)
@click.argument("names", nargs=-1)
@click.option("--output", type=Path, default="data/paper")
def main(names: list[str], output: Path) -> None:
    known = [*BENCHMARKS, *DOMAINS, *MONOLINGUAL]
    with exit_on_error():
        for name in names:
            if name not in known:
                raise ModularError(f"There is no corpus '{name}'.{did_you_mean(name, known)}")
        for name in names or known:
            fetch(name, output)


if __name__ == "__main__":
    main()
