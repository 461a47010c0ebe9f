"""Pick this process's device, and join the other processes of a run that `torchrun` started."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar, cast

import torch
from torch import distributed

from onmt_modular.errors import ModularError

Value = TypeVar("Value")


def local_rank() -> int | None:
    """Return this process's number on its machine, if `torchrun` started it."""
    return int(os.environ["LOCAL_RANK"]) if distributed.is_torchelastic_launched() else None


def rank_and_world_size() -> tuple[int, int]:
    if not distributed.is_initialized():
        return 0, 1
    return distributed.get_rank(), distributed.get_world_size()


def is_first_process() -> bool:
    return rank_and_world_size()[0] == 0


def training_device(on_gpu: bool) -> torch.device:
    """Return the CPU, or the GPU whose number is this process's local rank."""
    if not on_gpu:
        return torch.device("cpu")
    index = local_rank() or 0
    if index >= torch.cuda.device_count():
        raise ModularError(f"GPU {index} was asked for, but there is no such CUDA device here.")
    return torch.device("cuda", index)


@contextmanager
def process_group(device: torch.device) -> Iterator[None]:
    """Join the processes that `torchrun` started, unless the caller has a group already."""
    if local_rank() is None or distributed.is_initialized():
        yield
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield
    finally:
        distributed.destroy_process_group()


def on_first_process(function: Callable[..., Value], *arguments: object) -> Value:
    """Call a function in the first process only. All get its result, or end with its error."""
    outcome: Value | Exception | None = None
    if is_first_process():
        try:
            outcome = function(*arguments)
        except (ModularError, OSError) as error:
            outcome = error
    outcome = from_first_process(outcome)
    if isinstance(outcome, Exception):
        raise outcome
    return cast(Value, outcome)


def from_first_process(value: Value) -> Value:
    """Return the value that the first process gives."""
    values = [value]
    if distributed.is_initialized():
        distributed.broadcast_object_list(values)
    return values[0]
