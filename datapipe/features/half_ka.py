"""HalfKAv2_hm: a feature for each piece, in one of 32 buckets by the perspective's king."""

from datapipe.board.measures import king_bucket
from datapipe.board.record import BLACK, WHITE, Board
from datapipe.features.piece_lists import View, write_pieces
from datapipe.jit.compile import Int32Array, inline


@inline
def _view(board: Board, colour: int, shift: int) -> View:
    bucket, flip = king_bucket(board, colour)
    return flip, 768 * bucket + shift


@inline
def write(board: Board, shift: int, white: Int32Array, black: Int32Array, at: int) -> int:
    return write_pieces(board, 128, 64, (_view(board, WHITE, shift), _view(board, BLACK, shift)), white, black, at)
