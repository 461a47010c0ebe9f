"""The options and arguments that several commands share, as click decorators."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import click

from onmt_modular.translation.settings import ENGINES
from onmt_modular.weights.stored.export_folder import QUANTIZATIONS

if TYPE_CHECKING:
    from onmt_modular.evaluation.scores import TestSet

zoos = click.option(
    "--zoo",
    "zoos",
    multiple=True,
    metavar="PLACE",
    help="A zoo to search first: a folder, an https:// address or hf://OWNER/REPOSITORY.",
)
backbone = click.option("--backbone", metavar="NAME", help="Where the backbone is, if it moved.")
cluster = click.option("--cluster", metavar="ADDRESS", help="A Dask scheduler to share the work.")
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
    """Add --src-lang and --tgt-lang."""
    for flag in ("--tgt-lang", "--src-lang"):
        option = click.option(flag, metavar="CODE", help="Where files and model do not say.")
        function = option(function)
    return function


def corpus(function: Callable[..., None]) -> Callable[..., None]:
    """Add the arguments SRC [TGT], for which one or more memories may stand."""

    def split(context: click.Context, _: click.Parameter, words: tuple[str, ...]) -> None:
        from onmt_modular.formats.memories import may_be_lines

        if len(words) == 2 and all(map(may_be_lines, words)):
            context.params.update(source=words[0], target=words[1])
        else:
            context.params.update(source=one_or_list(words), target=None)

    return click.argument(
        "corpus", metavar="SRC [TGT]", nargs=-1, required=True, expose_value=False, callback=split
    )(function)


def one_or_list(words: Sequence[str]) -> str | list[str] | None:
    """Return None for no words, the word itself for one, and a list for several."""
    if len(words) > 1:
        return list(words)
    return words[0] if words else None


def read_tests(given: Sequence[tuple[str, str, str]], model: str, encoding: str) -> list["TestSet"]:
    """Read the sets given with --test. The model's languages pick the sides of a memory."""
    from onmt_modular.evaluation.scores import TestSet
    from onmt_modular.formats.memories import UNKNOWN, is_memory
    from onmt_modular.zoo.models import model_languages

    languages = model_languages(model) if any(is_memory(test[1]) for test in given) else UNKNOWN
    return [TestSet.read(*test, encoding, languages) for test in given]


def tests(required: bool) -> Any:
    """Return the --test option. Its command must be a `PairCommand`."""
    return click.option(
        "--test",
        "tests",
        nargs=3,
        multiple=True,
        required=required,
        metavar="NAME SRC REF",
        help="A test set; translation memories may stand for SRC REF. Repeat it for more.",
    )


def translator(function: Callable[..., None]) -> Callable[..., None]:
    """Add the options that are keyword arguments of `Translator`."""
    for option in (
        zoos,
        backbone,
        quantization,
        click.option("--threads", type=click.IntRange(1), help="Default: the cores available."),
        device,
        click.option(
            "--engine",
            type=click.Choice(ENGINES),
            default="auto",
            help="auto takes torch for bulk work and the server, and else CTranslate2.",
        ),
        click.option("--prune/--no-prune", default=True, help="Let torch narrow the beam."),
        click.option("--split/--no-split", default=True, help="Translate sentence by sentence."),
        click.option("--checks/--no-checks", default=True, help="Check, retry and flag."),
        click.option("--fast", is_flag=True, help="Consider only a shortlist of target pieces."),
        click.option("--beam", type=click.IntRange(1), default=4, help="1 is greedy."),
    ):
        function = option(function)
    return function
