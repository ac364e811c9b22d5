"""Chess768: a feature for each side, piece type and square."""

from datapipe.board.record import Board
from datapipe.features.piece_lists import write_pieces
from datapipe.jit.compile import Int32Array, inline


@inline
def write(board: Board, shift: int, white: Int32Array, black: Int32Array, at: int) -> int:
    return write_pieces(board, 64, 384, ((0, shift), (56, shift)), white, black, at)
