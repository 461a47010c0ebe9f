"""Vectors of 16 float32 lanes for numba, whose own vectoriser gives up on short loops.

LLVM maps a vector to one AVX-512 register, two of AVX2 or four of NEON. Vectors take `+`, `-` and
`*`. Loads and stores address an array by the offset from its first element, and check no bounds.
A `uint16` array holds bfloat16, which numba has no type for.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from numpy.typing import NDArray
from torch import Tensor

from onmt_modular.nn.kernels.compiling import inlined, intrinsic, kernel  # noqa: F401

LANES = 16
CACHE_LINE = 64  # bytes

INT32 = ir.IntType(32)
FLOATS = ir.VectorType(ir.FloatType(), LANES)
INTEGERS = ir.VectorType(INT32, LANES)
_HALVES = ir.VectorType(ir.IntType(16), LANES)


def as_array(tensor: Tensor) -> NDArray[Any]:
    """Return a CPU tensor as a contiguous array for a kernel. It is copied only if it is not."""
    if tensor.dtype == torch.bfloat16:
        return tensor.contiguous().view(torch.int16).numpy().view(np.uint16)
    return tensor.contiguous().numpy()


@inlined
def aligned_matrix(rows: int, columns: int, dtype: Any) -> NDArray[Any]:
    """Return an empty matrix that starts at a cache line. numba's own may start inside one."""
    size = np.empty(0, dtype).itemsize
    spacious = np.empty(rows * columns + CACHE_LINE // size, dtype)
    first = -np.intp(spacious.ctypes.data) % CACHE_LINE // size
    return spacious[first : first + rows * columns].reshape(rows, columns)


class Register(types.Type):
    """A numba type whose values are of one LLVM vector type."""

    def __init__(self, llvm_name: str, lanes: int) -> None:
        self.llvm_name, self.lanes = llvm_name, lanes
        super().__init__(f"<{lanes} x {llvm_name}>")


@register_model(Register)
class _RegisterModel(models.PrimitiveModel):
    def __init__(self, manager: Any, register: Register) -> None:
        element = ir.FloatType() if register.llvm_name == "float" else INT32
        super().__init__(manager, register, ir.VectorType(element, register.lanes))


vector = Register("float", LANES)
_pair = types.UniTuple(vector, 2)


def call(builder: Any, name: str, result: ir.Type, *arguments: Any, **flags: Any) -> Any:
    """Emit a call of an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, name)
    return builder.call(function, arguments, **flags)


def address(context: Any, builder: Any, kind: Any, array: Any, offset: Any, of: ir.Type) -> Any:
    """Emit a pointer to a value of the type `of`, at an offset in an array of this `kind`."""
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [offset]), of.as_pointer())


def shuffle(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    """Emit a vector of these lanes, which are numbered through both vectors."""
    lanes = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(lanes))(lanes))


def repeated(builder: Any, value: Any, lanes: int = LANES) -> Any:
    """Emit a vector with the value in every lane."""
    first = builder.insert_element(ir.VectorType(value.type, lanes)(None), value, INT32(0))
    return shuffle(builder, first, first, [0] * lanes)


def _lanes_below(builder: Any, count: Any) -> Any:
    limits = repeated(builder, builder.trunc(count, INT32))
    return builder.icmp_signed("<", INTEGERS(list(range(LANES))), limits)


@intrinsic
def broadcast(typing: Any, value: Any) -> Any:
    """Return a vector with the number in every lane."""
    return vector(types.float32), lambda context, builder, _, given: repeated(builder, given[0])


@intrinsic
def load(typing: Any, array: Any, offset: Any) -> Any:
    """Read a vector from float32, bfloat16 or int8."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        stored = ir.VectorType(context.get_data_type(array.dtype), LANES)
        values = builder.load(address(context, builder, array, given[0], given[1], stored), align=1)
        if array.dtype == types.int8:
            return builder.sitofp(values, FLOATS)
        if array.dtype == types.uint16:
            values = builder.shl(builder.zext(values, INTEGERS), INTEGERS(16))
        return builder.bitcast(values, FLOATS)

    return vector(array, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, offset: Any, values: Any) -> Any:
    """Write a vector as float32, or rounded to the nearest bfloat16 or integer."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        stored = given[2]
        if array.dtype == types.uint16:
            bits = builder.bitcast(stored, INTEGERS)
            is_odd = builder.and_(builder.lshr(bits, INTEGERS(16)), INTEGERS(1))
            bits = builder.add(builder.add(bits, INTEGERS(0x7FFF)), is_odd)
            stored = builder.trunc(builder.lshr(bits, INTEGERS(16)), _HALVES)
        elif array.dtype != types.float32:
            # Adding this rounds a float32 to a whole number, and leaves that in its lowest bits.
            bits = builder.bitcast(builder.fadd(stored, FLOATS(1.5 * 2**23)), INTEGERS)
            stored = builder.trunc(bits, ir.VectorType(ir.IntType(array.dtype.bitwidth), LANES))
        builder.store(
            stored, address(context, builder, array, given[0], given[1], stored.type), align=1
        )

    return types.void(array, types.intp, vector), emit


@intrinsic
def load_first(typing: Any, array: Any, offset: Any, count: Any, filler: Any) -> Any:
    """Read at most `count` float32 values, and fill the other lanes."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        place = address(context, builder, array, given[0], given[1], FLOATS)
        mask, others = _lanes_below(builder, given[2]), repeated(builder, given[3])
        return call(builder, "llvm.masked.load.v16f32.p0", FLOATS, place, INT32(4), mask, others)

    return vector(array, types.intp, types.intp, types.float32), emit


@intrinsic
def store_first(typing: Any, array: Any, offset: Any, count: Any, values: Any) -> Any:
    """Write at most the first `count` lanes as float32."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        place = address(context, builder, array, given[0], given[1], FLOATS)
        mask, name = _lanes_below(builder, given[2]), "llvm.masked.store.v16f32.p0"
        call(builder, name, ir.VoidType(), given[3], place, INT32(4), mask)

    return types.void(array, types.intp, types.intp, vector), emit


def _even_and_odd(context: Any, builder: Any, low: Any, high: Any) -> Any:
    halves = [shuffle(builder, low, high, range(first, 2 * LANES, 2)) for first in (0, 1)]
    return context.make_tuple(builder, _pair, halves)


@intrinsic
def load_pair(typing: Any, array: Any, offset: Any) -> Any:
    """Read the even and the odd ones of 32 numbers, which for bfloat16 needs no shuffle."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        place = address(context, builder, array, given[0], given[1], FLOATS)
        first = builder.load(place, align=1)
        if array.dtype == types.float32:
            second = builder.load(builder.gep(place, [INT32(1)]), align=1)
            return _even_and_odd(context, builder, first, second)
        bits = builder.bitcast(first, INTEGERS)
        halves = builder.shl(bits, INTEGERS(16)), builder.and_(bits, INTEGERS(-1 << 16))
        return context.make_tuple(builder, _pair, [builder.bitcast(x, FLOATS) for x in halves])

    return _pair(array, types.intp), emit


@intrinsic
def deinterleave(typing: Any, low: Any, high: Any) -> Any:
    """Return the even and the odd lanes of two vectors."""
    return _pair(vector, vector), lambda context, builder, _, given: _even_and_odd(
        context, builder, *given
    )


@intrinsic
def interleave(typing: Any, even: Any, odd: Any) -> Any:
    """The inverse of `deinterleave`."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
        halves = [shuffle(builder, given[0], given[1], lanes[at : at + LANES]) for at in (0, LANES)]
        return context.make_tuple(builder, _pair, halves)

    return _pair(vector, vector), emit


@intrinsic
def prefetch(typing: Any, array: Any, offset: Any) -> Any:
    """Ask for a cache line to be brought into the second-level cache. Any offset is safe."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        place = address(context, builder, array, given[0], given[1], ir.IntType(8))
        for_reading, locality, as_data = INT32(0), INT32(2), INT32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), place, for_reading, locality, as_data)

    return types.void(array, types.intp), emit


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _lane_by_lane(combine: Callable[..., Any]) -> Any:
    def typed(typing: Any, first: Any, second: Any) -> Any:
        return vector(vector, vector), lambda context, builder, _, given: combine(builder, *given)

    return intrinsic(typed)


def _across_lanes(combine: Callable[..., Any]) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        values = given[0]
        while half := values.type.count // 2:
            low, high = (shuffle(builder, values, values, range(at, at + half)) for at in (0, half))
            values = combine(builder, low, high)
        return builder.extract_element(values, INT32(0))

    return intrinsic(lambda typing, values: (types.float32(vector), emit))


def _define_operator(symbol: Callable[..., Any], instruction: str) -> None:
    # With `contract`, a product and a sum become one fused multiply-add.
    operation = _lane_by_lane(
        lambda builder, *operands: getattr(builder, instruction)(*operands, flags=["contract"])
    )

    @overload(symbol, jit_options={"forceinline": True})
    def for_vectors(first, second):  # type: ignore[no-untyped-def]  # numba compares signatures
        if first == second == vector:
            return lambda first, second: operation(first, second)
        return None


_define_operator(operator.add, "fadd")
_define_operator(operator.iadd, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
maximum = _lane_by_lane(_larger)
lane_maximum = _across_lanes(_larger)
lane_sum = _across_lanes(ir.IRBuilder.fadd)


@intrinsic
def add_lane_sums(typing: Any, array: Any, offset: Any, vectors: Any) -> Any:
    """Add each vector's `lane_sum` to an element of the array. The tuple has 2, 4, 8 or 16."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        # Each round adds the halves of every vector's lanes, and packs two results into one.
        parts, lanes = cgutils.unpack_tuple(builder, given[2]), LANES
        while lanes := lanes // 2:
            pairs = list(zip(parts[::2], parts[1::2] or parts, strict=True))
            every = range(parts[0].type.count * min(len(parts), 2))
            halves = [[at for at in every if at // lanes % 2 == half] for half in (0, 1)]
            parts = [
                builder.fadd(*(shuffle(builder, *pair, half) for half in halves)) for pair in pairs
            ]
        place = address(context, builder, array, given[0], given[1], parts[0].type)
        builder.store(builder.fadd(builder.load(place, align=1), parts[0]), place, align=1)

    return types.void(array, types.intp, vectors), emit


_LOWEST_EXPONENT = -87.0  # e to a lower power is not a normal float32
_LN_2_HIGH = 0.693359375  # has so few bits that its product with a whole number is exact
_TAYLOR_DEGREE = 6


@intrinsic
def exp(typing: Any, powers: Any) -> Any:
    """Return e to powers of at most 88, within 3e-7 of the true value. Below -87 it is 0."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        def multiply_add(*operands: Any) -> Any:
            return call(builder, "llvm.fmuladd.v16f32", FLOATS, *operands)

        # e^x = 2^n * e^r, with a whole n and a small r.
        rounder = FLOATS(1.5 * 2**23)
        shifted = multiply_add(given[0], FLOATS(1 / math.log(2)), rounder)
        whole = builder.fsub(shifted, rounder)
        rest = multiply_add(whole, FLOATS(-_LN_2_HIGH), given[0])
        rest = multiply_add(whole, FLOATS(_LN_2_HIGH - math.log(2)), rest)
        series = FLOATS(1 / math.factorial(_TAYLOR_DEGREE))
        for degree in reversed(range(_TAYLOR_DEGREE)):
            series = multiply_add(series, rest, FLOATS(1 / math.factorial(degree)))
        exponent = builder.shl(builder.bitcast(shifted, INTEGERS), INTEGERS(23))
        result = builder.bitcast(builder.add(builder.bitcast(series, INTEGERS), exponent), FLOATS)
        underflows = builder.fcmp_ordered("<", given[0], FLOATS(_LOWEST_EXPONENT))
        return builder.select(underflows, FLOATS(0.0), result)

    return vector(vector), emit
