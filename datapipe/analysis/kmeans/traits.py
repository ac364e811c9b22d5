"""What k-means sees of a position. Saved models depend on these columns and their order."""

from datapipe.analysis.tiles import Tiles, empty_tiles, put
from datapipe.board.geometry import FILE_A
from datapipe.board.record import KING, PAWN, Rows, king_square, load_board, pieces, pieces_of
from datapipe.jit.bits import popcount
from datapipe.jit.compile import kernel

_OF_A_SIDE = (
    *("pawns", "knights", "bishops", "rooks", "queens"),
    *(f"{file}-pawns" for file in "abcdefgh"),
    *("king on the queenside", "king in the centre", "king on the kingside", "king advanced"),
)
TRAITS = tuple(f"{side} {trait}" for side in ("mover's", "opponent's") for trait in _OF_A_SIDE)
_SIDE, _FILES, _ZONES = len(_OF_A_SIDE), 5, 13


@kernel
def _describe(rows: Rows, tiles: Tiles) -> None:
    for row in range(len(rows)):
        board = load_board(rows, row)
        for side in range(2):
            colour, first = board.turn ^ side, side * _SIDE
            own = pieces_of(board, colour)
            for piece_type in range(PAWN, KING):
                put(tiles, row, first + piece_type - PAWN, popcount(pieces(board, piece_type) & own))
            for file in range(8):
                put(tiles, row, first + _FILES + file, popcount(pieces(board, PAWN) & own & FILE_A << file))
            king = king_square(board, colour) ^ 56 * colour
            zone = 3 if king >= 16 else (king & 7 > 2) + (king & 7 > 4)  # On its first two ranks: a-c, d-e or f-h.
            put(tiles, row, first + _ZONES + zone, 1)


def traits_of(rows: Rows) -> Tiles:
    tiles = empty_tiles(len(rows), len(TRAITS))
    _describe(rows, tiles)
    return tiles
