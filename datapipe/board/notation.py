"""Blocks of rows to and from lists of FENs and moves."""

from collections.abc import Iterable

import numpy as np

from datapipe.board.fen import BAD_FIELDS, FEN_CAUSES, LONGEST_FEN, NO_PLY, put_board, put_counters, read_fen
from datapipe.board.record import (
    HAS_PLY,
    MAX_CLOCK,
    MAX_PLY,
    NO_MOVE,
    NO_RESULT,
    NO_SCORE,
    STARTS_CHAIN,
    Label,
    Rows,
    empty_rows,
    load_board,
    load_label,
    store_row,
)
from datapipe.board.uci import move_name
from datapipe.board.words import SPARE, put_byte, put_word, quoted, skip_space, written
from datapipe.errors import DataError
from datapipe.jit.compile import ByteArray, Int64Array, kernel

_CAUSES = (*FEN_CAUSES, f"the ply or the halfmove clock is above {MAX_PLY}")
_TOO_LARGE = len(FEN_CAUSES)


@kernel
def _read_fens(data: ByteArray, lengths: Int64Array, rows: Rows) -> tuple[int, int]:
    """The first bad row and its status, or status 0."""
    start = 0
    for row in range(len(rows)):
        status, board, clock, ply, end = read_fen(data, skip_space(data, start))
        if status or end != start + lengths[row]:
            return row, status or BAD_FIELDS
        if ply > MAX_PLY or clock > MAX_CLOCK:
            return row, _TOO_LARGE
        flags = STARTS_CHAIN if ply == NO_PLY else STARTS_CHAIN | HAS_PLY
        store_row(rows, row, board, Label(NO_SCORE, NO_MOVE, max(ply, 0), clock, NO_RESULT, flags, row))
        start = end + 1
    return 0, 0


def rows_from_fens(fens: Iterable[str]) -> Rows:
    if isinstance(fens, str):
        raise TypeError("fens must be a list of FENs, not one string")
    lines = [str.strip(fen).encode(errors="replace") for fen in fens]
    data = np.frombuffer(bytearray(b"\n").join([*lines, bytes(SPARE)]), np.uint8)
    rows = empty_rows(len(lines))
    row, status = _read_fens(data, np.fromiter(map(len, lines), np.int64, len(lines)), rows)
    if status:
        raise DataError(f"fens[{row}]: {_CAUSES[status]}: {quoted(lines[row].decode())}")
    return rows


@kernel
def _write_fens(rows: Rows, text: ByteArray) -> int:
    at = 0
    for row in range(len(rows)):
        at = put_counters(text, put_board(text, at, load_board(rows, row)), load_label(rows, row))
        at = put_byte(text, at, ord("\n"))
    return at


def fens_of(rows: Rows) -> list[str]:
    return str(written(_write_fens, rows, LONGEST_FEN + 1).data, "ascii").splitlines()


@kernel
def _write_moves(rows: Rows, text: ByteArray) -> int:
    at = 0
    for row in range(len(rows)):
        at = put_word(text, at, move_name(load_board(rows, row), load_label(rows, row).move))
        at = put_byte(text, at, ord("\n"))
    return at


def moves_of(rows: Rows) -> list[str]:
    return str(written(_write_moves, rows, len("a7a8q\n")).data, "ascii").splitlines()
