"""Commands that filter and measure corpora."""

import os
import sys
from collections.abc import Callable
from typing import Any

import click

from onmt_modular.app.cli import options
from onmt_modular.filtering.options import DomainOptions, FilterOptions, Option, QualityOptions
from onmt_modular.hardware import reuse_freed_memory, use_huge_pages

Command = Callable[..., None]


def _flag(name: str, option: Option) -> Callable[[Command], Command]:
    """Return the click option for one of the filters' declared options."""
    flag = "--" + name.replace("_", "-")
    if option.opposite:
        return click.option(f"{flag}/--{option.opposite}", default=None, help=option.help)
    if option.choices:
        return click.option(flag, type=click.Choice(option.choices), help=option.help)
    if option.takes_list:
        return click.option(
            flag,
            metavar=option.metavar,
            multiple=True,
            callback=lambda _context, _option, paths: options.one_or_list(paths),
            help=f"{option.help} Repeat it for more memories.",
        )
    return click.option(flag, metavar=option.metavar, help=option.help)


def _corpus_options(command: Command) -> Command:
    return options.corpus(options.languages(options.encoding(command)))


def _filter_options(kind: type[FilterOptions]) -> Callable[[Command], Command]:
    """Return a decorator that adds a filter's corpus, its output folder and its own options."""

    def add(command: Command) -> Command:
        command = _corpus_options(command)
        for name, option in reversed(kind.declared().items()):
            command = _flag(name, option)(command)
        return click.option("--output", "-o", required=True, metavar="DIR")(command)

    return add


def _run_filter(
    function: Callable[..., object], kind: type[FilterOptions], settings: dict[str, Any]
) -> None:
    """Run a filter, with a progress bar on a terminal, and print its result."""
    reuse_freed_memory()
    given = {name: settings.pop(name) for name in kind.declared()}
    settings |= kind.read(given)
    if not sys.stderr.isatty():
        click.echo(function(**settings))
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # its thread could hold a lock at the moment when workers are forked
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
@_filter_options(DomainOptions)
def domain(**settings: Any) -> None:
    """Keep the pairs that read like a sample of text or a list of terms."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # its idle threads would spin
    from onmt_modular.filtering.domain import filter_domain

    _run_filter(filter_domain, DomainOptions, settings)


@filter_group.command()
@_filter_options(QualityOptions)
@options.zoos
def quality(**settings: Any) -> None:
    """Keep the pairs whose sides translate each other. MODEL may be a plain CTranslate2 folder."""
    from onmt_modular.filtering.quality import filter_quality

    _run_filter(filter_quality, QualityOptions, settings)


@click.command()
@_flag("like_src", DomainOptions.declared()["like_src"])
@_flag("like_tgt", DomainOptions.declared()["like_tgt"])
@click.option("--cased", is_flag=True, help="Count Act and act as two words.")
@_corpus_options
def adaptability(**settings: Any) -> None:
    """Measure how far a corpus is from a domain: KLD and MMD of their word frequencies."""
    from onmt_modular.filtering.adaptability import adaptability

    click.echo(adaptability(**settings))


@click.command()
@click.option("-config", "--config", required=True, metavar="YAML")
def decremental(config: str) -> None:
    """Filter by domain, train, filter by quality, train again. Run it again to resume."""
    from onmt_modular.recipes.decremental import run_decremental

    use_huge_pages()
    click.echo(run_decremental(config))


COMMANDS = (filter_group, adaptability, decremental)
