"""An exported network's integer arithmetic. `accumulators[2 * ply + colour]` is one perspective of one position."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from numba import types
from numpy.typing import NDArray

from datapipe.board.record import PAWN, Board, king_square, occupied, type_at
from datapipe.features.chess768 import INPUTS
from datapipe.features.orientation import unmirrored
from datapipe.jit.bits import lowest_bit, popcount, shr
from datapipe.jit.compile import Int16Array, Int32Array, Int32Table, inline, routine

Int16Table: TypeAlias = Annotated[NDArray[np.int16], types.int16[:, ::1]]


class SearchWeights(NamedTuple):
    """An exported network as kernels take it. `Chess768` is the case of one king bucket that is not mirrored."""

    features: Int16Table
    feature_bias: Int16Array
    output: Int16Table
    output_bias: Int16Array
    kings: Int32Array
    """As `king_table` gives it."""
    qa: int
    qb: int
    scale: float


@inline
def _view(weights: SearchWeights, board: Board, colour: int) -> tuple[int, int]:
    """The XOR that orients a perspective's squares, and the first input of its king's bucket."""
    king = king_square(board, colour) ^ unmirrored(colour)
    return unmirrored(colour) ^ weights.kings[2 * king], INPUTS * weights.kings[2 * king + 1]


@inline
def _add_pieces(weights: SearchWeights, board: Board, squares: int, colour: int, sign: int, sums: Int32Array) -> None:
    orientation, first = _view(weights, board, colour)
    squares &= occupied(board)
    while squares:
        square = lowest_bit(squares)
        side = shr(board.black, square) & 1 ^ colour
        row = weights.features[first + 384 * side + 64 * (type_at(board, square) - PAWN) + (square ^ orientation)]
        for column in range(len(sums)):
            sums[column] += sign * row[column]
        squares &= squares - 1


@routine
def refresh(weights: SearchWeights, board: Board, colour: int, sums: Int32Array) -> None:
    for column in range(len(sums)):
        sums[column] = weights.feature_bias[column]
    _add_pieces(weights, board, -1, colour, 1, sums)


@inline
def update(weights: SearchWeights, before: Board, after: Board, accumulators: Int32Table, ply: int) -> None:
    """Fill the accumulators of `ply` from those of the ply before it, by the squares that have changed."""
    changed = before.low ^ after.low | before.middle ^ after.middle | before.high ^ after.high
    changed |= before.black ^ after.black
    for colour in range(2):
        earlier, sums = accumulators[2 * ply - 2 + colour], accumulators[2 * ply + colour]
        if _view(weights, before, colour) != _view(weights, after, colour):
            refresh(weights, after, colour, sums)
            continue
        for column in range(len(sums)):
            sums[column] = earlier[column]
        _add_pieces(weights, before, changed, colour, -1, sums)
        _add_pieces(weights, after, changed, colour, 1, sums)


@inline
def static_score(weights: SearchWeights, board: Board, accumulators: Int32Table, ply: int) -> int:
    """For the mover. Divisions round towards zero, as engines' do."""
    buckets, hidden = len(weights.output_bias), len(weights.feature_bias)
    bucket = min((popcount(occupied(board)) - 2) // -(-32 // buckets), buckets - 1)
    ours, theirs = accumulators[2 * ply + board.turn], accumulators[2 * ply + 1 - board.turn]
    for_ours, for_theirs = weights.output[bucket, :hidden], weights.output[bucket, hidden:]
    total, top, zero = 0, np.int32(weights.qa), np.int32(0)
    for column in range(hidden):
        our, their = min(max(ours[column], zero), top), min(max(theirs[column], zero), top)
        total += np.int32(our * our) * for_ours[column] + np.int32(their * their) * for_theirs[column]
    output = (total // weights.qa if total >= 0 else -(-total // weights.qa)) + weights.output_bias[bucket]
    return int(output * weights.scale / (weights.qa * weights.qb))
