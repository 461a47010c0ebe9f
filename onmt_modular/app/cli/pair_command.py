"""Accept translation memories where an option takes a source file and a target file."""

import os
from itertools import takewhile
from typing import Any

import click

_PATH_SEPARATOR = "\0"  # no argument can hold it


class PairCommand(click.Command):
    """A command in which one or more memories may follow `--test NAME` or `--data`.

    A click option takes a fixed number of words. So the memories are joined into one word, which
    stands for both the source and the target, and are split into a list again after parsing.
    """

    def parse_args(self, context: click.Context, arguments: list[str]) -> list[str]:
        rest = super().parse_args(context, _join_memories(arguments))
        context.params = {name: _split_memories(value) for name, value in context.params.items()}
        return rest


def _join_memories(arguments: list[str]) -> list[str]:
    """Return the arguments with two words in place of each list of memories."""
    from onmt_modular.formats.memories import is_memory, may_be_lines

    joined: list[str] = []
    position = 0
    while position < len(arguments):
        expects_pair = joined[-2:-1] == ["--test"] or joined[-1:] == ["--data"]
        words = [arguments[position]]
        if expects_pair and is_memory(words[0]):
            words += takewhile(_is_further_memory, arguments[position + 1 :])
            if len(words) == 2 and all(map(may_be_lines, words)):
                joined += words
            else:
                memories = _PATH_SEPARATOR.join(words)
                joined += [memories, memories]
        else:
            joined += words
        position += len(words)
    return joined


def _is_further_memory(word: str) -> bool:
    """Tell a memory from an option, and a folder of memories from a model's folder."""
    from onmt_modular.formats.memories.members import is_memory, memories_in

    if os.path.isdir(word):
        return any(memories_in(word))
    return not word.startswith("-") and is_memory(word)


def _split_memories(value: Any) -> Any:
    """Return a parsed value with a list of paths in place of each joined word."""
    if isinstance(value, tuple):
        return tuple(map(_split_memories, value))
    if isinstance(value, str) and _PATH_SEPARATOR in value:
        return value.split(_PATH_SEPARATOR)
    return value
