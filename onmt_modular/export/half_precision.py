"""Run the torch model with 16-bit activations, as CTranslate2 does on a GPU and no CPU can."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from onmt_modular.errors import ModularError
from onmt_modular.nn.modular import ModularModel
from onmt_modular.weights.architecture import Arrays

# Other text may give larger activations than the probe sentences do.
_HEADROOM = 2
_ADVICE = "Use the quantization bfloat16, int8_bfloat16 or int8."


def check_weights_fit(arrays: Arrays, float_type: str) -> None:
    """Refuse a weight that the type cannot hold, even if no probe sentence would meet it."""
    largest = torch.finfo(getattr(torch, float_type)).max
    for name, array in arrays.items():
        if (peak := max(np.max(array), -np.min(array))) > largest:
            raise ModularError(
                f"The weights {name} reach {peak:,.0f}, which overflows {float_type}. {_ADVICE}"
            )


def round_activations(model: ModularModel, float_type: str) -> None:
    """Make each layer round what it reads and writes, and refuse values near overflow."""
    dtype = getattr(torch, float_type)
    largest = torch.finfo(dtype).max

    def rounded(value: Any) -> Any:
        if not (isinstance(value, Tensor) and value.is_floating_point()):
            return value
        if (peak := float(value.abs().max())) > largest / _HEADROOM:
            raise ModularError(
                f"This model's activations reach {peak:,.0f} or more, and {float_type} ends at "
                f"{largest:,.0f}, so it could overflow on a GPU. {_ADVICE}"
            )
        return value.to(dtype).to(value.dtype)

    def round_inputs(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return tuple(map(rounded, inputs))

    def round_output(_: nn.Module, __: tuple[Any, ...], output: Any) -> Any:
        return rounded(output)

    for block in model.feed_forwards():
        block.is_sparse = False  # the sparse path does not call its linear layers
    for layer in model.modules():
        layer.register_forward_pre_hook(round_inputs)
        layer.register_forward_hook(round_output)
