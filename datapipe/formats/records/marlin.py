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
)
from datapipe.formats.capacity import Capacity, fit
from datapipe.formats.nibbles import from_type_codes, store_nibbles, type_codes
from datapipe.formats.records.fixed_size import (
    BAD_EN_PASSANT,
    BAD_PIECES,
    BAD_RESULT,
    BAD_RIGHTS,
    BIG_PLY,
    BIG_SCORE,
    BLOCK_ROWS,
    RecordFormat,
    deliver,
    has_stray_en_passant,
)
from datapipe.formats.records.record32 import (
    RECORD_BYTES,
    Record32,
    load_record_lanes,
    names_its_kings,
    new_planes,
    spread_records,
)
from datapipe.jit.bits import least, lowest_bit, shr, sign_extend16
from datapipe.jit.compile import ByteArray, Int64Array, Word, inline, kernel
from datapipe.jit.memory import store64
from datapipe.jit.vectors import LANES, where

MAX_SCORE = 0x7FFF
CAPACITY = Capacity(
    move=False,
    odd_ply=False,
    max_clock=0xFF,
    white_scores=True,
    missing_score=False,
    missing_result=False,
)
_NO_SQUARE = 64


@inline
def turned_score(score: Word, turn: Word) -> Word:
    """White's score as the mover's, or the mover's as White's. It may be one above MAX_SCORE."""
    return where(score == NO_SCORE, score, (score ^ -turn) + turn)


@inline
def read_record(record: Record32) -> tuple[Word, Board, Label]:
    """A status and what the record says. The position may still be impossible, and the score and ply too large."""
    (bit0, bit1, bit2, black), tail = record.planes, record.tail
    castling, turn, passed = bit1 & bit2, shr(tail, 7) & 1, tail & 0x7F
    low, middle, high = from_type_codes(record.squares, bit0 | castling, bit1, bit2)
    # a1 can only mean "no square". But bulletformat with a score of 0 has it too, and must not pass for this format.
    is_bullet = names_its_kings(tail, middle & high, black) & (shr(tail, 16) & 0xFF <= 2)
    passed = where(passed == 0, where(is_bullet, passed, _NO_SQUARE), passed)
    board = Board(low, middle, high, black, turn, castling, where(passed < _NO_SQUARE, 1 << (passed & 63), 0))

    fullmove, white_result = shr(tail, 16) & 0xFFFF, shr(tail, 48) & 0xFF
    ply = where(fullmove != 0, (fullmove - 1 << 1) + turn, 0)
    flags = where(fullmove != 0, HAS_PLY | STARTS_CHAIN, STARTS_CHAIN)
    score = turned_score(sign_extend16(shr(tail, 32)), turn)
    result = where(turn == WHITE, LOSS + white_result, WIN - white_result)

    status = where((passed > _NO_SQUARE) | has_stray_en_passant(board), BAD_EN_PASSANT, 0)
    status = where(white_result > 2, BAD_RESULT, status)
    status = where(castling & ~(0xFF & ~black | -1 << 56 & black) != 0, BAD_RIGHTS, status)
    status = where(castling & bit0 != 0, BAD_PIECES, status)  # The list's unused part may hold anything.
    return status, board, Label(score, NO_MOVE, ply, shr(tail, 8) & 0xFF, result, flags, record.place)


@inline
def _read_clamped(record: Record32) -> tuple[Word, Board, Label]:
    status, board, label = read_record(record)
    status |= where(label.score > MAX_SCORE, BIG_SCORE, 0) | where(label.ply > MAX_PLY, BIG_PLY, 0)
    score, ply = least(label.score, MAX_SCORE), least(label.ply, MAX_PLY)
    return status, board, Label(score, NO_MOVE, ply, label.clock, label.result, label.flags, label.place)


@inline
def store_record(data: ByteArray, at: int, board: Board, label: Label, white_score: int) -> None:
    bit0, bit1, bit2 = type_codes(board)
    store64(data, at, occupied(board))
    store_nibbles(data, at + 8, occupied(board), (bit0 ^ board.castling, bit1, bit2 | board.castling, board.black))
    fullmove = where(label.flags & HAS_PLY != 0, (label.ply >> 1) + 1, 0)
    state = lowest_bit(board.en_passant) | board.turn << 7 | label.clock << 8 | fullmove << 16
    result = where(board.turn == WHITE, label.result - LOSS, WIN - label.result)
    store64(data, at + 24, state | (white_score & 0xFFFF) << 32 | result << 48)


@kernel
def _unpack(data: ByteArray, rows: Rows, statuses: ByteArray, planes: Int64Array) -> None:
    for block in range(0, len(rows), BLOCK_ROWS):
        start = min(block, len(rows) - BLOCK_ROWS)
        spread_records(data, start * RECORD_BYTES, BLOCK_ROWS, planes, BLOCK_ROWS)
        for row in range(0, BLOCK_ROWS, LANES):
            status, board, label = _read_clamped(
                load_record_lanes(data, (start + row) * RECORD_BYTES, planes, row, BLOCK_ROWS)
            )
            deliver(rows, statuses, start + row, status, board, label)


@kernel
def _pack(rows: Rows, data: ByteArray) -> None:
    for row in range(len(rows)):
        board, label = load_board(rows, row), load_label(rows, row)
        store_record(data, row * RECORD_BYTES, board, label, turned_score(label.score, board.turn))


class Marlin(RecordFormat):
    record_bytes = RECORD_BYTES
    label_end = 30
    decoding_kernels = (_unpack,)
    encoding_kernels = (_pack,)

    def unpack(self, data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
        _unpack(data, rows, statuses, new_planes())

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        data = np.empty(len(rows) * RECORD_BYTES, np.uint8)
        _pack(fit(rows, CAPACITY, lossy, changes), data)
        return data


FORMAT = Marlin()
