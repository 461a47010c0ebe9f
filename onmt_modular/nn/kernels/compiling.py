"""The decorators that compile kernels, and the cache that keeps them on disk."""

import hashlib
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from platformdirs import user_cache_dir

logger = logging.getLogger("onmt_modular")

# Infinities must survive, so of the fast-math flags only those that reorder sums are on.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"contract", "reassoc"},
    "no_cfunc_wrapper": True,
}

# For functions that only kernels call.
inlined: Callable[..., Any] = numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
intrinsic: Callable[..., Any] = numba.extending.intrinsic


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function on its first call with each set of types, or load it from the cache."""
    dispatcher = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # no folder can be written, so each process compiles anew
        dispatcher._cache = _KernelCache(function)
    return dispatcher


class _KernelCache(FunctionCache):
    """numba's cache, but quicker to open, and renewed when damaged or when any kernel changes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        # numba would write into the package, where uninstalling leaves the files behind.
        settings = vars(numba.config)
        chosen = settings["CACHE_DIR"]
        settings["CACHE_DIR"] = chosen or user_cache_dir("numba", appauthor=False)
        try:
            super().__init__(function)
        finally:
            settings["CACHE_DIR"] = chosen

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first import all of its compiler, and SciPy, which takes a third of a second.
        rtsys.initialize(context)
        try:
            if compiled := self._load_overload(signature, context):
                return compiled
        except Exception:  # unpickling a damaged file can raise anything
            with suppress(OSError):
                self.flush()
        _announce_compiling()
        return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError):  # a full disk only makes the next process compile again
            super().save_overload(signature, compiled)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # numba watches only a kernel's own file, and not those of the functions that it calls.
        return super()._index_key(signature, codegen), _hash_of_sources()


@cache
def _hash_of_sources() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    return hashlib.sha256(b"".join(sources)).hexdigest()


@cache
def _announce_compiling() -> None:
    if sys.stderr.isatty():
        logger.warning("Compiling kernels for this CPU. They are kept for later runs.")
