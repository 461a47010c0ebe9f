"""Dropout as a mask to multiply by. Drawing a new one costs a CPU as much as a matrix product."""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

_STARTS = 1 << 20


def dropout_mask(like: Tensor, rate: float) -> Tensor:
    """On a CPU, a stretch of one long random mask, from a random start."""
    if like.device.type != "cpu":
        return functional.dropout(torch.ones_like(like), rate)
    size, start = like.numel(), int(torch.randint(_STARTS, ()))
    return _long_mask(rate, 1 << size.bit_length())[start : start + size].view(like.shape)


@lru_cache(8)
def _long_mask(rate: float, length: int) -> Tensor:
    draws = torch.rand(length + _STARTS, generator=torch.Generator().manual_seed(0))
    return (draws >= rate) / (1 - rate)
