"""Writing chains and chunks, with the bytes that Stockfish would give them."""

from collections import Counter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datapipe.board.geometry import BACK_RANKS
from datapipe.board.lanewise import mark_chains
from datapipe.board.moves import CASTLING, destination_of, destinations, forward, kind_of, origin_of, promotion_of
from datapipe.board.record import (
    BLACK,
    DRAW,
    KING,
    NO_MOVE,
    PAWN,
    STARTS_CHAIN,
    Board,
    Label,
    Rows,
    fields,
    load_board,
    load_label,
    occupied,
    pieces,
    pieces_of,
    type_at,
)
from datapipe.formats.base import Framing
from datapipe.formats.binpack.chunks import MAGIC
from datapipe.formats.binpack.movetext import field_width
from datapipe.formats.binpack.stem import STEM_BYTES
from datapipe.formats.capacity import Capacity, Misfit, fit
from datapipe.formats.nibbles import store_nibbles, type_codes
from datapipe.io.segment import PADDING
from datapipe.jit.bits import popcount, shr, sign_extend16, swap_bytes
from datapipe.jit.compile import ByteArray, Int64Array, Word, inline, kernel
from datapipe.jit.memory import store16, store64
from datapipe.jit.vectors import where

_CAPACITY = Capacity(chess960=False, missing_ply=False, missing_result=False)
_MAX_STEM_PLY = 0x3FFF
_FULL_CHUNK = 1 << 20


class Chains(NamedTuple):
    data: ByteArray
    ends: Int64Array  # Of each chain, in the data.


@inline
def _fold(value: Word) -> Word:
    return value << 1 ^ value >> 63


@inline
def _store_stem(data: ByteArray, at: int, board: Board, label: Label) -> None:
    squares, passed = occupied(board), forward(board.en_passant, board.turn ^ 1)
    moving_king = pieces(board, KING) & board.black if board.turn == BLACK else 0
    special = passed | board.castling | moving_king
    bit0, bit1, bit2 = type_codes(board)
    planes = (
        board.black & ~special | board.castling & ~board.black | moving_king,
        bit0 & ~special | board.castling & board.black | moving_king,
        bit1 | special,
        bit2 | special,
    )
    store64(data, at, swap_bytes(squares))
    store_nibbles(data, at + 8, squares, planes)
    move = kind_of(label.move) << 14 | origin_of(label.move) << 8 | destination_of(label.move) << 2
    counters = _fold(label.result - DRAW) << 30 | min(label.ply, _MAX_STEM_PLY) << 16 | label.clock
    store64(data, at + 24, swap_bytes((move | promotion_of(label.move)) << 48 | _fold(label.score) << 32 | counters))


@inline
def _move_bits(board: Board, move: Word) -> tuple[Word, Word]:
    """The move's two fields, and how many bits they take."""
    own, origin, below = pieces_of(board, board.turn), origin_of(move), (1 << destination_of(move)) - 1
    piece, targets = type_at(board, origin), destinations(board, origin)
    promotes = (piece == PAWN) & (targets & BACK_RANKS != 0)
    rooks = where(piece == KING, board.castling & own, 0)
    steps = popcount(targets)
    rank = where(kind_of(move) == CASTLING, steps + popcount(rooks & below), popcount(targets & below))
    choice = where(promotes, rank << 2 | promotion_of(move), rank)
    choice_width = field_width(where(promotes, steps << 2, steps + popcount(rooks)))
    return popcount(own & (1 << origin) - 1) << choice_width | choice, field_width(popcount(own)) + choice_width


@inline
def _score_bits(score: Word, previous: Word) -> tuple[Word, Word]:
    value = _fold(sign_extend16(score + previous))
    groups = (value & 15) << 15 | (value & 0xF0) << 6 | shr(value & 0xF00, 3) | shr(value, 12)
    groups |= where(value > 15, 1 << 19, 0) | where(value > 0xFF, 1 << 14, 0) | where(value > 0xFFF, 1 << 9, 0)
    width = where(value > 0xFFF, 20, where(value > 0xFF, 15, where(value > 15, 10, 5)))
    return shr(groups, 20 - width), width


@inline
def _follows(label: Label) -> bool:
    return bool(label.move != NO_MOVE and not label.flags & STARTS_CHAIN)


@kernel
def encode_rows(rows: Rows, lossy: bool, data: ByteArray, ends: Int64Array) -> tuple[int, int, int]:
    """Return the counts of chains and of clamped plies, and the row whose ply does not fit, or -1."""
    row = at = chains = clamped = 0
    while row < len(rows):
        stem, first, label = at, row, load_label(rows, row)
        fits = label.ply <= _MAX_STEM_PLY
        if not fits and not lossy:
            return 0, 0, row
        clamped += not fits
        _store_stem(data, at, load_board(rows, row), label)
        row, at = row + 1, at + STEM_BYTES
        waiting = count = 0  # The low `count` bits are those of the byte at `at`.
        while fits and row < len(rows) and _follows(load_label(rows, row)):
            previous, label = label.score, load_label(rows, row)
            move, move_width = _move_bits(load_board(rows, row), label.move)
            score, score_width = _score_bits(label.score, previous)
            waiting = (waiting << move_width | move) << score_width | score
            count += move_width + score_width
            store64(data, at, swap_bytes(waiting << 64 - count))
            row, at, count = row + 1, at + (count >> 3), count & 7
        store16(data, stem + STEM_BYTES - 2, swap_bytes(row - first - 1 << 48))
        at += count > 0
        ends[chains] = at
        chains += 1
    return chains, clamped, -1


def _past_stem_ply(rows: Rows) -> NDArray[np.intp]:
    """The rows of each chain that starts at a ply that no stem can hold."""
    named = fields(rows)
    is_stem = (named["flags"] & STARTS_CHAIN != 0) | (named["move"] == NO_MOVE)
    return np.flatnonzero(named["ply"][is_stem][is_stem.cumsum() - 1] > _MAX_STEM_PLY)


def encode_chains(rows: Rows, lossy: bool, changes: Counter[str]) -> Chains:
    rows = fit(rows, _CAPACITY, lossy, changes)
    mark_chains(rows)
    data, ends = np.empty(len(rows) * STEM_BYTES + PADDING, np.uint8), np.empty(len(rows), np.int64)
    chains, clamped, row = encode_rows(rows, lossy, data, ends)
    if row >= 0:
        cause = f"ply {fields(rows)['ply'][row]} is above the {_MAX_STEM_PLY} that a binpack chain can start with"
        raise Misfit(_past_stem_ply(rows), cause, "clamps it", "with too large a ply")
    if clamped:
        changes["ply clamped"] += clamped
    return Chains(data[: ends[chains - 1] if chains else 0].copy(), ends[:chains].copy())


class Chunking(Framing):
    """Ends a chunk with the chain that fills it."""

    def __init__(self) -> None:
        self._parts: list[ByteArray] = []
        self._size = 0

    def add(self, encoded: Chains) -> list[ByteArray]:
        chunks, start = [], 0
        while start < len(encoded.data):
            last = min(int(encoded.ends.searchsorted(start + _FULL_CHUNK - self._size)), len(encoded.ends) - 1)
            end = int(encoded.ends[last])
            self._parts.append(encoded.data[start:end])
            self._size, start = self._size + end - start, end
            if self._size >= _FULL_CHUNK:
                chunks += self.finish()
        return chunks

    def finish(self) -> list[ByteArray]:
        header = np.frombuffer(MAGIC + self._size.to_bytes(4, "little"), np.uint8)
        chunk = [header, *self._parts] if self._size else []
        self._parts, self._size = [], 0
        return chunk
