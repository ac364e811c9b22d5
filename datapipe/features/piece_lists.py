"""What the sets with one feature for each piece share: listing the pieces by rising square."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from datapipe.board.record import Board, occupied, type_at
from datapipe.features.row import FeatureRow
from datapipe.jit.bits import lowest_bit, pext, popcount, shr
from datapipe.jit.compile import Word, inline, signed
from datapipe.jit.cpu import FAST_PEXT
from datapipe.jit.memory import load_block, store32, store_lanes
from datapipe.jit.vectors import spread_bits, widen

WIDTH = 32
_PADDING = np.repeat(np.array([0, -1], np.int32), WIDTH)
_SQUARE_BITS = tuple(signed(sum(1 << square for square in range(64) if square >> bit & 1)) for bit in range(6))


class View(NamedTuple):
    """How one perspective sees a position."""

    flip: int  # The XOR that orients a square.
    start: int  # The first index of its bucket.


@inline
def _all_pieces(board: Board) -> tuple[Word, Word, Word]:
    """The colours, types and squares of up to 32 pieces, in lanes of 16 bits. Each pext gathers one bit of them all."""
    pieces, squares = occupied(board), spread_bits(0, 0)
    for bit in range(6):
        squares |= spread_bits(pext(_SQUARE_BITS[bit], pieces), 1 << bit)
    types = spread_bits(pext(board.low, pieces), 1) | spread_bits(pext(board.middle, pieces), 2)
    types |= spread_bits(pext(board.high, pieces), 4)
    return widen(spread_bits(pext(board.black, pieces), 1)), widen(types), widen(squares)


def piece_writer(
    piece_index: Callable[[Word, Word, Word], Word],
) -> Callable[[Board, FeatureRow, int, View, View], int]:
    """A function that writes `view.start + piece_index(side, type, oriented square)` for each piece and both views.

    The side is 0 for the perspective's own pieces. `piece_index` must fit 15 bits.
    """

    def write_at_once(board: Board, row: FeatureRow, at: int, white: View, black: View) -> int:
        colours, types, squares = _all_pieces(board)
        padding = load_block(_PADDING, WIDTH - popcount(occupied(board)))
        for_white = white.start + widen(piece_index(colours, types, squares ^ white.flip))
        for_black = black.start + widen(piece_index(colours ^ 1, types, squares ^ black.flip))
        store_lanes(row.white, at, for_white | padding)
        store_lanes(row.black, at, for_black | padding)
        return popcount(occupied(board))

    def write_in_turn(board: Board, row: FeatureRow, at: int, white: View, black: View) -> int:
        store_lanes(row.white, at, spread_bits(-1, -1))
        store_lanes(row.black, at, spread_bits(-1, -1))
        pieces = occupied(board)
        while pieces:
            square = lowest_bit(pieces)
            colour, piece_type = shr(board.black, square) & 1, type_at(board, square)
            store32(row.white, at, white.start + piece_index(colour, piece_type, square ^ white.flip))
            store32(row.black, at, black.start + piece_index(colour ^ 1, piece_type, square ^ black.flip))
            at += 1
            pieces &= pieces - 1
        return popcount(occupied(board))

    return inline(write_at_once if FAST_PEXT else write_in_turn)
