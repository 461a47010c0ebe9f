"""Run a kernel on torch's own threads.

After each of torch's operators its OpenMP threads spin for some milliseconds, so the threads of a
second pool, such as numba's, would find the cores taken. A kernel here takes a `team` instead:

    for item in shared_items(team):
        ...

Each thread runs the whole kernel, so what comes before that loop may only allocate scratch space.
An item's result must not depend on the thread that claims it. Then the number of threads does not
change a single bit.
"""

import ctypes
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, models, register_model
from numpy.typing import NDArray

from onmt_modular.nn.kernels.simd import inlined

Team = NDArray[np.int64]
# Its entries.
_NEXT_ITEM, _ITEMS, _THREADS, _OPENMP_PARALLEL = range(4)
_BYTE_POINTER = ir.IntType(8).as_pointer()
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)
_OPENMP_BODY = ir.FunctionType(ir.VoidType(), [_BYTE_POINTER])
# GOMP_parallel(body, its argument, threads, flags)
_OPENMP_ENTRY = ir.FunctionType(
    ir.VoidType(), [_OPENMP_BODY.as_pointer(), _BYTE_POINTER, _INT32, _INT32]
)
_BLOCK_ROWS = 16  # enough work to be worth claiming


def row_blocks(rows: int) -> int:
    """Return the number of items of a kernel that takes its rows in blocks."""
    return -(-rows // _BLOCK_ROWS)


@inlined
def rows_of_block(block: int, rows: int) -> range:
    return range(block * _BLOCK_ROWS, min((block + 1) * _BLOCK_ROWS, rows))


def run_on_threads(kernel: Callable[..., None], items: int, *arguments: Any) -> None:
    """Call `kernel(team, *arguments)` on as many threads as torch uses."""
    # Always all of them, since OpenMP would end the threads that a smaller team leaves out.
    threads = torch.get_num_threads() if items > 1 else 1
    if threads == 1 or _openmp_parallel():
        kernel(np.array([0, items, threads, _openmp_parallel()], np.int64), *arguments)
        return
    team = np.array([0, items, 1, 0], np.int64)
    for call in [_pool().submit(kernel, team, *arguments) for _ in range(threads)]:
        call.result()


@cache
def _openmp_parallel() -> int:
    """Return the address of GOMP_parallel in the OpenMP library that torch loaded, or 0."""
    function = getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)
    return 0 if function is None else ctypes.cast(function, ctypes.c_void_p).value or 0


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor()


class _SharedItems(types.SimpleIteratorType):
    """The numba type of an iterator, whose value is the address of a team."""

    def __init__(self) -> None:
        super().__init__("shared items", types.int64)


@register_model(_SharedItems)
class _SharedItemsModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _SharedItems) -> None:
        super().__init__(manager, kind, _INT64.as_pointer())


@lower_builtin("iternext", _SharedItems)
@iternext_impl(RefType.UNTRACKED)
def _next_item(context: Any, builder: Any, signature: Any, given: Any, result: Any) -> None:
    item = builder.atomic_rmw("add", _entry(builder, given[0], _NEXT_ITEM), _INT64(1), "monotonic")
    result.set_valid(
        builder.icmp_signed("<", item, builder.load(_entry(builder, given[0], _ITEMS)))
    )
    result.yield_(item)


@intrinsic
def shared_items(typing: Any, team: Any) -> Any:
    """Iterate over the items that no other thread has taken.

    The first call of the kernel that contains this calls that kernel again on each thread, waits,
    and then finds no item left. Those calls find a team of one, and so go on at once.
    """

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        entries = context.make_array(team)(context, builder, given[0]).data
        threads = builder.load(_entry(builder, entries, _THREADS))
        with builder.if_then(builder.icmp_signed(">", threads, _INT64(1))):
            builder.store(_INT64(1), _entry(builder, entries, _THREADS))
            address = builder.load(_entry(builder, entries, _OPENMP_PARALLEL))
            arguments = cgutils.make_anonymous_struct(builder, builder.function.args)
            stored = builder.bitcast(cgutils.alloca_once_value(builder, arguments), _BYTE_POINTER)
            body = _openmp_body(builder.function, arguments.type)
            parallel = builder.inttoptr(address, _OPENMP_ENTRY.as_pointer())
            builder.call(parallel, [body, stored, builder.trunc(threads, _INT32), _INT32(0)])
        return entries

    return _SharedItems()(team), emit


def _entry(builder: Any, team: Any, index: int) -> Any:
    return builder.gep(team, [_INT64(index)])


def _openmp_body(kernel: ir.Function, arguments_type: ir.Type) -> ir.Function:
    """Return a function that takes the address of the kernel's arguments, and calls it."""
    body = ir.Function(kernel.module, _OPENMP_BODY, f"{kernel.name}.on_thread")
    body.linkage = "internal"
    builder = ir.IRBuilder(body.append_basic_block())
    stored = builder.load(builder.bitcast(body.args[0], arguments_type.as_pointer()))
    arguments = [builder.extract_value(stored, index) for index in range(len(kernel.args))]
    builder.call(kernel, arguments, attrs=["noinline"])
    builder.ret_void()
    return body
