"""`onmt_modular.train`: train in the calling process, with or without OpenNMT-py."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from onmt_modular.errors import ModularError, require
from onmt_modular.storage import StrPath

if TYPE_CHECKING:
    from onmt_modular.training.result import TrainingResult
    from onmt_modular.training.stock import Stock


def train(config: StrPath | Mapping[str, Any]) -> "TrainingResult":
    """Train a model, and return its checkpoints with their scores on the valid corpus.

    `config` is a YAML file's path or a mapping, with the options of `onmt_train`. A stopped run is
    resumed, and a finished one is only described. Progress goes to the logger "onmt". A mistake
    in the config or its files raises `ModularError`.
    """
    require("torch", "Training")
    from onmt_modular.training.config import check_launch_options, read_config
    from onmt_modular.training.launch import launch
    from onmt_modular.training.process_state import training_log

    with os_errors_as_ours():
        given = read_config(config, _load_stock)
        check_launch_options(given, command="--no-python onmt_modular train")
        with training_log(given.get("log_file")):
            return launch(given, _load_stock)


@contextmanager
def os_errors_as_ours() -> Iterator[None]:
    """Raise `ModularError` for a file that cannot be read or written."""
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise ModularError(f"{place}{error.strerror or error}") from error


def _load_stock(purpose: str) -> "Stock":
    require("onmt", purpose)
    from onmt_modular.plugin.stock_training import OpenNMTParts

    return OpenNMTParts()
