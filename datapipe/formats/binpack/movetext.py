"""The fields of one ply in a chain's bit stream, which has its next bit at the top of a word."""

import numpy as np

from datapipe.board.attacks import BACK_RANKS
from datapipe.board.moves import CASTLING, EN_PASSANT, PLAIN, PROMOTION, make_move
from datapipe.board.record import KING, PAWN, WHITE, Board, occupied, pieces, pieces_of, type_at
from datapipe.formats.binpack.stem import unfold
from datapipe.jit.bits import nth_bit, popcount, shr, sign_extend16
from datapipe.jit.compile import Word, inline
from datapipe.jit.memory import load8
from datapipe.jit.vectors import where

_WIDTHS = np.array([max(choices - 1, 0).bit_length() for choices in range(65)], np.uint8)


@inline
def field_width(choices: int) -> int:
    """The bits that it takes to pick one of at most 64 choices."""
    return int(load8(_WIDTHS, choices))


@inline
def _leading(bits: int, width: int) -> int:
    return int(shr(shr(bits, 1), 63 - width))  # In two steps, since the width may be 0.


@inline
def read_choice(choices: int, bits: int) -> tuple[int, int]:
    """The square of a bitboard that the next bits pick, or 64 if it has too few; and how many bits that takes."""
    width = field_width(popcount(choices))
    return nth_bit(choices, _leading(bits, width)), width


@inline
def unusual_movers(board: Board) -> Word:
    """The pieces that might promote, castle or take en passant."""
    pawns = where(board.en_passant != 0, -1, where(board.turn == WHITE, 0xFF << 48, 0xFF << 8)) & pieces(board, PAWN)
    return pawns | where(board.castling & pieces_of(board, board.turn) != 0, board.middle & board.high, 0)


@inline
def read_unusual(board: Board, origin: int, targets: int, bits: int) -> tuple[int, int, int]:
    """As `read_choice`, for such a piece; and the bits of its move that give the kind and the promotion."""
    is_king = type_at(board, origin) == KING
    rooks = board.castling & pieces_of(board, board.turn) if is_king else 0
    steps, promotes = popcount(targets), not is_king and targets & BACK_RANKS != 0
    width = field_width(steps << 2 if promotes else steps + popcount(rooks))
    choice = _leading(bits, width)
    if promotes:
        return nth_bit(targets, choice >> 2), width, make_move(0, 0, PROMOTION, choice & 3)
    if choice < steps:
        destination = nth_bit(targets, choice)
        kind = EN_PASSANT if not is_king and 1 << destination == board.en_passant else PLAIN
        return destination, width, make_move(0, 0, kind, 0)
    destination = nth_bit(rooks, choice - steps)  # Long and short come last, in the order of their rooks' squares.
    start, end = 1 << (origin & 63), 1 << (destination & 63)
    between = end - (start << 1) if destination > origin else start - (end << 1)
    return 64 if between & occupied(board) else destination, width, make_move(0, 0, CASTLING, 0)


@inline
def read_score(bits: Word, previous: Word) -> tuple[Word, Word, Word]:
    """The score at the top of `bits`, how many bits it takes, and whether it runs past 16."""
    second = bits < 0
    third = second & (bits << 5 < 0)
    fourth = third & (bits << 10 < 0)
    value = shr(bits, 59) & 15 | where(second, shr(bits, 50) & 0xF0, 0)
    value |= where(third, shr(bits, 41) & 0xF00, 0) | where(fourth, shr(bits, 32) & 0xF000, 0)
    width = where(fourth, 20, where(third, 15, where(second, 10, 5)))
    return sign_extend16(unfold(value) - previous), width, fourth & (bits << 15 < 0)
