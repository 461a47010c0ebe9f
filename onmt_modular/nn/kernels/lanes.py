"""Operations on the vectors of simd.py that the kernels of training add."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from onmt_modular.nn.kernels.simd import FLOATS, LANES, vector


@intrinsic
def reciprocal(typing: Any, values: Any) -> Any:
    return vector(vector), lambda context, builder, _, given: builder.fdiv(FLOATS(1.0), given[0])


@intrinsic
def positive_lanes(typing: Any, values: Any) -> Any:
    """Return a number whose bit i tells whether lane i is above zero."""

    def emit(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.bitcast(builder.fcmp_ordered(">", given[0], FLOATS(0.0)), ir.IntType(LANES))

    return types.uint16(vector), emit
