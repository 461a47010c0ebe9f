"""Commands that filter and measure corpora."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

from onmt_modular.app.cli import options
from onmt_modular.hardware import reuse_freed_memory


def _like(flag: str, side: str) -> Any:
    return click.option(
        flag,
        metavar="FILE",
        multiple=True,
        callback=lambda _context, _option, paths: options.one_or_list(paths),
        help=f"The domain, in the {side} language. Repeat it for more memories.",
    )


_like_src = _like("--like-src", "source")
_like_tgt = _like("--like-tgt", "target")


def _corpus(function: Callable[..., None]) -> Callable[..., None]:
    return options.corpus(options.languages(options.encoding(function)))


def _filter_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.cluster,
        click.option("--workers", type=click.IntRange(1), help="Default: the cores available."),
        click.option("--threshold", type=float, help="Keep the pairs that score at least this."),
        click.option("--keep", metavar="N", help="Keep the best: a count, or 0.25, or 25%."),
        click.option("--output", "-o", required=True, metavar="DIR"),
    ):
        function = option(function)
    return _corpus(function)


def _run(function: Callable[..., object], keep: str | None, **settings: Any) -> None:
    from onmt_modular.filtering.selection import count_or_share

    reuse_freed_memory()
    settings["keep"] = None if keep is None else count_or_share(keep)
    if not sys.stderr.isatty():
        click.echo(function(**settings))
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # workers are forked
    with tqdm(unit=" pairs", unit_scale=True, delay=1, leave=False) as bar:

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        result = function(**settings, progress=progress)
    click.echo(result)


@click.group("filter")
def filter_group() -> None:
    """Write kept.src, kept.tgt, scores.tsv and report.html. A second run reuses the scores.

    SRC and TGT are line-aligned files. Translation memories may stand for both: TMX, XLIFF, PO,
    TSV, CSV or XLSX files, or folders of them.
    """


@filter_group.command()
@_like_src
@_like_tgt
@click.option("--terms/--text", default=None, help="What those hold. Default: as it looks.")
@_filter_options
def domain(**settings: Any) -> None:
    """Keep the pairs that read like a sample of text or a list of terms."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin
    from onmt_modular.filtering.domain import filter_domain

    _run(filter_domain, **settings)


@filter_group.command()
@click.option("--forward", metavar="MODEL", help="Translates SRC into TGT's language.")
@click.option("--backward", metavar="MODEL", help="Translates TGT into SRC's language.")
@click.option("--method", type=click.Choice(["cascade", "levenshtein"]), default="cascade")
@click.option("--beam", type=click.IntRange(1), default=1, help="For levenshtein.")
@_filter_options
@options.device
@options.zoos
def quality(**settings: Any) -> None:
    """Keep the pairs whose sides translate each other. MODEL may be a plain CTranslate2 folder."""
    from onmt_modular.filtering.quality import filter_quality

    _run(filter_quality, **settings)


@click.command()
@_like_src
@_like_tgt
@click.option("--cased", is_flag=True, help="Count Act and act as two words.")
@_corpus
def adaptability(**settings: Any) -> None:
    """How far a corpus is from a domain: KLD and MMD of their word frequencies."""
    from onmt_modular.filtering.adaptability import adaptability

    click.echo(adaptability(**settings))


@click.command()
@click.option("-config", "--config", required=True, metavar="YAML")
def decremental(config: str) -> None:
    """Filter by domain, train, filter by quality, train again. Run it again to resume."""
    from onmt_modular.recipes.decremental import run_decremental

    click.echo(run_decremental(config))


COMMANDS = (filter_group, adaptability, decremental)
