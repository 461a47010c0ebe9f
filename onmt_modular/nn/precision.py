"""Choose the number format of matrix products from what torch can use on this hardware."""

from functools import cache
from typing import Literal

import torch
from llvmlite.binding import get_host_cpu_features

Precision = Literal["fp32", "bf16", "int8"]

# Their product is an ordinary number, so it is zero only if the subnormal one was read as zero.
_SUBNORMAL = 2.0**-130
_HUGE = 2.0**100
_PROBE_SHAPE = (64, 64)
_FIRST_CUDA_WITH_BF16 = (8, 0)  # Ampere's compute capability


def best_precision(device: torch.device) -> Precision:
    """Return the fastest precision for products with frozen weights on this device."""
    if device.type == "cuda":
        has_bf16 = torch.cuda.get_device_capability(device) >= _FIRST_CUDA_WITH_BF16
        return "bf16" if has_bf16 else "fp32"
    # Vector units multiply bytes twice as fast as bf16. Intel's matrix units beat both.
    if has_cpu_bf16() and get_host_cpu_features().get("amx-bf16"):
        return "bf16"
    return "int8" if has_onednn(device) else "fp32"


@cache
def has_cpu_bf16() -> bool:
    """Tell whether oneDNN multiplies bf16 with the CPU's own instructions in this process.

    The CPU's flags do not tell, because `ONEDNN_MAX_CPU_ISA` can forbid the instructions. Nor does
    torch's query, which also counts oneDNN's emulation, and that is slower than float32. The
    product itself does: the instructions read a subnormal number as zero, and the emulation keeps
    it, as float32 does.
    """
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or not has_onednn(torch.device("cpu")):
        return False
    if not torch.ops.mkldnn._is_mkldnn_bf16_supported():
        return False
    return _drops_subnormals(torch.bfloat16) and not _drops_subnormals(torch.float32)


def _drops_subnormals(dtype: torch.dtype) -> bool:
    rows = torch.full(_PROBE_SHAPE, _SUBNORMAL, device="cpu").to(dtype)
    weight = torch.full(_PROBE_SHAPE, _HUGE, device="cpu").to(dtype)
    return not torch.ops.mkldnn._linear_pointwise(rows, weight, None, "none", [], "").any()


def has_onednn(device: torch.device) -> bool:
    """Tell whether oneDNN's prepacked and int8 kernels can run on this device."""
    on_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and on_x86 and bool(torch.backends.mkldnn.is_available())


def float_precision(precision: Precision) -> Precision:
    """Return the precision of the products that stay in floating point when others are int8."""
    if precision != "int8":
        return precision
    return "bf16" if has_cpu_bf16() else "fp32"


def activation_type(precision: Precision) -> torch.dtype:
    """Return the type in which a linear layer takes its input. int8 quantises from float32."""
    return torch.bfloat16 if precision == "bf16" else torch.float32
