"""bulletformat: 32-byte records of a board as its mover sees it, a score and a result. Read, the mover is White."""

from collections import Counter

import numpy as np

from datapipe.board.lanewise import is_impossible
from datapipe.board.record import (
    LOSS,
    NO_MOVE,
    STARTS_CHAIN,
    Board,
    Label,
    Rows,
    load_board,
    load_label,
)
from datapipe.board.tile import STRIDE, put_lanes
from datapipe.formats.capacity import Capacity, fit
from datapipe.formats.lanes.records import record_reader
from datapipe.formats.nibbles import from_type_codes
from datapipe.formats.records.bullet_encode import put_record
from datapipe.formats.records.fixed_size import (
    BAD_KINGS,
    BAD_PIECES,
    BAD_RESULT,
    BLOCK_ROWS,
    RecordFormat,
    deliver,
)
from datapipe.formats.records.record32 import (
    RECORD_BYTES,
    Record32,
    load_record_lanes,
    names_its_kings,
    new_planes,
    spread_records,
)
from datapipe.formats.spans import START, STOP, new_spans
from datapipe.io.segment import Segment
from datapipe.jit.bits import shr
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, Word, inline, kernel
from datapipe.jit.memory import copy_from
from datapipe.jit.vectors import LANES, lane_bits, where

_CAPACITY = Capacity(move=False, state=False, missing_score=False, missing_result=False)


@inline
def _read_records(record: Record32) -> tuple[Word, Board, Label]:
    (bit0, bit1, bit2, black), tail = record.planes, record.tail
    low, middle, high = from_type_codes(record.squares, bit0, bit1, bit2)
    result = shr(tail, 16) & 0xFF  # The last three bytes are spare, and writers leave anything in them.

    status = where(names_its_kings(tail, middle & high, black), 0, BAD_KINGS)
    status = where(result > 2, BAD_RESULT, status)
    status = where(record.has_stray_nibbles | (bit1 & bit2 != 0), BAD_PIECES, status)
    nothing = tail & 0
    label = Label(tail, NO_MOVE, 0, 0, LOSS + result, STARTS_CHAIN, record.place)
    return status, Board(low, middle, high, black, nothing, nothing, nothing), label


@kernel
def _unpack(data: ByteArray, rows: Rows, statuses: ByteArray, planes: Int64Array) -> None:
    for block in range(0, len(rows), BLOCK_ROWS):
        start = min(block, len(rows) - BLOCK_ROWS)
        spread_records(data, start * RECORD_BYTES, BLOCK_ROWS, planes, BLOCK_ROWS)
        for row in range(0, BLOCK_ROWS, LANES):
            status, board, label = _read_records(
                load_record_lanes(data, (start + row) * RECORD_BYTES, planes, row, BLOCK_ROWS)
            )
            deliver(rows, statuses, start + row, status, board, label)


@inline
def _put_records(scratch: ByteArray, address: int, offset: int, count: int, tile: Int64Array) -> bool:
    copy_from(address, scratch, 0, count * RECORD_BYTES)
    spread_records(scratch, 0, count, tile, STRIDE)
    unsound = 0
    for at in range(0, count, LANES):
        status, board, label = _read_records(load_record_lanes(scratch, at * RECORD_BYTES, tile, at, STRIDE))
        score, move, ply, clock, result, flags, place = label
        put_lanes(tile, at, board, Label(score, move, ply, clock, result & 3, flags, place + offset))
        unsound |= lane_bits((status != 0) | is_impossible(board)) & (1 << min(count - at, LANES)) - 1
    return unsound == 0


@kernel
def _pack(rows: Rows, data: ByteArray) -> None:
    for row in range(len(rows)):
        put_record(data, row * RECORD_BYTES, load_board(rows, row), load_label(rows, row))


class Bullet(RecordFormat):
    has_order, cut_by_boards = False, True
    record_bytes = RECORD_BYTES
    label_end = 26
    decoding_kernels = (_unpack,)
    encoding_kernels = (_pack,)
    span_reader = record_reader("bullet", RECORD_BYTES, _put_records)

    def cut_spans(self, segment: Segment, step: int) -> Int64Table:
        starts = np.arange(0, segment.size, step - step % RECORD_BYTES)
        # A record that is partly zeroed can pass every test, so it may not be delivered before its neighbour is seen.
        squares = segment.data[: segment.size - segment.size % RECORD_BYTES].view(np.int64)[:: RECORD_BYTES // 8]
        cuts = starts[1:] // RECORD_BYTES
        if segment.size % RECORD_BYTES or not (squares[cuts].all() and squares[cuts - 1].all()):
            return new_spans(0)
        spans = new_spans(len(starts))
        spans[:, START], spans[:-1, STOP], spans[-1:, STOP] = starts, starts[1:], segment.size
        return spans

    def unpack(self, data: ByteArray, rows: Rows, statuses: ByteArray) -> None:
        _unpack(data, rows, statuses, new_planes())

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        data = np.empty(len(rows) * RECORD_BYTES, np.uint8)
        _pack(fit(rows, _CAPACITY, lossy, changes), data)
        return data


FORMAT = Bullet()
