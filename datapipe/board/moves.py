"""Moves: their 16 bits, where a piece may go, and playing them.

Bits 0-5 are the origin, 6-11 the destination, 12-13 the promotion piece (knight 0 to queen 3), and 14-15 the kind.
Castling goes from the king's square to the rook's, so Chess960 needs nothing more.
"""

from datapipe.board.geometry import FILE_A, FILE_H
from datapipe.board.reach import is_pawn, low_kind_bits, piece_on_square, piece_reach, reach_table
from datapipe.board.record import (
    KNIGHT,
    MAX_CLOCK,
    PAWN,
    WHITE,
    Board,
    occupied,
    pieces,
    pieces_of,
)
from datapipe.jit.bits import least, rotate_left, shr
from datapipe.jit.compile import Word, inline
from datapipe.jit.vectors import where

PLAIN, PROMOTION, CASTLING, EN_PASSANT = range(4)


@inline
def make_move(origin: Word, destination: Word, kind: Word, promotion: Word) -> Word:
    return origin | destination << 6 | promotion << 12 | kind << 14


@inline
def origin_of(move: Word) -> Word:
    return move & 63


@inline
def destination_of(move: Word) -> Word:
    return shr(move, 6) & 63


@inline
def promotion_of(move: Word) -> Word:
    return shr(move, 12) & 3


@inline
def kind_of(move: Word) -> Word:
    return shr(move, 14) & 3


@inline
def home_rank(colour: Word) -> Word:
    return where(colour == WHITE, 0xFF, -1 << 56)


@inline
def forward(squares: Word, colour: Word) -> Word:
    """One rank ahead, for squares that are not on the last."""
    return rotate_left(squares, where(colour == WHITE, 8, 56))


@inline
def destinations(board: Board, origin: int) -> int:
    """Where the mover's piece may go, whatever becomes of its king. Castling is not among them."""
    piece = piece_on_square(low_kind_bits(board), board.middle, board.high, origin)
    blockers = occupied(board) | (board.en_passant if is_pawn(piece) else 0)
    return piece_reach(reach_table(), piece, blockers, pieces_of(board, board.turn))


@inline
def is_capture(board: Board, move: Word) -> Word:
    """Whether the move lands on an enemy piece, which en passant and castling do not."""
    return (move != 0) & (pieces_of(board, board.turn ^ 1) & (1 << destination_of(move)) != 0)


@inline
def next_clock(board: Board, move: Word, clock: Word) -> Word:
    resets = is_capture(board, move) | (pieces(board, PAWN) & (1 << origin_of(move)) != 0)
    return where(resets, 0, least(clock + 1, MAX_CLOCK))


@inline
def castled_squares(move: Word) -> tuple[Word, Word]:
    """Where the king and the rook end up."""
    short = destination_of(move) > origin_of(move)
    return (move & 56) + where(short, 6, 2), (move & 56) + where(short, 5, 3)


@inline
def _exposes_pawn(board: Board, move: Word) -> Word:
    """Whether a pawn steps twice, to stand beside an enemy's."""
    start, end, pawns = 1 << origin_of(move), 1 << destination_of(move), pieces(board, PAWN)
    beside = (end << 1 & ~FILE_A | shr(end, 1) & ~FILE_H) & pawns & pieces_of(board, board.turn ^ 1)
    return (pawns & start != 0) & (origin_of(move) ^ destination_of(move) == 16) & (beside != 0)


@inline
def shift_pieces(board: Board, move: Word) -> Board:
    """The board after a move. Its en-passant square is one that a pawn attacks, whether or not that is pinned."""
    origin, destination, kind = origin_of(move), destination_of(move), kind_of(move)
    start, end = 1 << origin, 1 << destination
    behind = forward(end, board.turn ^ 1)
    king_to, rook_to = castled_squares(move)

    stays = ~(start | end | where(kind == EN_PASSANT, behind, 0))
    lands = where(kind == CASTLING, 1 << king_to, end)
    rook = where(kind == CASTLING, 1 << rook_to, 0)
    promoted = where(kind == PROMOTION, promotion_of(move) + KNIGHT, 0)  # Only a pawn's own bit then has to go.
    low = where(kind == PROMOTION, promoted & 1, board.low & start)

    return Board(
        board.low & stays | where(low != 0, lands, 0),
        board.middle & stays | where(board.middle & start | promoted & 2 != 0, lands, 0),
        board.high & stays | where(board.high & start | promoted & 4 != 0, lands, 0) | rook,
        board.black & stays | where(board.turn == WHITE, 0, lands | rook),
        board.turn ^ 1,
        board.castling & stays & ~where(board.middle & board.high & start != 0, home_rank(board.turn), 0),
        where(_exposes_pawn(board, move), behind, 0),
    )
