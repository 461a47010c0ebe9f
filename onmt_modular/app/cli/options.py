"""Options that several commands share."""

import os
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import click

from onmt_modular.weights.exported import QUANTIZATIONS

if TYPE_CHECKING:
    from onmt_modular.evaluation.scores import TestSet

_BETWEEN_PATHS = "\0"  # no argument can hold it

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
    return list(words) if len(words) > 1 else next(iter(words), None)


class PairCommand(click.Command):
    """Lets one or more memories follow `--test NAME` and `--data`, in place of two files."""

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        from onmt_modular.formats.memories import is_memory, may_be_lines

        # A click option takes a fixed number of words, so a list passes through it as one word.
        filled: list[str] = []
        at = 0
        while at < len(arguments):
            is_pair = filled[-2:-1] == ["--test"] or filled[-1:] == ["--data"]
            words = [arguments[at]]
            if is_pair and is_memory(words[0]):
                words += takewhile(_holds_memories, arguments[at + 1 :])
                are_lines = len(words) == 2 and all(map(may_be_lines, words))
                filled += words if are_lines else [_BETWEEN_PATHS.join(words)] * 2
            else:
                filled += words
            at += len(words)
        rest = super().parse_args(context, filled)
        context.params = {name: _with_lists(value) for name, value in context.params.items()}
        return rest


def _holds_memories(word: str) -> bool:
    """Tell a further memory from an option or from a model, which may be a folder too."""
    from onmt_modular.formats.memories.members import is_memory, memories_in

    if os.path.isdir(word):
        return any(memories_in(word))
    return not word.startswith("-") and is_memory(word)


def _with_lists(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_with_lists, value))
    if isinstance(value, str) and _BETWEEN_PATHS in value:
        return value.split(_BETWEEN_PATHS)
    return value


def read_tests(given: Sequence[tuple[str, str, str]], model: str, encoding: str) -> list["TestSet"]:
    from onmt_modular.evaluation.scores import TestSet
    from onmt_modular.formats.memories import UNKNOWN, is_memory
    from onmt_modular.zoo.models import model_languages

    languages = model_languages(model) if any(is_memory(test[1]) for test in given) else UNKNOWN
    return [TestSet.read(*test, encoding, languages) for test in given]


def tests(required: bool) -> Any:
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
