"""What formats of fixed-size records share: cutting, testing positions, and turning bad records into faults."""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datapipe.board.lanewise import is_impossible, store_rows
from datapipe.board.legality import IMPOSSIBLE, impossibility, settled
from datapipe.board.messages import move_and_fen
from datapipe.board.moves import forward
from datapipe.board.record import (
    PAWN,
    WHITE,
    Board,
    Label,
    Rows,
    fields,
    load_board,
    load_label,
    pieces,
    pieces_of,
    store_row,
)
from datapipe.formats.base import Decoded, Format, take_rows
from datapipe.formats.options import ReadOptions
from datapipe.io.segment import PADDING, Fault, Segment
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int64Array, Word, inline, routine
from datapipe.jit.memory import load_lanes, store_lanes
from datapipe.jit.vectors import LANES, lane_bits, where
from datapipe.runtime.arena import Arena

BLOCK_ROWS = 64
"""Records are unpacked in whole blocks. The last overlaps the one before it."""
_MOST_QUOTED_MOVES = 100  # Of a segment. Making a FEN is slow, and every other record may be bad.
_LANE_NUMBERS = np.arange(LANES, dtype=np.int64)

CAUSES = (
    "",
    *(f"impossible position: {cause}" for cause in IMPOSSIBLE[1:]),
    "the pieces are garbled",
    "impossible castling rights",
    "impossible en-passant square",
    "impossible result",
    "impossible move",
    "the king squares disagree with the pieces",
    "bits that must be zero are not",
    "a run of zero bytes may have reached into it",
    "truncated: it ends early",
    "it goes on past the limit of ply 65535",
)
"""What each status of a record or a game means."""
BAD_PIECES, BAD_RIGHTS, BAD_EN_PASSANT, BAD_RESULT, BAD_MOVE, BAD_KINGS, BAD_PADDING, ZEROED, TRUNCATED, TOO_LONG = (
    range(len(IMPOSSIBLE), len(CAUSES))
)

# A status may also have these bits. The row then holds the nearest number that fits, which only lossy reading keeps.
BIG_SCORE, BIG_PLY = 64, 128
CAUSE_BITS = BIG_SCORE - 1
_CLAMPS = {
    BIG_SCORE: ("score clamped", "White's score -32768 does not fit when it is turned into Black's"),
    BIG_PLY: ("ply clamped", "the fullmove number is past the limit of 32768"),
}


@inline
def lane_offsets(record_bytes: int) -> Word:
    return load_lanes(_LANE_NUMBERS, 0) * record_bytes


@inline
def has_stray_en_passant(board: Board) -> Word:
    """Whether there is an en-passant square that no pawn can just have passed."""
    pawns = pieces(board, PAWN) & pieces_of(board, board.turn ^ 1) & where(board.turn == WHITE, 0xFF << 32, 0xFF << 24)
    return board.en_passant & ~forward(pawns, board.turn) != 0


@routine
def _look_closely(rows: Rows, row: int) -> int:
    board = load_board(rows, row)
    status = impossibility(board)
    if not status:
        store_row(rows, row, settled(board), load_label(rows, row))
    return status


@inline
def deliver(rows: Rows, statuses: ByteArray, first: int, status: Word, board: Board, label: Label) -> None:
    """Store each lane's row and status, after testing its position."""
    store_rows(rows, first, board, label)
    store_lanes(statuses, first, status)
    doubts = lane_bits(is_impossible(board) | (board.en_passant != 0))
    while doubts:
        row = first + lowest_bit(doubts)
        if not statuses[row] & CAUSE_BITS:
            statuses[row] |= _look_closely(rows, row)
        doubts &= doubts - 1


def _cause(status: int) -> str:
    if status & CAUSE_BITS:
        return CAUSES[status & CAUSE_BITS]
    return f"{_CLAMPS[status & -status][1]}; --lossy (lossy=True) clamps it"


def merged_faults(
    segment: Segment, unit: str, borders: Int64Array, statuses: NDArray[Any], rows: Rows, first_rows: Int64Array
) -> list[Fault]:
    """A fault for each run of bad units, with the cause of its first. Unit n lies from border n to border n + 1.

    The first row of a unit with an impossible move holds that move and its position.
    """
    edges = np.diff(statuses != 0, prepend=False, append=False).nonzero()[0]
    faults: list[Fault] = []
    for first, stop in edges.reshape(-1, 2).tolist():
        start, end = int(borders[first]), int(borders[stop])
        cause = _cause(int(statuses[first])) if segment.data[start:end].any() else "it holds nothing but zero bytes"
        if statuses[first] & CAUSE_BITS == BAD_MOVE and len(faults) < _MOST_QUOTED_MOVES:
            cause += f" {move_and_fen(rows, first_rows[first])}"
        faults.append(Fault(segment.offset + start, segment.offset + end, f"bad {unit}: {cause}"))
    return faults


class RecordFormat(Format):
    has_chains = True
    segment_bytes = 4 << 20
    short_segment_bytes = 1 << 19
    packing = 2.5
    record_bytes: int
    label_end: int  # If a record is zero from this byte on, only what follows can show that it was not zeroed.

    def align(self, data: ByteArray, offset: int) -> int:
        start = -offset % self.record_bytes
        return start if start < len(data) - PADDING else -1

    def units(self, segment: Segment, rows: Rows) -> tuple[Int64Array, Int64Array]:
        starts = fields(rows)["place"].astype(np.int64)
        return starts, np.append(starts[1:], segment.size)

    def unpack(self, data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
        """Fill in a row and a status for each record. There are at least BLOCK_ROWS."""
        raise NotImplementedError

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        count, rest = divmod(segment.size, self.record_bytes)
        room = max(count, BLOCK_ROWS)
        rows, statuses = take_rows(arena, room), np.empty(room + 1, np.uint8)
        self.unpack(
            segment.data if count == room else np.pad(segment.data, (0, room * self.record_bytes)), rows, statuses
        )
        rows, statuses = rows[:count], statuses[: count + 1]
        statuses[count] = TRUNCATED if rest else 0
        if not np.count_nonzero(statuses):
            return Decoded(rows)

        self._distrust_beside_zeros(segment.data[: segment.size - rest].reshape(count, self.record_bytes), statuses)
        changes: Counter[str] = Counter()
        if options.lossy:
            sound = statuses[statuses & CAUSE_BITS == 0]
            changes += Counter({name: int(np.count_nonzero(sound & bit)) for bit, (name, _) in _CLAMPS.items()})
            statuses &= CAUSE_BITS
        borders = np.minimum(np.arange(count + 2) * self.record_bytes, segment.size)
        faults = merged_faults(segment, "record", borders, statuses, rows, np.arange(count))
        return Decoded(rows[statuses[:count] == 0], faults, changes)

    def _distrust_beside_zeros(self, records: ByteArray, statuses: ByteArray) -> None:
        """A zeroed block need not begin or end between records, and one that is partly zeroed can pass every test."""
        zeroed = np.flatnonzero(statuses[: len(records)])
        zeroed = zeroed[~records[zeroed].any(axis=1)]
        before, after = zeroed[zeroed > 0] - 1, zeroed[zeroed < len(records) - 1] + 1
        statuses[before[~records[before, self.label_end :].any(axis=1)]] = ZEROED
        statuses[after[records[after, 0] == 0]] = ZEROED
