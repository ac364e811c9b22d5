"""Vectors of float64, carried in the bits of the toolkit's integer vectors so that its loads and `where` serve them."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from datapipe.jit.vectors import LANES, WORDS, Vector, splat

_FLOATS = ir.VectorType(ir.DoubleType(), LANES)


def _floats(builder: Any, value: Any) -> Any:
    """A single float stands for itself in every lane."""
    return builder.bitcast(value, _FLOATS) if value.type == WORDS.llvm else splat(builder, value, _FLOATS)


@intrinsic
def half_as_floats(_: Any, values: Any, half: Any) -> Any:
    """The first (0) or the second (1) half of a vector of 32 bytes."""

    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        picks = (ir.Constant(ir.VectorType(ir.IntType(32), LANES), [*range(at, at + LANES)]) for at in (LANES, 0))
        halves = (builder.shuffle_vector(given[0], given[0], pick) for pick in picks)
        chosen = builder.select(builder.trunc(given[1], ir.IntType(1)), *halves)
        return builder.bitcast(builder.uitofp(chosen, _FLOATS), WORDS.llvm)

    return WORDS(values, types.int64), lower


@intrinsic
def multiply_add(_: Any, left: Any, right: Any, addend: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        declared = ir.FunctionType(_FLOATS, [_FLOATS] * 3)
        function = cgutils.get_or_insert_function(builder.module, declared, f"llvm.fmuladd.v{LANES}f64")
        return builder.bitcast(builder.call(function, [_floats(builder, value) for value in given]), WORDS.llvm)

    return WORDS(left, right, addend), lower


@intrinsic
def below(_: Any, left: Any, right: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        return builder.fcmp_ordered("<", *(_floats(builder, value) for value in given))

    return Vector(1, LANES)(left, right), lower
