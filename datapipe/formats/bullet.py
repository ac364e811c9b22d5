"""bulletformat: 32-byte records of a board as its mover sees it, a score and a result. Read, the mover is White."""

from collections import Counter

import numpy as np

from datapipe.board.record import (
    BLACK,
    LOSS,
    NO_MOVE,
    STARTS_CHAIN,
    WHITE,
    Board,
    Label,
    Rows,
    king_square,
    load_board,
    load_label,
    occupied,
    pieces_of,
    store_row,
)
from datapipe.formats.fitting import Capacity, fit
from datapipe.formats.nibbles import from_type_codes, has_stray_nibbles, load_nibbles, store_nibbles, type_codes
from datapipe.formats.records import BAD_KINGS, BAD_PADDING, BAD_PIECES, BAD_RESULT, RecordFormat
from datapipe.jit.bits import shr, swap_bytes
from datapipe.jit.compile import ByteArray, inline, kernel
from datapipe.jit.memory import load64, store64

_BYTES = 32
_CAPACITY = Capacity(move=False, state=False, missing_score=False, missing_result=False)


@inline
def _kings(board: Board) -> int:
    return int(king_square(board, WHITE) | (king_square(board, BLACK) ^ 56) << 8)


@kernel
def _unpack(data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
    for row in range(len(rows)):
        at = row * _BYTES
        squares, tail = load64(data, at), load64(data, at + 24)
        bit0, bit1, bit2, black = load_nibbles(data, at + 8, squares)
        low, middle, high = from_type_codes(squares, bit0, bit1, bit2)
        board, result = Board(low, middle, high, black, WHITE, 0, 0), tail >> 16 & 0xFF
        store_row(rows, row, board, Label(tail, NO_MOVE, 0, 0, LOSS + result, STARTS_CHAIN, at))
        status = 0
        if bit1 & bit2 or has_stray_nibbles(data, at + 8, squares):
            status = BAD_PIECES
        elif result > 2:
            status = BAD_RESULT
        elif shr(tail, 24) != _kings(board):
            status = BAD_PADDING if shr(tail, 40) else BAD_KINGS
        statuses[row] = status


@inline
def _movers_view(board: Board) -> Board:
    if board.turn == WHITE:
        return board
    low, middle, high = swap_bytes(board.low), swap_bytes(board.middle), swap_bytes(board.high)
    return Board(low, middle, high, swap_bytes(pieces_of(board, WHITE)), WHITE, 0, 0)


@kernel
def _pack(rows: Rows, data: ByteArray) -> None:
    for row in range(len(rows)):
        at, board, label = row * _BYTES, _movers_view(load_board(rows, row)), load_label(rows, row)
        bit0, bit1, bit2 = type_codes(board)
        store64(data, at, occupied(board))
        store_nibbles(data, at + 8, occupied(board), (bit0, bit1, bit2, board.black))
        store64(data, at + 24, label.score & 0xFFFF | label.result - LOSS << 16 | _kings(board) << 24)


class Bullet(RecordFormat):
    has_order = False
    label_end = 26

    def unpack(self, data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
        _unpack(data, rows, statuses)

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        data = np.empty(len(rows) * _BYTES, np.uint8)
        _pack(fit(rows, _CAPACITY, lossy, changes), data)
        return data


FORMAT = Bullet()
