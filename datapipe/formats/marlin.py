"""marlinformat: 32-byte records of a whole position, with a score and a result for White."""

from collections import Counter

import numpy as np

from datapipe.board.record import (
    HAS_PLY,
    LOSS,
    MAX_PLY,
    NO_MOVE,
    NO_SCORE,
    STARTS_CHAIN,
    WHITE,
    WIN,
    Board,
    Label,
    Rows,
    load_board,
    load_label,
    occupied,
    store_row,
)
from datapipe.formats.fitting import Capacity, fit
from datapipe.formats.nibbles import from_type_codes, has_stray_nibbles, load_nibbles, store_nibbles, type_codes
from datapipe.formats.records import (
    BAD_EN_PASSANT,
    BAD_PIECES,
    BAD_RESULT,
    BAD_RIGHTS,
    BIG_PLY,
    BIG_SCORE,
    RecordFormat,
    has_stray_en_passant,
)
from datapipe.jit.bits import least, lowest_bit, sign_extend16
from datapipe.jit.compile import ByteArray, Word, inline, kernel
from datapipe.jit.memory import load64, store64
from datapipe.jit.vectors import where

RECORD_BYTES = 32
MAX_SCORE = 0x7FFF
CAPACITY = Capacity(
    move=False,
    odd_ply=False,
    max_clock=0xFF,
    white_scores=True,
    missing_score=False,
    missing_ply=False,
    missing_result=False,
)
_NO_SQUARE = 64


@inline
def turned_score(score: Word, turn: Word) -> Word:
    """White's score as the mover's, or the mover's as White's. It may be one above MAX_SCORE."""
    return where(score == NO_SCORE, score, (score ^ -turn) + turn)


@inline
def read_record(data: ByteArray, at: int) -> tuple[int, Board, Label]:
    """A status and what the record says. The position may still be impossible, and the score and ply too large."""
    squares, tail = load64(data, at), load64(data, at + 24)
    bit0, bit1, bit2, black = load_nibbles(data, at + 8, squares)
    castling, turn, passed = bit1 & bit2, tail >> 7 & 1, tail & 0x7F
    low, middle, high = from_type_codes(squares, bit0 | castling, bit1, bit2)
    board = Board(low, middle, high, black, turn, castling, where(passed < _NO_SQUARE, 1 << (passed & 63), 0))

    fullmove, result = tail >> 16 & 0xFFFF, tail >> 48 & 0xFF
    ply, flags = where(fullmove, 2 * fullmove - 2 + turn, 0), where(fullmove, HAS_PLY | STARTS_CHAIN, STARTS_CHAIN)
    score = turned_score(sign_extend16(tail >> 32), turn)
    label = Label(score, NO_MOVE, ply, tail >> 8 & 0xFF, where(turn == WHITE, LOSS + result, WIN - result), flags, at)

    status = 0
    if castling & bit0 or has_stray_nibbles(data, at + 8, squares):
        status = BAD_PIECES
    elif castling & ~(0xFF & ~black | -1 << 56 & black):
        status = BAD_RIGHTS
    elif result > 2:
        status = BAD_RESULT
    elif passed != _NO_SQUARE and (passed > _NO_SQUARE or has_stray_en_passant(board)):
        status = BAD_EN_PASSANT
    return status, board, label


@inline
def store_record(data: ByteArray, at: int, board: Board, label: Label, white_score: int) -> None:
    bit0, bit1, bit2 = type_codes(board)
    store64(data, at, occupied(board))
    store_nibbles(data, at + 8, occupied(board), (bit0 ^ board.castling, bit1, bit2 | board.castling, board.black))
    state = lowest_bit(board.en_passant) | board.turn << 7 | label.clock << 8 | (label.ply >> 1) + 1 << 16
    result = where(board.turn == WHITE, label.result - LOSS, WIN - label.result)
    store64(data, at + 24, state | (white_score & 0xFFFF) << 32 | result << 48)


@kernel
def _unpack(data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
    for row in range(len(rows)):
        status, board, label = read_record(data, row * RECORD_BYTES)
        score, ply = least(label.score, MAX_SCORE), least(label.ply, MAX_PLY)
        store_row(rows, row, board, Label(score, NO_MOVE, ply, label.clock, label.result, label.flags, label.place))
        statuses[row] = status | BIG_SCORE * (score != label.score) | BIG_PLY * (ply != label.ply)


@kernel
def _pack(rows: Rows, data: ByteArray) -> None:
    for row in range(len(rows)):
        board, label = load_board(rows, row), load_label(rows, row)
        store_record(data, row * RECORD_BYTES, board, label, turned_score(label.score, board.turn))


class Marlin(RecordFormat):
    label_end = 30

    def unpack(self, data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
        _unpack(data, rows, statuses)

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        data = np.empty(len(rows) * RECORD_BYTES, np.uint8)
        _pack(fit(rows, CAPACITY, lossy, changes), data)
        return data


FORMAT = Marlin()
