"""HalfKAv2_hm: a feature for each piece, in one of 32 buckets by the perspective's king."""

from datapipe.board.record import BLACK, PAWN, WHITE, Board, king_square
from datapipe.features.orientation import king_on_files_e_to_h
from datapipe.features.piece_lists import View, piece_writer
from datapipe.features.row import FeatureRow
from datapipe.jit.compile import Word, inline

INPUTS = 32 * 768


@inline
def _piece_index(side: Word, piece_type: Word, square: Word) -> Word:
    return 64 * (2 * (piece_type - PAWN) + side) + square


@inline
def _view(board: Board, colour: int, shift: int) -> View:
    flip = king_on_files_e_to_h(board, colour)
    king = king_square(board, colour) ^ flip
    rank, file = king >> 3, king & 7
    bucket = 4 * (7 - rank) + (7 - file)
    return View(flip, shift + 768 * bucket)


_write_pieces = piece_writer(_piece_index)


@inline
def write(board: Board, row: FeatureRow, at: int, shift: int) -> int:
    return _write_pieces(board, row, at, _view(board, WHITE, shift), _view(board, BLACK, shift))
