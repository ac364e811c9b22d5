"""Chess768: a feature for each side, piece type and square."""

from datapipe.board.record import BLACK, PAWN, WHITE, Board
from datapipe.features.orientation import unmirrored
from datapipe.features.piece_lists import View, piece_writer
from datapipe.features.row import FeatureRow
from datapipe.jit.compile import Word, inline

INPUTS = 768


@inline
def _piece_index(side: Word, piece_type: Word, square: Word) -> Word:
    return 384 * side + 64 * (piece_type - PAWN) + square


write_pieces = piece_writer(_piece_index)


@inline
def write(board: Board, row: FeatureRow, at: int, shift: int) -> int:
    return write_pieces(board, row, at, View(unmirrored(WHITE), shift), View(unmirrored(BLACK), shift))
