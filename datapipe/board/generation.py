"""Lists of the mover's moves."""

from datapipe.board.attacks import in_check
from datapipe.board.geometry import BACK_RANKS
from datapipe.board.legality import is_legal
from datapipe.board.moves import CASTLING, EN_PASSANT, PLAIN, PROMOTION, destinations, make_move, shift_pieces
from datapipe.board.record import PAWN, Board, king_square, pieces, pieces_of
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import Int64Array, inline, routine

ALL_SQUARES = -1
MAX_MOVES = 512
"""More than a list can hold: a side has at most 16 pieces, and none has more than 27 moves."""


@inline
def _append(moves: Int64Array, end: int, origin: int, targets: int, kind: int, promotion: int) -> int:
    while targets:
        moves[end] = make_move(origin, lowest_bit(targets), kind, promotion)
        end, targets = end + 1, targets & (targets - 1)
    return end


@routine
def candidate_moves(board: Board, wanted: int, moves: Int64Array) -> int:
    """Write the moves to the wanted squares, and return their number. Some may leave the king in check.

    Promotions and en passant are always listed, and castling only when every square is wanted.
    """
    own, count = pieces_of(board, board.turn), 0
    rooks = board.castling & own if wanted == ALL_SQUARES else 0
    while own:
        origin = lowest_bit(own)
        reach = destinations(board, origin)
        if pieces(board, PAWN) & 1 << origin:
            for promotion in range(4 if reach & BACK_RANKS else 0):
                count = _append(moves, count, origin, reach & BACK_RANKS, PROMOTION, promotion)
            count = _append(moves, count, origin, reach & board.en_passant, EN_PASSANT, 0)
            reach &= ~(BACK_RANKS | board.en_passant)
        count = _append(moves, count, origin, reach & wanted, PLAIN, 0)
        own &= own - 1
    while rooks:
        moves[count] = make_move(king_square(board, board.turn), lowest_bit(rooks), CASTLING, 0)
        count += is_legal(board, moves[count])
        rooks &= rooks - 1
    return count


@routine
def legal_moves(board: Board, moves: Int64Array) -> int:
    """Write the legal moves, and return their number."""
    count = 0
    for index in range(candidate_moves(board, ALL_SQUARES, moves)):
        moves[count] = moves[index]
        count += not in_check(shift_pieces(board, moves[index]), board.turn)
    return count
