"""Loading the 32-byte records of bulletformat and marlinformat: occupied squares, a piece list, and a word of labels.

Vectors have no pdep, so a block's piece lists are first spread over their squares one by one.
"""

from typing import NamedTuple

from datapipe.board.tile import aligned_words
from datapipe.formats.nibbles import Planes, has_stray_nibbles, load_nibbles
from datapipe.formats.records.fixed_size import BLOCK_ROWS, lane_offsets
from datapipe.jit.bits import shr
from datapipe.jit.columns import to_columns
from datapipe.jit.compile import ByteArray, Int64Array, Word, inline
from datapipe.jit.memory import load64, load_lanes, store64
from datapipe.jit.vectors import LANES

RECORD_BYTES = 32


class Record32(NamedTuple):
    squares: Word
    planes: Planes
    has_stray_nibbles: Word
    tail: Word
    place: Word


def new_planes() -> Int64Array:
    return aligned_words(4 * BLOCK_ROWS)


@inline
def names_its_kings(tail: Word, kings: Word, black: Word) -> Word:
    """Whether the labels have both kings' squares where bulletformat puts them."""
    own_king, other_king = shr(tail, 24) & 63, shr(tail, 32) & 63 ^ 56
    return (kings ^ (1 << own_king | 1 << other_king)) | black & 1 << own_king | tail & 0xC0C0 << 24 == 0


@inline
def load_record(data: ByteArray, at: int) -> Record32:
    squares = load64(data, at)
    stray = has_stray_nibbles(squares, load64(data, at + 8), load64(data, at + 16))
    return Record32(squares, load_nibbles(data, at + 8, squares), stray, load64(data, at + 24), at)


@inline
def spread_records(data: ByteArray, start: int, count: int, planes: Int64Array, stride: int) -> None:
    """Put the planes of so many records, from an offset on, in four columns that lie `stride` words apart."""
    for row in range(count):
        at = start + row * RECORD_BYTES
        spread = load_nibbles(data, at + 8, load64(data, at))
        for bit in range(4):
            store64(planes, bit * stride + row, spread[bit])


@inline
def load_record_lanes(data: ByteArray, at: int, planes: Int64Array, row: int, stride: int) -> Record32:
    """A record for each lane, from an offset on. Their planes were spread to that row of the columns."""
    step = 8 * LANES
    loaded = load_lanes(data, at), load_lanes(data, at + step), load_lanes(data, at + 2 * step)
    squares, first, second, tail = to_columns((*loaded, load_lanes(data, at + 3 * step)))
    bit0, bit1 = load_lanes(planes, row), load_lanes(planes, row + stride)
    bit2, bit3 = load_lanes(planes, row + 2 * stride), load_lanes(planes, row + 3 * stride)
    stray = has_stray_nibbles(squares, first, second)
    return Record32(squares, (bit0, bit1, bit2, bit3), stray, tail, at + lane_offsets(RECORD_BYTES))
