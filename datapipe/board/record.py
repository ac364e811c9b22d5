"""The 48-byte record that passes between all layers. It lives in memory only.

A block of positions is `Rows`: an int64 array of shape (n, 6). Kernels see a row as a `Board` and a `Label`;
NumPy code sees it through `FIELDS`. Squares count a1=0, h1=7, a8=56.
"""

from typing import NamedTuple, TypeAlias

import numpy as np

from datapipe.jit.bits import lowest_bit, shr, sign_extend16
from datapipe.jit.compile import Int64Table, Word, inline
from datapipe.jit.memory import load_at
from datapipe.jit.vectors import where

Rows: TypeAlias = Int64Table
PLANE_WORDS = 4  # A row starts with the bitboards of a `Board`.
LABEL_WORD = 4  # The score, move, ply and clock.
STATE_WORD = 5  # Castling, en passant, the flags and the place.
ROW_WORDS = 6
ROW_BYTES = 48

PAWN, KNIGHT, BISHOP, ROOK, QUEEN, KING = range(1, 7)  # As in python-chess; 0 is an empty square.
WHITE, BLACK = 0, 1

NO_SCORE = 32002
NO_MOVE = 0
NO_RESULT, LOSS, DRAW, WIN = range(4)  # For the mover.
MAX_PLY = MAX_CLOCK = 0xFFFF

# The flags byte holds the mover in bit 0 and the result in bits 1 and 2, then these.
HAS_PLY = 8
STARTS_CHAIN = 16  # The row is not the row before it with that row's move played.
FALSE_ZERO = 32  # Its score is a placeholder. Only file order shows that, so readers mark it.
ABSENT = 64  # An idle lane of a tile; never set in rows.
_FLAG_BITS = HAS_PLY | STARTS_CHAIN | FALSE_ZERO | ABSENT
FLAGS_SHIFT = 24  # Where that byte stands in the last word.
PLACE_SHIFT = 32

FIELDS = np.dtype(
    [
        *((plane, "<u8") for plane in ("low", "middle", "high", "black")),
        ("score", "<i2"),
        ("move", "<u2"),
        ("ply", "<u2"),
        ("clock", "<u2"),
        ("castling", "<u2"),  # The files of the rooks that may castle: White's, then Black's.
        ("en_passant", "u1"),  # A bit for its file.
        ("flags", "u1"),
        ("place", "<u4"),
    ]
)


class Board(NamedTuple):
    low: Word  # Three bitboards give the three bits of each square's piece type.
    middle: Word
    high: Word
    black: Word  # Black's pieces.
    turn: Word
    castling: Word  # A bitboard of the rooks that may castle.
    en_passant: Word  # A bitboard; empty unless an en-passant capture is legal.


class Label(NamedTuple):
    score: Word  # For the mover.
    move: Word
    ply: Word
    clock: Word
    result: Word
    flags: Word
    place: Word  # Rises through a segment of a file, and so names the row in random draws.


def fields(rows: Rows) -> np.ndarray:
    """The same memory, by field name."""
    return rows.view(FIELDS)[:, 0]


def empty_rows(count: int) -> Rows:
    return np.empty((count, ROW_WORDS), np.int64)


@inline
def pack_label(label: Label) -> Word:
    return (label.score & 0xFFFF) | label.move << 16 | label.ply << 32 | label.clock << 48


@inline
def pack_state(board: Board, label: Label) -> Word:
    castling = (board.castling & 0xFF) | shr(board.castling, 48)
    en_passant = (board.en_passant | shr(board.en_passant, 24)) & 0xFF0000
    flags = board.turn | label.result << 1 | label.flags
    return castling | en_passant | flags << FLAGS_SHIFT | label.place << PLACE_SHIFT


@inline
def unpack_board(low: Word, middle: Word, high: Word, black: Word, state: Word) -> Board:
    turn = shr(state, FLAGS_SHIFT) & 1
    castling = (state & 0xFF) | (state & 0xFF00) << 48
    return Board(low, middle, high, black, turn, castling, (state & 0xFF0000) << where(turn == WHITE, 24, 0))


@inline
def unpack_halves(score_and_move: Word, ply_and_clock: Word, state: Word, place: Word) -> Label:
    """From the halves of a record's last two words."""
    flags = shr(state, FLAGS_SHIFT)
    score, move = sign_extend16(score_and_move), shr(score_and_move, 16) & 0xFFFF
    ply, clock = ply_and_clock & 0xFFFF, shr(ply_and_clock, 16) & 0xFFFF
    return Label(score, move, ply, clock, shr(flags, 1) & 3, flags & _FLAG_BITS, place)


@inline
def unpack_label(label: Word, state: Word) -> Label:
    return unpack_halves(label, shr(label, 32), state, shr(state, PLACE_SHIFT))


@inline
def load_board(rows: Rows, row: int) -> Board:
    return unpack_board(rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3], rows[row, STATE_WORD])


@inline
def load_label(rows: Rows, row: int) -> Label:
    return unpack_label(rows[row, LABEL_WORD], rows[row, STATE_WORD])


@inline
def store_row(rows: Rows, row: int, board: Board, label: Label) -> None:
    """Every number must fit its field."""
    rows[row, 0], rows[row, 1], rows[row, 2], rows[row, 3] = board.low, board.middle, board.high, board.black
    rows[row, LABEL_WORD], rows[row, STATE_WORD] = pack_label(label), pack_state(board, label)


@inline
def stockfish_ply_flag(ply: Word, move: Word) -> Word:
    """HAS_PLY or 0. Stockfish's formats always hold a ply, so there ply 0 without a move stands for none."""
    return where((ply == 0) & (move == NO_MOVE), 0, HAS_PLY)


@inline
def other_result(result: Word) -> Word:
    """The same result for the other side."""
    return -result & 3


@inline
def occupied(board: Board) -> Word:
    return board.low | board.middle | board.high


@inline
def pieces_of(board: Board, colour: Word) -> Word:
    return where(colour == WHITE, occupied(board) ^ board.black, board.black)


@inline
def pieces(board: Board, piece_type: int) -> Word:
    """The pieces of one type, of both colours."""
    low, middle, high = (piece_type & 1) - 1, (piece_type >> 1 & 1) - 1, (piece_type >> 2) - 1
    return (board.low ^ low) & (board.middle ^ middle) & (board.high ^ high)


@inline
def type_at(board: Board, square: Word) -> Word:
    return shr(board.low, square) & 1 | (shr(board.middle, square) & 1) << 1 | (shr(board.high, square) & 1) << 2


@inline
def king_square(board: Board, colour: Word) -> Word:
    return lowest_bit(board.middle & board.high & pieces_of(board, colour))


@inline
def set_flags(rows: Rows, row: int, flags: int) -> None:
    rows[row, STATE_WORD] |= flags << FLAGS_SHIFT


@inline
def clear_flags(rows: Rows, row: int, flags: int) -> None:
    rows[row, STATE_WORD] &= ~(flags << FLAGS_SHIFT)


@inline
def words_at(address: int) -> tuple[int, int, int, int, int, int]:
    """The words of the row at an address, which nothing checks."""
    low, middle, high, black = load_at(address), load_at(address + 8), load_at(address + 16), load_at(address + 24)
    return low, middle, high, black, load_at(address + 8 * LABEL_WORD), load_at(address + 8 * STATE_WORD)
