"""Reading and writing moves in standard algebraic notation, in kernels."""

from datapipe.board.attacks import in_check
from datapipe.board.fen import LETTERS, square_name, square_named
from datapipe.board.geometry import BACK_RANKS, FILE_A
from datapipe.board.legality import play
from datapipe.board.moves import (
    CASTLING,
    EN_PASSANT,
    PROMOTION,
    destination_of,
    destinations,
    is_capture,
    kind_of,
    origin_of,
    promotion_of,
)
from datapipe.board.record import KNIGHT, PAWN, QUEEN, Board, king_square, pieces, pieces_of, type_at
from datapipe.board.uci import ILLEGAL_MOVE, NOT_A_MOVE, legal_move, type_named
from datapipe.board.words import put_byte, put_word, word
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, inline, routine
from datapipe.jit.memory import load8, load16, load64

_SHORT, _LONG = word("O-O"), word("O-O-O")
_CASTLINGS = tuple(map(word, ("o-o", "0-0", "o-o-o", "0-0-0")))
_SUFFIXES, _JOINERS = tuple(b"+#!?,"), tuple(b"xX-:")


@routine
def _legal_origins(board: Board, origins: int, destination: int, promoted: int) -> int:
    """Those of the mover's pieces among `origins` that can go to a square."""
    origins &= pieces_of(board, board.turn)
    found = 0
    while origins:
        if legal_move(board, lowest_bit(origins), destination, promoted) >= 0:
            found |= origins & -origins
        origins &= origins - 1
    return found


@inline
def _castling(board: Board, short: bool) -> int:
    king = king_square(board, board.turn)
    rook = board.castling & pieces_of(board, board.turn) & (-1 << king if short else (1 << king) - 1)
    return legal_move(board, king, lowest_bit(rook), 0) if rook else ILLEGAL_MOVE


@routine
def read_san(board: Board, data: ByteArray, at: int, end: int) -> int:
    """The move that a word names, in UCI too; else NOT_A_MOVE, or ILLEGAL_MOVE if it names no legal move or several."""
    while end > at and load8(data, end - 1) in _SUFFIXES:
        end -= 1
    if not 2 <= end - at < 8:
        return NOT_A_MOVE
    if (load64(data, at) | 0x2020202020) & (1 << 8 * (end - at)) - 1 in _CASTLINGS:
        return _castling(board, end - at == 3)

    promoted = type_named(load8(data, end - 1))
    end -= (promoted != 0) + (data[end - 2] == ord("=") and promoted != 0)
    destination = square_named(load16(data, end - 2)) if end - at >= 2 else -1
    end -= 2 + (end - at > 3 and load8(data, end - 3) in _JOINERS)
    piece = type_named(load8(data, at)) if at < end and data[at] != ord("b") else 0
    at += piece != 0
    file, rank = -1, -1
    if at < end and ord("a") <= data[at] <= ord("h"):
        file, at = FILE_A << load8(data, at) - ord("a"), at + 1
    if at < end and ord("1") <= data[at] <= ord("8"):
        rank, at = 0xFF << 8 * (load8(data, at) - ord("1")), at + 1
    if destination < 0 or at != end:
        return NOT_A_MOVE

    origins = file & rank
    if piece:
        origins &= pieces(board, piece)
    elif file == -1 or rank == -1:
        origins &= pieces(board, PAWN) & (FILE_A << (destination & 7) if file == -1 else -1)
    origins = _legal_origins(board, origins, destination, promoted)
    if origins == 0 or origins & (origins - 1):
        return ILLEGAL_MOVE
    move = legal_move(board, lowest_bit(origins), destination, promoted)
    return ILLEGAL_MOVE if kind_of(move) == CASTLING and rank == -1 else move  # `e1g1` may castle, but `Kg1` may not.


@routine
def _can_answer_check(board: Board) -> bool:
    own = pieces_of(board, board.turn)
    while own:
        origin = lowest_bit(own)
        reach = destinations(board, origin)
        while reach:
            promotes = type_at(board, origin) == PAWN and reach & BACK_RANKS != 0
            if legal_move(board, origin, lowest_bit(reach), QUEEN if promotes else 0) >= 0:
                return True
            reach &= reach - 1
        own &= own - 1
    return False


@inline
def _put_origin(text: ByteArray, at: int, board: Board, move: int) -> int:
    """The piece and as much of its square as tells it from the others, then x for a capture."""
    origin = origin_of(move)
    piece, name = type_at(board, origin), square_name(origin)
    captures = is_capture(board, move) or kind_of(move) == EN_PASSANT
    if piece == PAWN:
        at = put_word(text, at, name & 0xFF if captures else 0)
    else:
        others = _legal_origins(board, pieces(board, piece) ^ 1 << origin, destination_of(move), 0)
        on_file, on_rank = others & FILE_A << (origin & 7), others & 0xFF << (origin & 56)
        shown = 0 if not others else name & 0xFF if not on_file else name if on_rank else name >> 8
        at = put_word(text, at, shown << 8 | load8(LETTERS, piece))
    return put_byte(text, at, ord("x")) if captures else at


@routine
def put_san(text: ByteArray, at: int, board: Board, move: int) -> int:
    if kind_of(move) == CASTLING:
        at = put_word(text, at, _SHORT if destination_of(move) > origin_of(move) else _LONG)
    else:
        at = put_word(text, _put_origin(text, at, board, move), square_name(destination_of(move)))
    if kind_of(move) == PROMOTION:
        at = put_byte(text, put_byte(text, at, ord("=")), LETTERS[KNIGHT + promotion_of(move)])
    after = play(board, move)
    if not in_check(after, after.turn):
        return at
    return put_byte(text, at, ord("+") if _can_answer_check(after) else ord("#"))
