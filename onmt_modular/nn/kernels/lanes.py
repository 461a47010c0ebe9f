"""Operations on the vectors of simd.py that the kernels of training add."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from onmt_modular.nn.kernels.simd import FLOATS, LANES, vector


@intrinsic
def reciprocal(typing: Any, values: Any) -> Any:
    return vector(vector), lambda context, builder, _, given: builder.fdiv(FLOATS(1.0), given[0])


@intrinsic
def positive_lanes(typing: Any, values: Any) -> Any:
    """Return a number whose bit i tells whether lane i is above zero."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        lanes = builder.fcmp_ordered(">", given[0], FLOATS(0.0))
        return builder.zext(builder.bitcast(lanes, ir.IntType(LANES)), ir.IntType(64))

    return types.uint64(vector), emit


@intrinsic
def lowest_bit(typing: Any, word: Any) -> Any:
    """Return the index of the lowest bit that is set."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.cttz(given[0], cgutils.false_bit)

    return types.int64(types.uint64), emit
