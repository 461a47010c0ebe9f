"""Pick this process's device, and work with the other processes that `torchrun` started."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from typing import Any, TypeVar, cast

import torch
from torch import Tensor, distributed

from onmt_modular.errors import ModularError

Item = TypeVar("Item")
Value = TypeVar("Value")

# Tensors are sent in buckets of this many numbers: few calls, and no copy of a whole model.
_BUCKET_NUMBERS = 1 << 24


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
        # gloo's threads can abort a process if they still hold a tensor when Python exits.
        distributed.barrier()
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


def from_all_processes(value: Value) -> list[Value]:
    """Return the value that each process gives, by rank."""
    values: list[Any] = [value] * rank_and_world_size()[1]
    if distributed.is_initialized():
        distributed.all_gather_object(values, value)
    return values


def map_across_processes(function: Callable[[Item], Value], items: Sequence[Item]) -> list[Value]:
    """Return the result for every item, of which each process computes its share."""
    rank, world_size = rank_and_world_size()
    start, end = (len(items) * share // world_size for share in (rank, rank + 1))
    return list(chain.from_iterable(from_all_processes([function(x) for x in items[start:end]])))


def refuse_differences(facts: Mapping[str, object]) -> None:
    """End every process if one has other facts than the first. The keys name them to the user."""
    first, *others = from_all_processes(facts)
    for rank, other in enumerate(others, 1):
        for name, fact in first.items():
            if other.get(name) != fact:
                raise ModularError(
                    f"The processes of rank 0 and {rank} differ in {name}. "
                    "Give every machine the same config and files."
                )


def sum_across_processes(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor, in place, by its sum over all processes."""
    _in_buckets(distributed.all_reduce, tensors)


def copy_from_first_process(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor, in place, by that of the first process."""
    _in_buckets(lambda bucket: distributed.broadcast(bucket, 0), tensors)


@torch.no_grad()
def _in_buckets(collective: Callable[[Tensor], object], tensors: Sequence[Tensor]) -> None:
    if not distributed.is_initialized():
        return
    buckets: list[list[Tensor]] = []
    room = 0
    for tensor in tensors:
        if tensor.numel() > room:
            buckets.append([])
            room = _BUCKET_NUMBERS
        buckets[-1].append(tensor)
        room -= tensor.numel()
    for bucket in buckets:
        flat = torch.cat([tensor.reshape(-1) for tensor in bucket])
        collective(flat)
        parts = flat.split([tensor.numel() for tensor in bucket])
        torch._foreach_copy_(bucket, list(map(Tensor.view_as, parts, bucket)))
