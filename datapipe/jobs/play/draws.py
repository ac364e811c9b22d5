"""The draw rules, apart from stalemate."""

from datapipe.board.record import BISHOP, KING, KNIGHT, Board, Rows, load_board, occupied, pieces
from datapipe.jit.bits import popcount
from datapipe.jit.compile import inline

FIFTY_MOVES = 100  # In plies.
_LIGHT_SQUARES = 0x55AA55AA55AA55AA


@inline
def lacks_material(board: Board) -> bool:
    """Whether the kings are left with one knight at most, or only with bishops on squares of one colour."""
    others = occupied(board) & ~pieces(board, KING)
    if others == pieces(board, KNIGHT):
        return bool(popcount(others) <= 1)
    return bool(others == pieces(board, BISHOP) and (others & _LIGHT_SQUARES == 0 or others & ~_LIGHT_SQUARES == 0))


@inline
def repetitions(line: Rows, row: int, clock: int) -> int:
    """How often a row's position has stood earlier in its game."""
    count = 0
    for earlier in range(row - 4, max(row - clock, 0) - 1, -2):
        if line[earlier, 0] == line[row, 0]:  # One word rules out most rows.
            count += load_board(line, earlier) == load_board(line, row)
    return count
