"""Dropout rates, and dropout as a mask to multiply by."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional

# A mask starts at one of this many offsets, so two masks are hardly ever the same.
_START_OFFSETS = 1 << 20
_CACHED_MASKS = 16


@dataclass
class DropoutRates:
    """The two rates, which act where OpenNMT-py's do. All layers of a model share one object."""

    hidden: float = 0.0  # embeddings, each sublayer's output, and feed-forward activations
    attention: float = 0.0  # the weights of self-attention and of cross-attention


def dropout_mask(like: Tensor, rate: float, dtype: torch.dtype = torch.float32) -> Tensor:
    """Return a mask of `like`'s shape that holds 0 at the `rate`, and 1 / (1 - rate) elsewhere.

    On a CPU, drawing a new mask costs as much as a matrix product. So the mask is a slice, at a
    random offset, of one long mask of this `dtype` that is drawn once.
    """
    if like.device.type != "cpu":
        return functional.dropout(torch.ones_like(like), rate)
    size = like.numel()
    start = int(torch.randint(_START_OFFSETS, ()))
    long_mask = _long_mask(rate, 1 << size.bit_length(), dtype)
    return long_mask[start : start + size].view(like.shape)


def mask_slices(shape: tuple[int, ...], length: int, rate: float) -> tuple[Tensor, Tensor]:
    """Return the long mask, and for each entry of `shape` the start of a slice of this length."""
    long_mask = _long_mask(rate, 1 << length.bit_length(), torch.float32)
    return long_mask, torch.randint(_START_OFFSETS, shape)


@lru_cache(_CACHED_MASKS)
def _long_mask(rate: float, length: int, dtype: torch.dtype) -> Tensor:
    draws = torch.rand(length + _START_OFFSETS, generator=torch.Generator().manual_seed(0))
    return ((draws >= rate) / (1 - rate)).to(dtype)
