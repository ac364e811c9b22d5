"""Reading and writing moves in UCI's notation, in kernels."""

from datapipe.board.fen import LETTERS, square_name, square_named
from datapipe.board.geometry import BACK_RANKS
from datapipe.board.legality import is_legal, standard_rights
from datapipe.board.moves import (
    CASTLING,
    EN_PASSANT,
    PLAIN,
    PROMOTION,
    castled_squares,
    destination_of,
    kind_of,
    make_move,
    origin_of,
    promotion_of,
)
from datapipe.board.record import KING, KNIGHT, NO_MOVE, PAWN, QUEEN, Board, pieces_of, type_at
from datapipe.board.words import word
from datapipe.jit.compile import inline, routine

NOT_A_MOVE, ILLEGAL_MOVE = -1, -2
_NONE = word("0000")
NO_MOVE_NAMES = (_NONE, *map(word, ("(none)", "a1a1", "b1b1", "a9a9")))
"""UCI's spelling of no move, and those of Stockfish and its converters."""


@inline
def type_named(letter: int) -> int:
    """The piece type for a letter of either case, or 0."""
    for piece in range(PAWN, KING + 1):
        if letter | 32 == LETTERS[piece + 8]:
            return piece
    return 0


@routine
def legal_move(board: Board, origin: int, destination: int, promoted: int) -> int:
    """The move between two squares, or ILLEGAL_MOVE. `promoted` is a piece type or 0. Castling has both spellings."""
    piece, kind = type_at(board, origin), PLAIN
    if piece == KING and board.castling & pieces_of(board, board.turn) & 1 << destination:
        kind = CASTLING
    elif piece == KING and origin & 7 == 4 and abs(destination - origin) == 2:
        kind, destination = CASTLING, origin + 3 if destination > origin else origin - 4
    elif piece == PAWN and BACK_RANKS & 1 << destination:
        kind = PROMOTION
    elif piece == PAWN and board.en_passant & 1 << destination:
        kind = EN_PASSANT
    if not KNIGHT <= promoted <= QUEEN if kind == PROMOTION else promoted != 0:
        return ILLEGAL_MOVE
    move = make_move(origin, destination, kind, max(promoted - KNIGHT, 0))
    return int(move) if is_legal(board, move) else ILLEGAL_MOVE


@inline
def move_named(board: Board, name: int) -> int:
    """The move for a word from `read_word`; else NOT_A_MOVE or ILLEGAL_MOVE."""
    if name in NO_MOVE_NAMES:
        return NO_MOVE
    origin, destination, letter = square_named(name), square_named(name >> 16), name >> 32
    promoted = type_named(letter) if letter else 0
    if origin < 0 or destination < 0 or (letter != 0 and promoted == 0):
        return NOT_A_MOVE
    return legal_move(board, origin, destination, promoted)


@routine
def move_name(board: Board, move: int) -> int:
    """A word for `put_word`. Castling is e1g1 unless the board has Chess960 rights; then the king takes its rook."""
    if move == NO_MOVE:
        return _NONE
    destination = destination_of(move)
    if kind_of(move) == CASTLING and board.castling == standard_rights(board):
        destination = castled_squares(move)[0]
    letter = LETTERS[8 + KNIGHT + promotion_of(move)] * (kind_of(move) == PROMOTION)
    return int(square_name(origin_of(move)) | square_name(destination) << 16 | letter << 32)
