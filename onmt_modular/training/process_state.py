"""Set the process up for a run, and put it back as it was afterwards."""

import logging
import random
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import torch

from onmt_modular.nn.workers import usable_threads

logger = logging.getLogger("onmt")

_LOG_FORMAT = logging.Formatter("[%(asctime)s %(levelname)s] %(message)s")  # OpenNMT-py's


@contextmanager
def training_state(device: torch.device) -> Iterator[None]:
    """Set torch up for training. On exit, restore that, the random states and the log level."""
    gpus = [device.index] if device.type == "cuda" else []
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        stack.enter_context(torch.random.fork_rng(gpus))
        stack.callback(logger.setLevel, logger.level)

        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(usable_threads())
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.enable_grad())
        if gpus:
            stack.enter_context(torch.cuda.device(device))
        yield


@contextmanager
def training_log(log_file: str | None) -> Iterator[None]:
    """Show the log as `onmt_train` does, within the limits of the caller's own logging setup.

    It goes to standard error only if the caller has no handler, and a level that the caller has
    set on the logger "onmt" holds.
    """
    handlers: list[logging.Handler] = [] if logger.hasHandlers() else [logging.StreamHandler()]
    if log_file:
        Path(log_file).parent.mkdir(parents=True, exist_ok=True)
        handlers.append(logging.FileHandler(log_file, encoding="utf-8"))
    with ExitStack() as stack:
        if logger.level == logging.NOTSET:
            stack.callback(logger.setLevel, logging.NOTSET)
            logger.setLevel(logging.INFO)
        for handler in handlers:
            handler.setFormatter(_LOG_FORMAT)
            logger.addHandler(handler)
            stack.callback(handler.close)
            stack.callback(logger.removeHandler, handler)
        yield
