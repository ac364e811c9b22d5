"""Writing one record of bulletformat."""

from datapipe.board.record import BLACK, LOSS, WHITE, Board, Label, king_square, occupied, pieces_of
from datapipe.formats.nibbles import store_nibbles, type_codes
from datapipe.jit.bits import swap_bytes
from datapipe.jit.compile import ByteArray, inline
from datapipe.jit.memory import store64
from datapipe.jit.vectors import where


@inline
def _seen_by(mover: int, squares: int) -> int:
    """Without a branch, which shuffled rows would mispredict half the time."""
    return int(where(mover == WHITE, squares, swap_bytes(squares)))


@inline
def put_record(data: ByteArray, at: int, board: Board, label: Label) -> None:
    """The position must have a result."""
    mover = board.turn
    low, middle, high = _seen_by(mover, board.low), _seen_by(mover, board.middle), _seen_by(mover, board.high)
    view = Board(low, middle, high, _seen_by(mover, pieces_of(board, mover ^ 1)), WHITE, 0, 0)
    bit0, bit1, bit2 = type_codes(view)
    store64(data, at, occupied(view))
    store_nibbles(data, at + 8, occupied(view), (bit0, bit1, bit2, view.black))
    kings = king_square(view, WHITE) | (king_square(view, BLACK) ^ 56) << 8
    store64(data, at + 24, label.score & 0xFFFF | label.result - LOSS << 16 | kings << 24)
