"""What the sets with one feature for each piece share: listing the pieces by rising square."""

from datapipe.board.record import Board, occupied, type_at
from datapipe.jit.bits import lowest_bit, pext, popcount, shr
from datapipe.jit.compile import Int32Array, inline, signed
from datapipe.jit.cpu import FAST_PEXT
from datapipe.jit.memory import store32, store_lanes
from datapipe.jit.vectors import spread_bits, widen

WIDTH = 32
_SQUARE_BITS = tuple(signed(sum(1 << square for square in range(64) if square >> bit & 1)) for bit in range(6))

# A piece's index is `type_step * (type - 1) + side_step * side + (square ^ flip) + base`, where a view is the
# (flip, base) of White's perspective or of Black's.
View = tuple[int, int]


@inline
def _write_at_once(
    board: Board,
    type_step: int,
    side_step: int,
    views: tuple[View, View],
    white: Int32Array,
    black: Int32Array,
    at: int,
) -> int:
    """pext gathers one bit of every piece's index, so all 32 are worked out together, with no branch."""
    pieces = occupied(board)
    squares = spread_bits(0, 0)
    for bit in range(6):
        squares |= spread_bits(pext(_SQUARE_BITS[bit], pieces), 1 << bit)
    kinds = spread_bits(pext(board.low, pieces), type_step) + spread_bits(pext(board.middle, pieces), 2 * type_step)
    kinds += spread_bits(pext(board.high, pieces), 4 * type_step) - type_step
    sides = spread_bits(pext(board.black, pieces), side_step)
    padding = spread_bits(-1 << popcount(pieces), -1)
    (white_flip, white_base), (black_flip, black_base) = views
    store_lanes(white, at, widen(kinds + sides + (squares ^ white_flip)) + white_base | widen(padding))
    store_lanes(black, at, widen(kinds + (sides ^ side_step) + (squares ^ black_flip)) + black_base | widen(padding))
    return popcount(pieces)


@inline
def _write_in_turn(
    board: Board,
    type_step: int,
    side_step: int,
    views: tuple[View, View],
    white: Int32Array,
    black: Int32Array,
    at: int,
) -> int:
    store_lanes(white, at, spread_bits(-1, -1))
    store_lanes(black, at, spread_bits(-1, -1))
    (white_flip, white_base), (black_flip, black_base) = views
    pieces = occupied(board)
    while pieces:
        square = lowest_bit(pieces)
        kind, side = type_step * (type_at(board, square) - 1), side_step * (shr(board.black, square) & 1)
        store32(white, at, kind + side + (square ^ white_flip) + white_base)
        store32(black, at, kind + (side ^ side_step) + (square ^ black_flip) + black_base)
        at += 1
        pieces &= pieces - 1
    return popcount(occupied(board))


write_pieces = _write_at_once if FAST_PEXT else _write_in_turn
