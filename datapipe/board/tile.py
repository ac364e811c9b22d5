"""A tile: a few hundred records laid out in columns, so that kernels can take them a vector at a time.

The four bitboards have columns of 64 bits. The rest of a record is in columns of 32 bits, of which a register holds
twice as many. Their offsets count halves of words.
"""

import numpy as np

from datapipe.board.record import (
    ABSENT,
    FLAGS_SHIFT,
    LABEL_WORD,
    ROW_BYTES,
    ROW_WORDS,
    Board,
    Label,
    Rows,
    pack_label,
    pack_state,
    unpack_board,
    unpack_halves,
    words_at,
)
from datapipe.jit.bits import shr
from datapipe.jit.compile import Int64Array, Word, inline
from datapipe.jit.memory import (
    load64,
    load_group,
    load_group_of_halves,
    load_half,
    load_halves,
    store64,
    store_halves,
    store_lanes,
    stream_pair,
)
from datapipe.jit.vectors import LANES

TILE_ROWS = 256  # Small enough to stay in the first-level cache.
# A column has room for one more row in each lane, which a decoder carries over to the next tile.
STRIDE = TILE_ROWS + LANES
LOW, MIDDLE, HIGH, BLACK = range(0, 4 * STRIDE, STRIDE)
(
    SCORE_AND_MOVE,
    PLY_AND_CLOCK,
    RIGHTS_AND_FLAGS,  # Castling, en passant, and the flags byte.
    PLACE,
    TAG,  # The number of the span that the row came from.
    MODEL_SCORE,  # The score in the units of the model of results. It is filled only if a source has its own pawn.
    DRAW,  # These two are used while the survivors are stored.
    STORED,
) = range(8 * STRIDE, 16 * STRIDE, STRIDE)
PASSING = 8 * STRIDE
"""Words with a bit for each row, which the skip rules leave."""
TILE_WORDS = PASSING + TILE_ROWS // 64

RIGHTS_BITS = (1 << FLAGS_SHIFT) - 1
CASTLING_BITS = 0xFFFF  # White's byte, and then Black's.


def aligned_words(count: int) -> Int64Array:
    """Zeros that start on a cache line, so that no vector straddles two."""
    words = np.empty(count + 7, np.int64)  # `numpy.zeros` gives up the GIL, which takes long to win back.
    words.fill(0)
    start = -words.ctypes.data // 8 % 8
    return words[start : start + count]


def new_tile() -> Int64Array:
    return aligned_words(TILE_WORDS)


@inline
def _put_labels(tile: Int64Array, at: int, labels: Word, state: Word) -> None:
    """A record's last two words."""
    store_halves(tile, SCORE_AND_MOVE + at, labels)
    store_halves(tile, PLY_AND_CLOCK + at, shr(labels, 32))
    store_halves(tile, RIGHTS_AND_FLAGS + at, state)
    store_halves(tile, PLACE + at, shr(state, 32))


@inline
def put_pieces(tile: Int64Array, at: int, board: Board) -> None:
    store64(tile, LOW + at, board.low)
    store64(tile, MIDDLE + at, board.middle)
    store64(tile, HIGH + at, board.high)
    store64(tile, BLACK + at, board.black)


@inline
def put_row(tile: Int64Array, at: int, board: Board, label: Label) -> None:
    put_pieces(tile, at, board)
    _put_labels(tile, at, pack_label(label), pack_state(board, label))


@inline
def put_lane_pieces(tile: Int64Array, at: int, board: Board) -> None:
    store_lanes(tile, LOW + at, board.low)
    store_lanes(tile, MIDDLE + at, board.middle)
    store_lanes(tile, HIGH + at, board.high)
    store_lanes(tile, BLACK + at, board.black)


@inline
def put_lanes(tile: Int64Array, at: int, board: Board, label: Label) -> None:
    put_lane_pieces(tile, at, board)
    _put_labels(tile, at, pack_label(label), pack_state(board, label))


@inline
def mark_absent(tile: Int64Array, at: int) -> None:
    store_halves(tile, RIGHTS_AND_FLAGS + at, ABSENT << FLAGS_SHIFT)


@inline
def is_present(tile: Int64Array, at: int) -> bool:
    return not load_half(tile, RIGHTS_AND_FLAGS + at) & ABSENT << FLAGS_SHIFT


@inline
def group_boards(tile: Int64Array, at: int) -> Board:
    """For a group of rows, in lanes of 64 bits."""
    low, middle, high = load_group(tile, LOW + at), load_group(tile, MIDDLE + at), load_group(tile, HIGH + at)
    return unpack_board(
        low, middle, high, load_group(tile, BLACK + at), load_group_of_halves(tile, RIGHTS_AND_FLAGS + at)
    )


@inline
def group_labels(tile: Int64Array, at: int) -> Label:
    """The labels of those boards."""
    first, second = load_group_of_halves(tile, SCORE_AND_MOVE + at), load_group_of_halves(tile, PLY_AND_CLOCK + at)
    state, place = load_group_of_halves(tile, RIGHTS_AND_FLAGS + at), load_group_of_halves(tile, PLACE + at)
    return unpack_halves(first, second, state, place)


@inline
def narrow_labels(tile: Int64Array, at: int) -> Label:
    """For twice as many rows, in lanes of 32 bits."""
    first, second = load_halves(tile, SCORE_AND_MOVE + at), load_halves(tile, PLY_AND_CLOCK + at)
    return unpack_halves(first, second, load_halves(tile, RIGHTS_AND_FLAGS + at), load_halves(tile, PLACE + at))


@inline
def tile_board(tile: Int64Array, at: int) -> Board:
    low, middle, high = load64(tile, LOW + at), load64(tile, MIDDLE + at), load64(tile, HIGH + at)
    return unpack_board(low, middle, high, load64(tile, BLACK + at), load_half(tile, RIGHTS_AND_FLAGS + at))


@inline
def tile_label(tile: Int64Array, at: int) -> Label:
    first, second = load_half(tile, SCORE_AND_MOVE + at), load_half(tile, PLY_AND_CLOCK + at)
    return unpack_halves(first, second, load_half(tile, RIGHTS_AND_FLAGS + at), load_half(tile, PLACE + at))


@inline
def tile_tag(tile: Int64Array, at: int) -> int:
    return load_half(tile, TAG + at)


@inline
def _row_words(tile: Int64Array, at: int) -> tuple[int, int, int, int, int, int]:
    low, middle, high = load64(tile, LOW + at), load64(tile, MIDDLE + at), load64(tile, HIGH + at)
    labels = load_half(tile, SCORE_AND_MOVE + at) | load_half(tile, PLY_AND_CLOCK + at) << 32
    state = load_half(tile, RIGHTS_AND_FLAGS + at) | load_half(tile, PLACE + at) << 32
    return low, middle, high, load64(tile, BLACK + at), labels, state


@inline
def copy_tile_row(tile: Int64Array, at: int, rows: Rows, row: int) -> None:
    for word, value in enumerate(_row_words(tile, at)):
        store64(rows, row * ROW_WORDS + word, value)


@inline
def stream_row(tile: Int64Array, at: int, rows: Rows, row: int) -> None:
    """As `copy_tile_row`, but past the caches."""
    low, middle, high, black, labels, state = _row_words(tile, at)
    stream_pair(rows, row * ROW_WORDS, low, middle)
    stream_pair(rows, row * ROW_WORDS + 2, high, black)
    stream_pair(rows, row * ROW_WORDS + LABEL_WORD, labels, state)


@inline
def put_rows(address: int, count: int, tile: Int64Array) -> None:
    """Copy in the rows at an address."""
    for at in range(count):
        low, middle, high, black, labels, state = words_at(address + at * ROW_BYTES)
        put_pieces(tile, at, Board(low, middle, high, black, 0, 0, 0))
        _put_labels(tile, at, labels, state)
