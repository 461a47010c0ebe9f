"""The number format of the frozen matrix products, chosen from what torch can use here."""

from functools import cache
from typing import Literal

import torch

Precision = Literal["fp32", "bf16", "int8"]

# Their product is an ordinary number, so it is zero only if the subnormal one was read as zero.
_SUBNORMAL, _HUGE = 2.0**-130, 2.0**100
_PROBE_SHAPE = (64, 64)


def best_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp32"
    if has_cpu_bf16():
        return "bf16"
    return "int8" if has_onednn(device) else "fp32"


@cache
def has_cpu_bf16() -> bool:
    """Whether oneDNN multiplies bf16 with the CPU's own instructions in this process.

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
    on_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and on_x86 and bool(torch.backends.mkldnn.is_available())


def activation_type(precision: Precision) -> torch.dtype:
    return torch.bfloat16 if precision == "bf16" else torch.float32
