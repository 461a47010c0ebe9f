"""The command `onmt_modular adapt`."""

from typing import Any

import click

from onmt_modular.app.cli import options
from onmt_modular.hardware import use_huge_pages


@click.command()
@click.argument("memories", metavar="MEMORY...", nargs=-1, required=True)
@click.option("--src-lang", required=True, metavar="CODE")
@click.option("--tgt-lang", required=True, metavar="CODE")
@click.option("--name", required=True, metavar="NAME", help="To publish as: en-de/product.")
@click.option("--minutes", type=float, help="Default: what the data needs, up to 10.")
@click.option("--steps", type=int, help="Train for so many, however long that takes.")
@click.option("--backbone", metavar="NAME", help="Default: that of the languages' base.")
@click.option(
    "--from", "from_model", metavar="MODEL", help="A module to go on from, or to correct."
)
@click.option("--zoo", metavar="FOLDER", help="Publish there, and not to your own zoo.")
@click.option("--work", metavar="FOLDER", help="For the text, the config and checkpoints.")
@options.encoding
def adapt(memories: tuple[str, ...], **settings: Any) -> None:
    """Train a module on translation memories, and publish it if it beats its start.

    A MEMORY is a TMX, XLIFF, PO, TSV, CSV or XLSX file, a folder or a glob. Run it again to resume.
    """
    from onmt_modular.recipes.adapt import adapt

    use_huge_pages()
    click.echo(adapt(options.one_or_list(memories) or [], **settings))


COMMANDS = (adapt,)
