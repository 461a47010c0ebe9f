"""Products and transposes of small float32 matrices that stay in the first-level cache."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import intrinsic
from numpy.typing import NDArray

from onmt_modular.nn.kernels import simd
from onmt_modular.nn.kernels.simd import FLOATS, LANES, inlined, kernel

Floats = NDArray[np.float32]

# Eight registers of sums keep two multipliers busy. With AVX2, a vector takes two registers.
TILE_ROWS = 8 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 4


@kernel
def aligned_zeros(rows: int, columns: int) -> Floats:
    """Return a matrix whose vectors do not straddle cache lines."""
    matrix = simd.aligned_matrix(rows, columns, np.float32)
    matrix[:] = 0
    return matrix


@inlined
def multiply(left: Floats, right: Floats, result: Floats, rows: int, adds: bool) -> None:
    """Store left[:rows] @ right in the result, or add it. `rows` is rounded up to whole tiles."""
    _multiply(left, left.shape[1], np.intp(1), right, result, rows, len(right), adds)


@inlined
def multiply_transposed(left: Floats, right: Floats, result: Floats, depth: int) -> None:
    """Store left[:depth].T @ right[:depth] in the result."""
    _multiply(left, np.intp(1), left.shape[1], right, result, len(result), depth, np.bool_(False))


@kernel
def _multiply(
    left: Floats,
    row_stride: int,
    stride: int,
    right: Floats,
    result: Floats,
    rows: int,
    depth: int,
    adds: bool,
) -> None:
    for row in range(0, rows, TILE_ROWS):
        for column in range(0, right.shape[1], LANES):
            _multiply_tile(left, right, result, (row, column, row_stride, stride, depth), adds)


@intrinsic
def _multiply_tile(typing: Any, left: Any, right: Any, result: Any, sizes: Any, adds: Any) -> Any:
    """Compute TILE_ROWS rows and one vector of columns of a product, with its sums in registers."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        row, column, row_stride, stride, depth = cgutils.unpack_tuple(builder, given[3])
        columns = builder.extract_value(
            context.make_array(right)(context, builder, given[1]).shape, 1
        )
        rows = [builder.add(row, row.type(index)) for index in range(TILE_ROWS)]

        def vector_at(matrix: Any, index: Any) -> Any:
            offset = builder.add(builder.mul(index, columns), column)
            return simd.address(context, builder, right, matrix, offset, FLOATS)

        sums = []
        for each in rows:
            before = builder.load(vector_at(given[2], each), align=1)
            sums.append(
                cgutils.alloca_once_value(builder, builder.select(given[4], before, FLOATS(0)))
            )
        with cgutils.for_range(builder, depth) as step:
            values = builder.load(vector_at(given[1], step.index), align=1)
            for each, total in zip(rows, sums, strict=True):
                at = builder.add(builder.mul(each, row_stride), builder.mul(step.index, stride))
                place = simd.address(context, builder, left, given[0], at, FLOATS.element)
                terms = simd.repeated(builder, builder.load(place)), values, builder.load(total)
                builder.store(simd.call(builder, "llvm.fmuladd.v16f32", FLOATS, *terms), total)
        for each, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), vector_at(given[2], each), align=1)

    return types.void(left, right, result, types.UniTuple(types.intp, 5), adds), emit


@kernel
def transpose(matrix: Floats, result: Floats) -> None:
    """[LANES, a multiple of LANES] -> [that multiple, LANES]"""
    for column in range(0, len(result), LANES):
        _transpose_square(matrix, column, len(result), result)


@intrinsic
def _transpose_square(typing: Any, matrix: Any, column: Any, columns: Any, result: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        source, first, width, target = given

        def vector_at(array: Any, start: Any, row: int, stride: Any) -> Any:
            offset = builder.add(start, builder.mul(stride, stride.type(row)))
            return simd.address(context, builder, matrix, array, offset, FLOATS)

        rows = [builder.load(vector_at(source, first, row, width), align=1) for row in range(LANES)]
        # Each round interleaves the upper rows with the lower, which moves one bit of the index.
        half = LANES // 2
        interleaved = [lane // 2 + lane % 2 * LANES for lane in range(2 * LANES)]
        for _ in range(half.bit_length()):
            rows = [
                simd.shuffle(builder, upper, lower, lanes)
                for upper, lower in zip(rows[:half], rows[half:], strict=True)
                for lanes in (interleaved[:LANES], interleaved[LANES:])
            ]
        stride = first.type(LANES)
        for row, values in enumerate(rows):
            builder.store(
                values, vector_at(target, builder.mul(first, stride), row, stride), align=1
            )

    return types.void(matrix, types.intp, types.intp, result), emit
