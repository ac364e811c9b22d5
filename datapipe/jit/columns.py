"""Sixteen records that lie end to end in memory, as a vector for each of their words. It takes only shuffles."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from datapipe.jit.vectors import LANES


def _pick(builder: Any, vectors: list[Any], places: list[int]) -> Any:
    """The words at some places of the vectors laid end to end."""
    result = ir.Constant(vectors[0].type, ir.Undefined)
    for index, vector in enumerate(vectors):
        order = [LANES + place % LANES if place // LANES == index else lane for lane, place in enumerate(places)]
        result = builder.shuffle_vector(result, vector, ir.Constant(ir.VectorType(ir.IntType(32), LANES), order))
    return result


def _reorder(kind: Any, places: list[int]) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vectors = [builder.extract_value(values[0], index) for index in range(len(kind))]
        picked = [_pick(builder, vectors, places[at : at + LANES]) for at in range(0, len(places), LANES)]
        return context.make_tuple(builder, kind, picked)

    return (kind(kind), lower) if isinstance(kind, types.UniTuple) else None


@intrinsic
def to_columns(_: Any, vectors: Any) -> Any:
    """From a tuple of vectors as they were loaded, to one whose n-th has word n of each record."""
    words = len(vectors)
    return _reorder(vectors, [lane * words + word for word in range(words) for lane in range(LANES)])


@intrinsic
def from_columns(_: Any, columns: Any) -> Any:
    """The reverse."""
    return _reorder(columns, [word * LANES + lane for lane in range(LANES) for word in range(len(columns))])
