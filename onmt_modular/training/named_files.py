"""Find the files that a command's options name, which the command must leave as they are."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.training.data_section import parse_data
from onmt_modular.weights.stored.checkpoint import is_checkpoint


def named_files(options: Mapping[str, Any]) -> list[str]:
    """Return the existing files among the values of the options, with those of the corpora."""
    values = {**options, "log_file": None, "data": parse_data(options.get("data", ""))}
    return [path for path in _strings(values) if os.path.isfile(path)]


def check_log_file(log_file: str, options: Mapping[str, Any]) -> None:
    """Refuse a log that would be appended to a corpus, a config or a model."""
    if not os.path.isfile(log_file):
        return
    is_named = any(os.path.samefile(log_file, path) for path in named_files(options))
    if is_named or is_checkpoint(log_file):
        what = "a file that another option names" if is_named else "a checkpoint"
        raise ModularError(f"`log_file: {log_file}` would write into {what}. Name another file.")


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield os.path.expanduser(value)
    elif isinstance(value, dict):
        yield from _strings(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _strings(item)
