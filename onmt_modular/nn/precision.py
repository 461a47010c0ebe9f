"""The number format of the frozen matrix products, chosen from the hardware."""

from typing import Literal

import torch

Precision = Literal["fp32", "bf16", "int8"]


def best_precision(device: torch.device) -> Precision:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp32"
    if has_cpu_bf16():
        return "bf16"
    return "int8" if has_onednn(device) else "fp32"


def has_cpu_bf16() -> bool:
    """Real instructions only: oneDNN also emulates bf16, more slowly than float32."""
    try:
        with open("/proc/cpuinfo") as description:
            flags = set(description.read().split())
    except OSError:
        return False
    return has_onednn(torch.device("cpu")) and not flags.isdisjoint({"avx512_bf16", "amx_bf16"})


def has_onednn(device: torch.device) -> bool:
    on_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and on_x86 and bool(torch.backends.mkldnn.is_available())


def activation_type(precision: Precision) -> torch.dtype:
    return torch.bfloat16 if precision == "bf16" else torch.float32
