"""Options that several commands share."""

from collections.abc import Callable
from typing import Any

import click

from onmt_modular.weights.exported import QUANTIZATIONS

zoos = click.option(
    "--zoo",
    "zoos",
    multiple=True,
    metavar="PLACE",
    help="A zoo to search first: a folder, an https:// address or hf://OWNER/REPOSITORY.",
)
backbone = click.option("--backbone", metavar="NAME", help="Where the backbone is, if it moved.")
device = click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
encoding = click.option("--encoding", default="utf-8", help="Of files with no byte-order mark.")
quantization = click.option(
    "--quantization",
    "-q",
    type=click.Choice(QUANTIZATIONS),
    default="int8",
    metavar="Q",
    help=f"One of {', '.join(QUANTIZATIONS)}.",
)


def languages(function: Callable[..., None]) -> Callable[..., None]:
    for flag in ("--tgt-lang", "--src-lang"):
        option = click.option(flag, metavar="CODE", help="Where files and model do not say.")
        function = option(function)
    return function


def tests(required: bool) -> Any:
    return click.option(
        "--test",
        "tests",
        nargs=3,
        multiple=True,
        required=required,
        metavar="NAME SRC REF",
        help="A test set. Repeat it for more.",
    )


def translator(function: Callable[..., None]) -> Callable[..., None]:
    """The keyword arguments of `Translator`."""
    for option in (
        zoos,
        backbone,
        quantization,
        click.option("--threads", type=click.IntRange(1), help="Default: the cores available."),
        device,
        click.option("--fast", is_flag=True, help="Consider only a shortlist of target pieces."),
        click.option("--beam", type=click.IntRange(1), default=4, help="1 is greedy."),
    ):
        function = option(function)
    return function
