"""PP_3Wide: a feature for each pair of pawns on the same or neighbouring files."""

from datapipe.board.geometry import FILE_A
from datapipe.board.record import BLACK, PAWN, WHITE, Board, pieces
from datapipe.features.orientation import king_on_files_a_to_d
from datapipe.features.row import FeatureRow
from datapipe.jit.bits import greatest, least, lowest_bit, shr
from datapipe.jit.compile import inline
from datapipe.jit.memory import store32

INPUTS = 96 * 95 // 2
WIDTH = 128  # Sixteen pawns make at most 120 pairs.


@inline
def _pawn_id(side: int, square: int) -> int:
    return 48 * side + square - 8


@inline
def _pair_index(one: int, other: int) -> int:
    high, low = greatest(one, other), least(one, other)
    return shr(high * (high - 1), 1) + low


@inline
def _ids(board: Board, square: int, white_flip: int, black_flip: int) -> tuple[int, int]:
    """A pawn's id from White's perspective and from Black's."""
    colour = shr(board.black, square) & 1
    return _pawn_id(colour, square ^ white_flip), _pawn_id(colour ^ 1, square ^ black_flip)


@inline
def _same_and_neighbouring_files(square: int) -> int:
    on_first_rank = shr(0b111 << (square & 7), 1) & 0xFF
    return on_first_rank * FILE_A


@inline
def write(board: Board, row: FeatureRow, at: int, shift: int) -> int:
    white_flip, black_flip = king_on_files_a_to_d(board, WHITE), king_on_files_a_to_d(board, BLACK)
    pawns, end = pieces(board, PAWN), at
    while pawns:
        square = lowest_bit(pawns)
        pawns &= pawns - 1
        white_id, black_id = _ids(board, square, white_flip, black_flip)
        partners = pawns & _same_and_neighbouring_files(square)
        while partners:
            white_other, black_other = _ids(board, lowest_bit(partners), white_flip, black_flip)
            store32(row.white, end, shift + _pair_index(white_id, white_other))
            store32(row.black, end, shift + _pair_index(black_id, black_other))
            end += 1
            partners &= partners - 1
    return end - at
