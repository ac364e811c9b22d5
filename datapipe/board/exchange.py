"""Static exchange: the material that a move wins or loses once the captures on its square have been played out."""

import numpy as np

from datapipe.board.attacks import diagonal_sliders, king_attacks, knight_attacks, pawn_attacks, straight_sliders
from datapipe.board.moves import (
    CASTLING,
    EN_PASSANT,
    PROMOTION,
    destination_of,
    forward,
    kind_of,
    origin_of,
    promotion_of,
)
from datapipe.board.record import BLACK, KING, KNIGHT, PAWN, WHITE, Board, occupied, pieces, pieces_of, type_at
from datapipe.board.sliders import diagonal_attacks, straight_attacks
from datapipe.jit.compile import inline, routine

_VALUES = np.array([0, 100, 300, 300, 500, 900, 0], np.int64)  # By piece type. A king is never taken.
_UNBOUNDED = 1 << 30


@inline
def _attackers(board: Board, square: int, standing: int) -> int:
    """The pieces of both colours that attack a square, if only those on `standing` are left."""
    white_pawns = pawn_attacks(BLACK, square) & pieces_of(board, WHITE)
    found = (white_pawns | pawn_attacks(WHITE, square) & board.black) & pieces(board, PAWN)
    found |= knight_attacks(square) & pieces(board, KNIGHT) | king_attacks(square) & pieces(board, KING)
    found |= diagonal_attacks(square, standing) & diagonal_sliders(board)
    return int((found | straight_attacks(square, standing) & straight_sliders(board)) & standing)


@inline
def _least_valuable(board: Board, candidates: int) -> tuple[int, int]:
    """The type of one of them, and a bitboard of it."""
    piece_type = PAWN
    while piece_type < KING and not candidates & pieces(board, piece_type):
        piece_type += 1
    of_type = candidates & pieces(board, piece_type)
    return piece_type, of_type & -of_type


@routine
def static_exchange(board: Board, move: int) -> int:
    """For the mover. Each side may stop, and captures with its least valuable piece. Pins are ignored."""
    square, kind = destination_of(move), kind_of(move)
    if kind == CASTLING:
        return 0
    standing = occupied(board) & ~(1 << origin_of(move) | 1 << square)
    gain, at_stake = _VALUES[type_at(board, square)], _VALUES[type_at(board, origin_of(move))]
    if kind == EN_PASSANT:
        gain = _VALUES[PAWN]
        standing &= ~forward(1 << square, board.turn ^ 1)
    elif kind == PROMOTION:
        at_stake = _VALUES[KNIGHT + promotion_of(move)]
        gain += at_stake - _VALUES[PAWN]

    # By stopping at its best moment, the mover is sure of `lowest`, and the opponent holds it to `highest`.
    lowest, highest, side = -_UNBOUNDED, _UNBOUNDED, board.turn ^ 1
    while True:
        gain_if_stopped = min(max(int(gain), lowest), highest)
        piece_type, taker = _least_valuable(board, _attackers(board, square, standing) & pieces_of(board, side))
        standing ^= taker
        if not taker or (piece_type == KING and _attackers(board, square, standing) & pieces_of(board, side ^ 1)):
            return int(gain_if_stopped)
        if side == board.turn:
            lowest, gain = gain_if_stopped, gain + at_stake
        else:
            highest, gain = gain_if_stopped, gain - at_stake
        at_stake, side = _VALUES[piece_type], side ^ 1
