"""Numbers that describe a board."""

from datapipe.board.record import BISHOP, KNIGHT, PAWN, QUEEN, ROOK, Board, king_square, pieces, pieces_of
from datapipe.jit.bits import popcount
from datapipe.jit.compile import Word, inline
from datapipe.jit.vectors import where

PAWN_VALUE = 208


@inline
def _lead(board: Board, piece_type: int) -> Word:
    both = pieces(board, piece_type)
    return 2 * popcount(both & pieces_of(board, board.turn)) - popcount(both)


@inline
def material(board: Board) -> Word:
    """The mover's material minus the opponent's, in Stockfish's piece values."""
    minor = 781 * _lead(board, KNIGHT) + 825 * _lead(board, BISHOP)
    return PAWN_VALUE * _lead(board, PAWN) + minor + 1276 * _lead(board, ROOK) + 2538 * _lead(board, QUEEN)


@inline
def phase(board: Board) -> Word:
    """24 with all the pieces of the start and 0 with pawns alone. Promotions can take it past 24."""
    minors = popcount(pieces(board, KNIGHT) | pieces(board, BISHOP))
    return minors + 2 * popcount(pieces(board, ROOK)) + 4 * popcount(pieces(board, QUEEN))


@inline
def king_bucket(board: Board, colour: Word) -> tuple[Word, Word]:
    """HalfKAv2_hm's bucket for a king, and the XOR that brings that king to files e-h of its own side's view."""
    king = king_square(board, colour)
    orientation = 56 * colour ^ where(king & 4 == 0, 7, 0)
    king ^= orientation ^ 63
    return (king >> 3 << 2) + (king & 7), orientation


@inline
def total_material(board: Board) -> Word:
    """Of both colours, with pawns 1, minor pieces 3, rooks 5 and queens 9."""
    minors = popcount(pieces(board, KNIGHT) | pieces(board, BISHOP))
    majors = 5 * popcount(pieces(board, ROOK)) + 9 * popcount(pieces(board, QUEEN))
    return popcount(pieces(board, PAWN)) + 3 * minors + majors
