"""What attacks a square. The same code serves one board, or a board in each lane."""

import numpy as np

from datapipe.board.geometry import FALLING_DIAGONALS, FILE_A, KING_STEPS, KNIGHT_LEAPS, PAWN_CAPTURES, RISING_DIAGONALS
from datapipe.board.record import BLACK, KNIGHT, PAWN, Board, king_square, occupied, pieces, pieces_of
from datapipe.jit.compile import Word, inline
from datapipe.jit.memory import load64, look_up_pair
from datapipe.jit.vectors import where

# A last row of zeros is for square 64, where the king of a board without one stands.
_AROUND = np.pad(np.column_stack([RISING_DIAGONALS, FALLING_DIAGONALS, KNIGHT_LEAPS, KING_STEPS]), ((0, 1), (0, 0)))
_PAWN_CAPTURES = PAWN_CAPTURES.ravel()


@inline
def knight_attacks(square: int) -> int:
    return load64(_AROUND, 4 * square + 2)


@inline
def king_attacks(square: int) -> int:
    return load64(_AROUND, 4 * square + 3)


@inline
def pawn_attacks(colour: int, square: int) -> int:
    return load64(_PAWN_CAPTURES, 64 * colour + square)


@inline
def diagonal_sliders(board: Board) -> Word:
    """Bishops and queens."""
    return board.low & (board.middle | board.high)


@inline
def straight_sliders(board: Board) -> Word:
    """Rooks and queens."""
    return board.high & ~board.middle


@inline
def _nearest_sliders(line: Word, below: Word, sliders: Word, blockers: Word) -> tuple[Word, Word]:
    """Whether a slider is the nearest piece on a line: not 0 if so above the square, and negative if so below it."""
    others = blockers & ~sliders
    from_above = line & (sliders & ~below) & (line & (others & ~below)) - 1
    return from_above, (line & (others & below)) - (line & (sliders & below))


@inline
def _attacked(board: Board, square: Word, target: Word, by: Word) -> Word:
    """`target` is the square as a bitboard."""
    rising, falling = look_up_pair(_AROUND, square << 2)
    leaps, steps = look_up_pair(_AROUND, (square << 2) + 2)
    theirs, blockers, below = pieces_of(board, by) & ~target, occupied(board) & ~target, target - 1
    pawn_squares = steps & (rising | falling) & where(by == BLACK, ~below, below)
    near = leaps & pieces(board, KNIGHT) | steps & board.middle & board.high | pawn_squares & pieces(board, PAWN)

    bishops, rooks = theirs & diagonal_sliders(board), theirs & straight_sliders(board)
    north_east, south_west = _nearest_sliders(rising, below, bishops, blockers)
    north_west, south_east = _nearest_sliders(falling, below, bishops, blockers)
    north, south = _nearest_sliders(FILE_A << (square & 7), below, rooks, blockers)
    east, west = _nearest_sliders(0xFF << (square & 56), below, rooks, blockers)
    return (near & theirs | north_east | north_west | north | east != 0) | (south_west | south_east | south | west < 0)


@inline
def is_attacked(board: Board, square: Word, by: Word) -> Word:
    return _attacked(board, square, 1 << square, by)


@inline
def in_check(board: Board, colour: Word) -> Word:
    king = board.middle & board.high & pieces_of(board, colour)
    return _attacked(board, king_square(board, colour), king, colour ^ 1)
