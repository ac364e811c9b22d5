"""What filters can ask about a position's move. `where`, `Positions` and users' Numba rules all answer from here."""

import numpy as np

from datapipe.board.attacks import in_check
from datapipe.board.exchange import static_exchange
from datapipe.board.moves import CASTLING, EN_PASSANT, PROMOTION, is_capture, kind_of
from datapipe.board.record import NO_MOVE, Board
from datapipe.jit.compile import inline

MOVE_FIELDS = ("has_move", "in_check", "is_capture", "is_promotion", "is_en_passant", "is_castling", "see")
HAS_MOVE, IN_CHECK, IS_CAPTURE, IS_PROMOTION, IS_EN_PASSANT, IS_CASTLING, SEE = range(len(MOVE_FIELDS))


@inline
def move_field(board: Board, move: int, field: int) -> float:
    """1 for true and 0 for false, or NaN if it takes a move to tell and there is none. The board shows a check."""
    kind = kind_of(move)
    if field == HAS_MOVE:
        truth = move != NO_MOVE
    elif field == IN_CHECK:
        truth = in_check(board, board.turn)
    elif move == NO_MOVE:
        return np.nan
    elif field == IS_CAPTURE:
        truth = is_capture(board, move) | (kind == EN_PASSANT)
    elif field == IS_PROMOTION:
        truth = kind == PROMOTION
    elif field == IS_EN_PASSANT:
        truth = kind == EN_PASSANT
    elif field == IS_CASTLING:
        truth = kind == CASTLING
    else:
        return float(static_exchange(board, move))
    return 1.0 if truth else 0.0
