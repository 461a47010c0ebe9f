"""Count the usable cores, and tune glibc's allocator.

The tuning affects the whole process and cannot be undone, so only a command may ask for it, never
a library call. Without glibc, as on macOS and Windows, it does nothing.
"""

import ctypes
import math
import mmap
import os
from pathlib import Path

# The parameters of mallopt(3), numbered as in glibc's malloc.h.
_M_TRIM_THRESHOLD = -1
_M_TOP_PAD = -2
_M_MMAP_THRESHOLD = -3
_M_MMAP_MAX = -4
_M_ARENA_MAX = -8

# Free memory at the top of the heap goes back to the system only beyond this size.
_TRIM_THRESHOLD_BYTES = 1 << 30
# The heap grows in steps of this size, which also makes glibc keep a thread's spare heap.
_TOP_PAD_BYTES = 64 << 20
# This must stay below the trim threshold, or freeing the marked stretch would give it back.
_HUGE_PAGE_BYTES = 900 << 20
_DEFAULT_MMAP_MAX = 1 << 16  # glibc's own
_MMAP_THRESHOLD_BYTES = 256 << 10

# The files that hold a container's CPU quota and its period, in cgroup versions 2 and 1.
_QUOTA_FILES = (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"])


def available_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Return the number of cores that CPU affinity and a container's quota allow.

    A container sees all of its host's cores, but may only have the time of a few.
    """
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else (os.cpu_count() or 1)
    for names in _QUOTA_FILES:
        if all((cgroup / name).is_file() for name in names):
            quota, period = " ".join((cgroup / name).read_text() for name in names).split()
            if quota.isdigit():  # "max" and "-1" mean that there is none
                return min(cores, math.ceil(int(quota) / int(period)))
    return cores


def reuse_freed_memory() -> None:
    """Keep freed memory in the process, so that each step does not page its arrays in again."""
    if glibc := _load_glibc():
        # A block that was mapped on its own would go back to the system when freed.
        glibc.mallopt(_M_MMAP_MAX, 0)
        glibc.mallopt(_M_TRIM_THRESHOLD, _TRIM_THRESHOLD_BYTES)
        glibc.mallopt(_M_TOP_PAD, _TOP_PAD_BYTES)


def use_huge_pages() -> None:
    """Reuse freed memory, and ask for transparent huge pages for the next stretch of the heap.

    Each step reads through all of a model's weights, and small pages slow that down. The marked
    stretch takes no memory until it is used.
    """
    reuse_freed_memory()
    if glibc := _load_glibc():
        # With more arenas than one, threads would allocate outside the marked stretch.
        glibc.mallopt(_M_ARENA_MAX, 1)
        glibc.malloc.restype = ctypes.c_void_p
        size = ctypes.c_size_t(_HUGE_PAGE_BYTES)
        if start := glibc.malloc(size):
            first_page = ctypes.c_void_p(start - start % mmap.PAGESIZE)
            glibc.madvise(first_page, size, mmap.MADV_HUGEPAGE)
            glibc.free(ctypes.c_void_p(start))


def stop_heap_growth() -> None:
    """From now on, map a large block on its own if it fits no hole in the heap.

    Tensors of ever new shapes fragment the heap, which would otherwise keep growing.
    """
    if glibc := _load_glibc():
        glibc.mallopt(_M_MMAP_MAX, _DEFAULT_MMAP_MAX)
        glibc.mallopt(_M_MMAP_THRESHOLD, _MMAP_THRESHOLD_BYTES)


def _load_glibc() -> ctypes.CDLL | None:
    """Return the process's C library if it is glibc, which alone has `malloc_trim`."""
    if os.name != "posix":
        return None
    library = ctypes.CDLL(None)
    return library if hasattr(library, "malloc_trim") else None
