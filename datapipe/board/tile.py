"""A tile: a few hundred records laid out word by word, so that kernels can take them a vector at a time."""

import numpy as np

from datapipe.board.record import (
    ABSENT,
    FLAGS_SHIFT,
    PLACE_SHIFT,
    ROW_BYTES,
    ROW_WORDS,
    Board,
    Label,
    Rows,
    pack_label,
    pack_state,
    unpack_board,
    unpack_label,
)
from datapipe.jit.compile import Int16Array, Int64Array, Word, inline
from datapipe.jit.memory import load64, load_at, load_group, store64, store_lanes, stream_pair
from datapipe.jit.vectors import LANES

TILE_ROWS = 256  # Small enough to stay in the first-level cache.
_STRIDE = TILE_ROWS + 8  # Keeps a row's words in different cache sets.
_TAGS = ROW_WORDS * _STRIDE  # Beside each row is a number that says where it came from.
_PAWN_FACTORS = _TAGS + _STRIDE  # Filled only if some source has a pawn of its own.
TILE_WORDS = _PAWN_FACTORS + _STRIDE


def _aligned(count: int) -> Int64Array:
    """Words that start on a cache line, so that no vector straddles two."""
    words = np.empty(count + 7, np.int64)
    start = -words.ctypes.data // 8 % 8
    return words[start : start + count]


def aligned_words(count: int) -> Int64Array:
    """Zeros. `numpy.zeros` would give up the GIL, which takes long to win back from a busy thread."""
    words = _aligned(count)
    words.fill(0)
    return words


def new_tile() -> Int64Array:
    return _aligned(TILE_WORDS)


@inline
def put_lanes(tile: Int64Array, at: int, board: Board, label: Label) -> None:
    store_lanes(tile, at, board.low)
    store_lanes(tile, at + _STRIDE, board.middle)
    store_lanes(tile, at + 2 * _STRIDE, board.high)
    store_lanes(tile, at + 3 * _STRIDE, board.black)
    store_lanes(tile, at + 4 * _STRIDE, pack_label(label))
    store_lanes(tile, at + 5 * _STRIDE, pack_state(board, label))


@inline
def put_tags(tile: Int64Array, at: int, tags: Word) -> None:
    store_lanes(tile, at + _TAGS, tags)


@inline
def get_group(tile: Int64Array, at: int) -> tuple[Board, Label]:
    low, middle = load_group(tile, at), load_group(tile, at + _STRIDE)
    high, black = load_group(tile, at + 2 * _STRIDE), load_group(tile, at + 3 * _STRIDE)
    state = load_group(tile, at + 5 * _STRIDE)
    return unpack_board(low, middle, high, black, state), unpack_label(load_group(tile, at + 4 * _STRIDE), state)


@inline
def tile_board(tile: Int64Array, at: int) -> Board:
    low, middle, high = load64(tile, at), load64(tile, at + _STRIDE), load64(tile, at + 2 * _STRIDE)
    return unpack_board(low, middle, high, load64(tile, at + 3 * _STRIDE), load64(tile, at + 5 * _STRIDE))


@inline
def tile_label(tile: Int64Array, at: int) -> Label:
    return unpack_label(load64(tile, at + 4 * _STRIDE), load64(tile, at + 5 * _STRIDE))


@inline
def tile_tag(tile: Int64Array, at: int) -> int:
    return load64(tile, at + _TAGS)


@inline
def put_pawn_factor(tile: Int64Array, at: int, factor: int) -> None:
    store64(tile, at + _PAWN_FACTORS, factor)


@inline
def get_pawn_factors(tile: Int64Array, at: int) -> Word:
    """For a group of rows."""
    return load_group(tile, at + _PAWN_FACTORS)


@inline
def look_up_score(tile: Int64Array, at: int, scores: Int16Array, first: int) -> int:
    """Replace a row's score by its entry in a table that starts at `first` and has one for any 16 bits. Return it."""
    label = load64(tile, at + 4 * _STRIDE)
    score = scores[first + (label & 0xFFFF)]
    store64(tile, at + 4 * _STRIDE, label & ~0xFFFF | score & 0xFFFF)
    return score


@inline
def is_present(tile: Int64Array, at: int) -> bool:
    return not tile[at + 5 * _STRIDE] & ABSENT << FLAGS_SHIFT


@inline
def copy_tile_row(tile: Int64Array, at: int, rows: Rows, row: int) -> None:
    for word in range(ROW_WORDS):
        store64(rows, row * ROW_WORDS + word, load64(tile, at + word * _STRIDE))


@inline
def stream_row(tile: Int64Array, at: int, rows: Rows, row: int) -> None:
    """As `copy_tile_row`, but past the caches."""
    for word in range(0, ROW_WORDS, 2):
        first, second = load64(tile, at + word * _STRIDE), load64(tile, at + (word + 1) * _STRIDE)
        stream_pair(rows, row * ROW_WORDS + word, first, second)


@inline
def put_rows(address: int, count: int, salt: int, tag: int, tile: Int64Array) -> int:
    """Copy in the rows at an address, adding the salt to their places. Return the count, in whole vectors."""
    for at in range(count):
        for word in range(ROW_WORDS):
            value = load_at(address + at * ROW_BYTES + 8 * word)
            store64(tile, at + word * _STRIDE, value + (salt << PLACE_SHIFT if word == ROW_WORDS - 1 else 0))
        store64(tile, at + _TAGS, tag)
    used = (count + LANES - 1) & -LANES
    for at in range(count, used):
        tile[at + 5 * _STRIDE] = ABSENT << FLAGS_SHIFT
        tile[at + _TAGS] = tag
    return used
