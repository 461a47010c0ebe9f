"""Keep freed memory in the process, so that each step does not fault its tensors in again."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def reuse_freed_memory() -> None:
    if platform.libc_ver()[0] == "glibc":
        library = ctypes.CDLL(None)
        library.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # the most that glibc accepts
        library.mallopt(_M_TRIM_THRESHOLD, 512 << 20)
