"""The fields of one ply in a chain's bit stream, whose bits come from the top of each byte down.

A ply has at most 29 bits, so it is read from the top of a number that holds the next 32.
"""

import numpy as np

from datapipe.board.geometry import BACK_RANKS
from datapipe.board.moves import CASTLING, EN_PASSANT, PLAIN, PROMOTION, destinations, make_move
from datapipe.board.record import KING, Board, occupied, pieces_of, type_at
from datapipe.formats.binpack.stem import unfold
from datapipe.jit.bits import nth_bit, popcount, shr
from datapipe.jit.compile import Word, inline
from datapipe.jit.memory import load8
from datapipe.jit.vectors import where

NO_SUCH_MOVE = 64 << 6
"""The top four bits of a move whose destination is 64, since the bits picked none."""

_WIDTHS = np.array([max(choices - 1, 0).bit_length() for choices in range(65)], np.uint8)


@inline
def field_width(choices: int) -> int:
    """The bits that it takes to pick one of at most 64 choices."""
    return int(load8(_WIDTHS, choices))


@inline
def read_unusual(board: Board, origin: int, bits: int) -> tuple[int, int]:
    """The move of a piece that might promote, castle or take en passant, and the width of its destination's field."""
    targets, is_king = destinations(board, origin), type_at(board, origin) == KING
    rooks = board.castling & pieces_of(board, board.turn) if is_king else 0
    steps, promotes = popcount(targets), not is_king and targets & BACK_RANKS != 0
    width = field_width(steps << 2 if promotes else steps + popcount(rooks))
    choice, kind, promotion = shr(bits << width, 32), PLAIN, 0
    if promotes:
        destination, kind, promotion = nth_bit(targets, choice >> 2), PROMOTION, choice & 3
    elif choice < steps:
        destination = nth_bit(targets, choice)
        kind = EN_PASSANT if not is_king and 1 << destination == board.en_passant else PLAIN
    else:  # Long and short castling come last, in the order of their rooks' squares.
        destination, kind = nth_bit(rooks, choice - steps), CASTLING
        start, end = 1 << origin, 1 << (destination & 63)
        between = end - (start << 1) if destination > origin else start - (end << 1)
        destination = 64 if between & occupied(board) else destination
    return make_move(origin, destination, kind, promotion) if destination < 64 else NO_SUCH_MOVE, width


@inline
def read_score(bits: Word, previous: Word) -> tuple[Word, Word, Word]:
    """From lanes of 32 bits: the 16 bits of the score at their top, how many bits it takes, and whether it runs on."""
    second = bits < 0
    third = second & (bits << 5 < 0)
    fourth = third & (bits << 10 < 0)
    value = shr(bits, 27) & 15 | where(second, shr(bits, 18) & 0xF0, 0)
    value |= where(third, shr(bits, 9) & 0xF00, 0) | where(fourth, bits & 0xF000, 0)
    width = 5 + where(second, 5, 0) + where(third, 5, 0) + where(fourth, 5, 0)
    return unfold(value) - previous & 0xFFFF, width, fourth & (bits << 15 < 0)
