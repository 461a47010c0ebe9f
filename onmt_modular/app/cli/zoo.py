"""The `onmt_modular zoo` commands, which list, fetch and publish modules."""

import re
from typing import Any

import click

from onmt_modular.app.cli import options
from onmt_modular.app.cli.pair_command import PairCommand
from onmt_modular.errors import ModularError
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.entry import CARD, DESCRIPTION, ZooEntry
from onmt_modular.zoo.index import split_version

Zoos = tuple[str, ...]
name_argument = click.argument("name")
_CONTROL_CHARACTERS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f]")  # all but the line feed


@click.group()
def zoo() -> None:
    """List, fetch and publish modules."""


@zoo.command("list")
@click.argument("prefix", default="")
@options.zoos
def list_entries(prefix: str, zoos: Zoos) -> None:
    """Show the entries of all zoos in use, with their versions; or those that begin with PREFIX."""
    from tabulate import tabulate

    rows = []
    for name, entry in ZooCatalog(zoos).entries(refresh=True).items():
        if not name.startswith(split_version(prefix)[0]):
            continue
        rows.append((name, *_facts(entry)))
        if entry.listing.others or entry.listing.version > 1:
            for each in entry.versions():
                mark = " (current)" if each is entry else ""
                rows.append((each.pinned_name + mark, *_facts(each)))
    if not rows:
        raise ModularError(f"No entry's name begins with {prefix}.")
    _show(tabulate(rows, ["name", "MB", "zoo", "published", "summary"], disable_numparse=True))


def _facts(entry: ZooEntry) -> tuple[object, ...]:
    listing = entry.listing
    megabytes = sum(file.size for file in listing.files.values()) / 1e6
    day = (listing.published or "").partition("T")[0]
    return f"{megabytes:.1f}", entry.zoo, day, listing.summary


@zoo.command()
@name_argument
@click.option("--json", "as_json", is_flag=True, help="Print the description in place of the card.")
@options.zoos
def info(name: str, as_json: bool, zoos: Zoos) -> None:
    """Print an entry's card: backbone, data, terms, recipe and scores."""
    entry = ZooCatalog(zoos).find(name)
    if entry.listing.others or name != split_version(name)[0]:  # a card does not hold its number
        click.echo(f"This is {entry.pinned_name}.", err=True)
    file_name = DESCRIPTION if as_json or CARD not in entry.listing.files else CARD
    _show(entry.read(file_name).decode("utf-8", "replace"))


@zoo.command()
@name_argument
@options.quantization
@options.backbone
@options.zoos
def get(name: str, quantization: str, backbone: str | None, zoos: Zoos) -> None:
    """Fetch an entry, compose it with its backbone, and print its CTranslate2 folder."""
    from onmt_modular.export.composing import composed_folder

    catalog = ZooCatalog(zoos)
    catalog.find(name, refresh=True)
    click.echo(composed_folder(name, catalog, quantization, backbone))


@zoo.command(cls=PairCommand)
@click.argument("model", metavar="CHECKPOINT")
@click.option("--name", required=True, help="Such as en-de/law.")
@click.option("--zoo", metavar="DIR", help="The zoo's folder. Default: your own zoo.")
@click.option("--summary", help="One line for `zoo list`.")
@click.option("--credit", help="Whom the training data is from.")
@click.option("--terms", help="The terms of that data.")
@click.option("--data", nargs=2, metavar="SRC TGT", help="Default: its first training corpus.")
@options.tests(required=False)
@click.option("--with-ct2", is_flag=True, help="Publish the ready CTranslate2 folder too.")
@click.option("--force", is_flag=True, hidden=True)  # for scripts from before versions
@options.backbone
@options.encoding
def add(tests: tuple[tuple[str, str, str], ...], **settings: Any) -> None:
    """Publish a checkpoint, with a card, a profile for auto and a shortlist for --fast.

    If the zoo has the name, this is its next version, and the earlier ones are kept.
    """
    from onmt_modular.recipes.publishing.publish import publish

    test_sets = options.read_tests(tests, settings["name"], settings["encoding"])
    given = {name: value for name, value in settings.items() if value is not None}
    click.echo(publish(tests=test_sets, **given))


@zoo.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@options.backbone
@options.zoos
def verify(names: tuple[str, ...], backbone: str | None, zoos: Zoos) -> None:
    """Check files and scores: of these entries, or of all in the named zoos or in any."""
    from onmt_modular.recipes.publishing import maintenance

    catalog = ZooCatalog(zoos)
    if not names:
        # The catalog lists the zoos that were named first.
        searched = catalog.zoos[: len(zoos)] if zoos else catalog.zoos
        entries = catalog.all_versions(refresh=True)
        names = tuple(sorted(entry.name for entry in entries if entry.zoo in searched))
    for name in names:
        click.echo(maintenance.verify(name, zoos, backbone))


@zoo.command()
@click.argument("name", metavar="NAME@VERSION")
@options.zoos
def restore(name: str, zoos: Zoos) -> None:
    """Make an earlier version the current one, in your own zoo or a folder named with --zoo."""
    from onmt_modular.recipes.publishing import maintenance

    click.echo(maintenance.restore(name, zoos))


@zoo.command()
@name_argument
@click.option("--cache-only", is_flag=True, help="Leave the entry in its zoo.")
@options.zoos
def remove(name: str, cache_only: bool, zoos: Zoos) -> None:
    """Remove an entry from the cache, and from your own zoo or a folder named with --zoo.

    NAME stands for all its versions, and NAME@VERSION for one.
    """
    from onmt_modular.recipes.publishing import maintenance

    click.echo(maintenance.remove(name, zoos, cache_only))


def _show(text: str) -> None:
    """Print text from a zoo without its control characters, which could steer the terminal."""
    click.echo(_CONTROL_CHARACTERS.sub(" ", text.rstrip()))


COMMANDS = (zoo,)
