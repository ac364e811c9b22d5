"""Bitboards for each square of an empty board, from which the tables of attacks and moves are made."""

import numpy as np
from numpy.typing import NDArray

from datapipe.jit.compile import Int64Array, signed

FILE_A = 0x0101010101010101
FILE_H = signed(FILE_A << 7)
BACK_RANKS = signed(0xFF000000000000FF)

RANK, FILE = np.divmod(np.arange(64), 8)
UP, RIGHT = RANK - RANK[:, None], FILE - FILE[:, None]
"""`UP[origin, target]` is how many ranks the target lies above the origin."""


def bitboards(holds: NDArray[np.bool_]) -> Int64Array:
    """A bitboard for each origin, of the targets for which `holds[origin, target]` is true."""
    return np.packbits(holds, axis=-1, bitorder="little").view("<i8")[..., 0]


def _pushes(step: int, starting_rank: int) -> NDArray[np.bool_]:
    may_step_twice = np.equal(RANK, starting_rank)[:, None]
    return (RIGHT == 0) & ((UP * step == 1) | (UP * step == 2) & may_step_twice)


_ELSEWHERE = (UP != 0) | (RIGHT != 0)
RISING_DIAGONALS, FALLING_DIAGONALS = bitboards((UP == RIGHT) & _ELSEWHERE), bitboards((UP == -RIGHT) & _ELSEWHERE)
RANKS, FILES = bitboards((UP == 0) & _ELSEWHERE), bitboards((RIGHT == 0) & _ELSEWHERE)
"""No line holds the square that it goes through."""
DIAGONAL_LINES, STRAIGHT_LINES = RISING_DIAGONALS | FALLING_DIAGONALS, RANKS | FILES
KNIGHT_LEAPS = bitboards(abs(UP * RIGHT) == 2)
KING_STEPS = bitboards(np.maximum(abs(UP), abs(RIGHT)) == 1)
PAWN_CAPTURES = bitboards(np.array([(step == UP) & (abs(RIGHT) == 1) for step in (1, -1)]))
PAWN_PUSHES = bitboards(np.array([_pushes(1, 1), _pushes(-1, 6)]))
"""These two have a row for each colour."""
