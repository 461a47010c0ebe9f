"""An int8 GEMM that quantises its rows, multiplies, rescales and adds the bias in one call.

It takes any number of rows without compiling anew, and its sums are exact, so a row's result does
not depend on the other rows. Each row of both operands has its own scale.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numpy.typing import NDArray

from onmt_modular.nn.kernels import simd
from onmt_modular.nn.kernels.simd import (
    INT32,
    LANES,
    broadcast,
    inlined,
    intrinsic,
    kernel,
    load,
    load_first,
)
from onmt_modular.nn.kernels.threads import Team, shared_items

Floats = NDArray[np.float32]
Bytes = NDArray[np.uint8]

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2].split(",")
_HAS_AVX512 = "+avx512bw" in _FEATURES
_HAS_VNNI = ("+avx512vnni" if _HAS_AVX512 else "+avxvnni") in _FEATURES
HAS_BYTE_MULTIPLY = "+avx2" in _FEATURES  # without it, the kernel is right but slow

# A tile of sums fills half of the CPU's vector registers.
TILE_ROWS = 4
PANEL = 64 if _HAS_AVX512 else 16  # its columns
BLOCK_ROWS = 384  # whose levels stay in the cache while the weights pass
_NATIVE_LANES = 16 if _HAS_AVX512 else 8
_BYTES_PER_SUM = 4  # an instruction adds so many products to each sum
_ZERO_POINT = 128  # activations are unsigned bytes
_ACTIVATION_LEVELS = 127
# With 7 bits, the 16-bit pair sums of AVX2's byte multiply cannot saturate.
_WEIGHT_LEVELS = 127 if _HAS_VNNI else 64
_MOST_SPARSE_DENSITY = 0.4  # of groups of four inputs; above it, whole tiles are faster
_SMALLEST_COLUMN = 1e-12  # the squares of a smaller one could underflow, and hide its true size
_SMALLEST_SCALE = 1e-30  # keeps a row of zeros from dividing by zero

# The instructions that multiply bytes or words and add neighbouring products, by register size.
_PAIR_SUMS = {
    256: ("llvm.x86.avx2.pmadd.ub.sw", "llvm.x86.avx2.pmadd.wd"),
    512: ("llvm.x86.avx512.pmaddubs.w.512", "llvm.x86.avx512.pmaddw.d.512"),
}
_sums = simd.Register("i32", PANEL)
_SUMS = ir.VectorType(INT32, PANEL)


class PackedMatrix(NamedTuple):
    """A quantised weight matrix, padded with zeros and laid out in the order of its use."""

    levels: NDArray[np.int32]  # [panels, inputs / 4, PANEL], with four int8 inputs in each
    offsets: NDArray[np.int32]  # [outputs], which cancel the activations' zero point
    scales: Floats  # [outputs]
    bias: Floats  # [outputs]
    balance: Floats  # [inputs], by which the activations are multiplied


def pack(weight: Floats, bias: Floats | None) -> PackedMatrix:
    """Quantise a matrix of [outputs, inputs]."""
    weight = np.ascontiguousarray(weight)
    # Inputs with small weights tend to be large, so moving each column's size from the weights to
    # the inputs evens out both, as SmoothQuant does.
    balance = _column_sizes(weight)
    levels, scales = _quantize(weight, 1 / balance, False, _WEIGHT_LEVELS, 0, PANEL)
    levels, offsets = _into_panels(levels.view(np.int8), levels.view(np.int32))
    padded_bias = np.zeros_like(scales)
    if bias is not None:
        padded_bias[: len(bias)] = bias
    return PackedMatrix(levels, offsets, scales, padded_bias, balance)


@kernel
def product(
    team: Team,
    rows: Floats,
    rectifies: bool,
    epsilon: float,
    splits: int,
    result: Floats,
    *matrix: Any,
) -> None:
    """Write rows @ weight.T + bias for a `PackedMatrix`. `result` has room for whole tiles.

    If it `rectifies`, the rows go through a ReLU first, and with an `epsilon` they are divided by
    their root mean square. An item is a block of rows by one of so many `splits` of the columns.
    """
    panels, stride = len(matrix[0]), result.shape[1]
    for item in shared_items(team):
        row, split = item // splits * BLOCK_ROWS, item % splits
        block = rows[row : row + BLOCK_ROWS]
        levels, scales = quantize_activations(block, matrix[-1], rectifies)
        if epsilon:
            _divide_by_rms(scales, block, epsilon)
        first, end = panels * split // splits, panels * (split + 1) // splits
        to = row * stride + first * PANEL
        if rectifies and _multiply_if_sparse(levels, scales, matrix, first, end, result, to):
            continue
        multiply(levels, scales, matrix, first, end, result, to)


@inlined
def quantize_activations(rows: Floats, balance: Floats, rectifies: bool) -> tuple[Bytes, Floats]:
    return _quantize(rows, balance, rectifies, _ACTIVATION_LEVELS, _ZERO_POINT, TILE_ROWS)


@inlined
def _divide_by_rms(scales: Floats, rows: Floats, epsilon: float) -> None:
    count, width = rows.shape
    for row in range(count):
        squares = broadcast(0)
        for at in range(0, width, LANES):
            values = load_first(rows, row * width + at, width - at, 0)
            squares += values * values
        scales[row] /= np.sqrt(simd.lane_sum(squares) / width + epsilon)


@kernel
def multiply(
    levels: Bytes, scales: Floats, matrix: Any, first: int, end: int, result: Floats, to: int
) -> None:
    """Write the product with the panels from `first` to `end` at the offset `to` in the result."""
    weights, offsets, column_scales, bias, _ = matrix
    width, depth, stride = levels.shape[1], weights.shape[1], result.shape[1]
    line = simd.CACHE_LINE // _BYTES_PER_SUM
    for panel in range(first, end):
        column, start = panel * PANEL, panel * depth * PANEL
        for row in range(0, len(levels), TILE_ROWS):
            # The first tiles of a panel fetch the next one from memory.
            ahead = start + depth * (PANEL + row // TILE_ROWS * line % PANEL)
            sums_0 = sums_1 = sums_2 = sums_3 = _load_sums(offsets, column)
            for step in range(depth):
                simd.prefetch(weights, ahead + step * line)
                at, inputs = start + step * PANEL, row * width + step * _BYTES_PER_SUM
                sums_0 = _add_products(sums_0, weights, at, levels, inputs)
                sums_1 = _add_products(sums_1, weights, at, levels, inputs + width)
                sums_2 = _add_products(sums_2, weights, at, levels, inputs + 2 * width)
                sums_3 = _add_products(sums_3, weights, at, levels, inputs + 3 * width)
            out = to + row * stride + (panel - first) * PANEL
            _rescale(sums_0, scales[row], column_scales, bias, column, result, out)
            _rescale(sums_1, scales[row + 1], column_scales, bias, column, result, out + stride)
            _rescale(sums_2, scales[row + 2], column_scales, bias, column, result, out + 2 * stride)
            _rescale(sums_3, scales[row + 3], column_scales, bias, column, result, out + 3 * stride)


@inlined
def _multiply_if_sparse(
    levels: Bytes, scales: Floats, matrix: Any, first: int, end: int, result: Floats, to: int
) -> bool:
    """Do as `multiply` does, to the bit, but skip zeros. Return False if there are too few."""
    weights, _, column_scales, bias, _ = matrix
    depth, stride = weights.shape[1], result.shape[1]
    fours = levels.view(np.uint32)
    zeros = np.uint32(_ZERO_POINT * 0x01010101)
    # Each row's steps with an input above zero, and those inputs without their zero point.
    starts = np.zeros(len(levels) + 1, np.intp)
    most = int(_MOST_SPARSE_DENSITY * fours.size)
    places, inputs = np.empty(most + depth, np.int32), np.empty(most + depth, np.uint32)
    count = 0
    for row in range(len(levels)):
        for step in range(depth):
            places[np.uintp(count)] = step * PANEL
            inputs[np.uintp(count)] = fours[row, step] ^ zeros
            count += fours[row, step] != zeros
        if count > most:
            return False
        starts[row + 1] = count
    no_offsets, line = np.zeros(PANEL, np.int32), simd.CACHE_LINE // _BYTES_PER_SUM
    for panel in range(first, end):
        start = panel * depth * PANEL
        ahead = start + depth * PANEL
        for row in range(len(levels)):
            sums = _load_sums(no_offsets, 0)
            for index in range(starts[row], starts[row + 1]):
                simd.prefetch(weights, ahead + min(index * line, depth * PANEL))
                sums = _add_products(sums, weights, start + places[np.uintp(index)], inputs, index)
            out = to + row * stride + (panel - first) * PANEL
            _rescale(sums, scales[row], column_scales, bias, panel * PANEL, result, out)
    return True


@kernel
def _quantize(
    rows: Floats, factors: Floats, rectifies: bool, highest: int, zero_point: int, multiple: int
) -> tuple[Bytes, Floats]:
    """Return the levels and the scales of rows * factors, padded to a `multiple` of rows."""
    count, width = rows.shape
    padded_width = -(-width // LANES) * LANES
    levels = simd.aligned_matrix(-(-count // multiple) * multiple, padded_width, np.uint8)
    levels[count:] = zero_point
    scales = np.zeros(len(levels), np.float32)
    scaled = simd.aligned_matrix(1, padded_width, np.float32)
    lowest = broadcast(0 if rectifies else -np.inf)
    for row in range(count):
        largest = broadcast(_SMALLEST_SCALE)
        for at in range(0, width, LANES):
            values = simd.maximum(lowest, load_first(rows, row * width + at, width - at, 0))
            values = values * load_first(factors, at, width - at, 0)
            simd.store(scaled, at, values)
            largest = simd.maximum(simd.maximum(values, broadcast(0) - values), largest)
        scales[row] = simd.lane_maximum(largest) / highest
        inverse = broadcast(1 / scales[row])
        for at in range(0, width, LANES):
            values = load(scaled, at) * inverse + broadcast(zero_point)
            simd.store(levels, row * padded_width + at, values)
    return levels, scales


@kernel
def _column_sizes(weight: Floats) -> Floats:
    """Return the root mean square of each column."""
    sizes = np.zeros(weight.shape[1], np.float32)
    for row in range(len(weight)):
        for column in range(len(sizes)):
            sizes[column] += weight[row, column] * weight[row, column]
    for column in range(len(sizes)):
        sizes[column] = max(np.sqrt(sizes[column] / len(weight)), _SMALLEST_COLUMN)
    return sizes


@kernel
def _into_panels(levels: NDArray[np.int8], in_fours: NDArray[np.int32]) -> tuple[Any, Any]:
    """Return the `levels` and `offsets` of a `PackedMatrix`, given two views of its rows."""
    outputs, depth = in_fours.shape
    panels = simd.aligned_matrix(outputs, depth, np.int32).reshape(-1, depth, PANEL)
    offsets = np.empty(outputs, np.int32)
    for output in range(outputs):
        for step in range(depth):
            panels[output // PANEL, step, output % PANEL] = in_fours[output, step]
        total = 0
        for at in range(levels.shape[1]):
            total += levels[output, at]
        offsets[output] = -_ZERO_POINT * total
    return panels, offsets


@intrinsic
def _load_sums(typing: Any, array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.load(
            simd.address(context, builder, array, given[0], given[1], _SUMS), align=1
        )

    return _sums(array, types.intp), emit


@intrinsic
def _add_products(typing: Any, sums: Any, weights: Any, at: Any, levels: Any, inputs: Any) -> Any:
    """Add to each column's sum the products of its four weights with a row's four inputs."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        native = ir.VectorType(INT32, _NATIVE_LANES)
        columns = simd.address(context, builder, weights, given[1], given[2], native)
        four = builder.load(
            simd.address(context, builder, levels, given[3], given[4], INT32), align=1
        )
        four = simd.repeated(builder, four, _NATIVE_LANES)
        parts = []
        for index, first in enumerate(range(0, PANEL, _NATIVE_LANES)):
            part = simd.shuffle(builder, given[0], given[0], range(first, first + _NATIVE_LANES))
            own = builder.load(builder.gep(columns, [INT32(index)]), align=1)
            parts.append(_byte_dot_products(builder, part, four, own))
        while len(parts) > 1:
            lanes = range(2 * parts[0].type.count)
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [simd.shuffle(builder, *pair, lanes) for pair in pairs]
        return parts[0]

    return _sums(_sums, weights, types.intp, levels, types.intp), emit


def _byte_dot_products(builder: Any, sums: Any, unsigned: Any, signed: Any) -> Any:
    """Emit VNNI's instruction, or its equal in those that the CPU has."""
    bits = 32 * _NATIVE_LANES
    if _HAS_VNNI:
        name = f"llvm.x86.avx512.vpdpbusd.{bits}"
        return simd.call(builder, name, sums.type, sums, unsigned, signed)
    octets = ir.VectorType(ir.IntType(8), bits // 8)
    unsigned, signed = builder.bitcast(unsigned, octets), builder.bitcast(signed, octets)
    if HAS_BYTE_MULTIPLY:
        words = ir.VectorType(ir.IntType(16), bits // 16)
        of_bytes, of_words = _PAIR_SUMS[bits]
        pairs = simd.call(builder, of_bytes, words, unsigned, signed)
        return builder.add(sums, simd.call(builder, of_words, sums.type, pairs, words(1)))
    wide = ir.VectorType(INT32, octets.count)
    products = builder.mul(builder.zext(unsigned, wide), builder.sext(signed, wide))
    for first in range(_BYTES_PER_SUM):
        lanes = range(first, wide.count, _BYTES_PER_SUM)
        sums = builder.add(sums, simd.shuffle(builder, products, products, lanes))
    return sums


@intrinsic
def _rescale(
    typing: Any, sums: Any, scale: Any, scales: Any, bias: Any, column: Any, result: Any, to: Any
) -> Any:
    """Store sums * scale * scales[column:] + bias[column:] in the result."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> None:
        floats = ir.VectorType(ir.FloatType(), PANEL)
        factors, terms = (
            builder.load(simd.address(context, builder, bias, array, given[4], floats), align=1)
            for array in given[2:4]
        )
        factors = builder.fmul(factors, simd.repeated(builder, given[1], PANEL))
        values = builder.fadd(builder.fmul(builder.sitofp(given[0], floats), factors), terms)
        builder.store(
            values, simd.address(context, builder, result, given[5], given[6], floats), align=1
        )

    return types.void(_sums, types.float32, scales, bias, types.intp, result, types.intp), emit
