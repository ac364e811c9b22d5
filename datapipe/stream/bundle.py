"""The memory of batches, and filling it from a window's shuffle."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from datapipe.board.positions import Positions
from datapipe.board.record import (
    DRAW,
    FLAGS_SHIFT,
    NO_RESULT,
    NO_SCORE,
    ROW_BYTES,
    ROW_WORDS,
    STARTS_CHAIN,
    WHITE,
    Board,
    Rows,
    occupied,
    unpack_board,
    unpack_label,
)
from datapipe.features.encode import joined_arguments, lists_pieces, write_joined, write_pieces
from datapipe.features.sets import FeatureSet
from datapipe.jit.bits import popcount, shr
from datapipe.jit.calls import Deferrable
from datapipe.jit.compile import ByteArray, Float32Array, Int32Array, Int64Array, inline
from datapipe.jit.memory import load64, load_at, prefetch, store32, store64
from datapipe.sampling.draws import permute
from datapipe.stream.batch import Batch
from datapipe.stream.window import Shuffle

_LOOK_AHEAD = 24  # Rows that are on their way from memory.
_ONE = int(np.float32(1).view(np.int32))
_LABEL_BYTES = 8 + 3 * 4 + 1


class Filled(Protocol):
    """What a filler makes: the memory of some batches."""

    @property
    def rows(self) -> Rows: ...

    def batch(self, start: int, stop: int) -> Batch: ...


class Filler(Protocol):
    row_bytes: int

    def new(self, size: int, memory: ByteArray) -> Filled:
        """Made of views of `memory`, which has `row_bytes` for each row."""

    def call(self, start: int, bundle: Any, at: int, count: int, shuffle: Shuffle) -> tuple[Any, ...]:
        """The function and arguments, `start` first, that fill rows from `at` on with the shuffle's from `start` on."""


def compile_filler(filler: Filler) -> None:
    nothing = np.zeros(1, np.int64)
    bundle, shuffle = filler.new(0, np.empty(0, np.uint8)), Shuffle(0, nothing, nothing, nothing, 0, False)
    function, *arguments = filler.call(0, bundle, 0, 0, shuffle)
    function.written(tuple(arguments))


class Bundle(NamedTuple):
    """The arrays of one batch, or of several small ones that are filled together, in one piece of recycled memory."""

    white: Int32Array
    black: Int32Array
    rows: Rows
    piece_count: Int64Array
    labels: Float32Array  # A row each for scores, results and weights.
    white_to_move: NDArray[np.bool_]

    def batch(self, start: int, stop: int) -> Batch:
        white, black, rows, piece_count, labels, white_to_move = self
        part = slice(start, stop)
        return Batch(
            white[part],
            black[part],
            labels[0, part],
            labels[1, part],
            labels[2, part],
            white_to_move[part],
            piece_count[part],
            Positions(rows[part]),
        )


@inline
def locate(shuffle: Shuffle, start: int, addresses: Int64Array) -> None:
    """The address of each of the shuffle's rows from `start` on."""
    key, ends, origins, first_shares, stretch_bits, _ = shuffle
    permute(ends[-1], key, start, addresses)
    for at in range(len(addresses)):
        index = load64(addresses, at)
        share = load64(first_shares, shr(index, stretch_bits))
        while index >= load64(ends, share):
            share += 1
        addresses[at] = load64(origins, share) + index * ROW_BYTES


@inline
def gather_row(bundle: Bundle, row: int, stop: int, weighed: bool) -> Board:
    """Fill in a row but for its features. Until then, its address stands in the place of its piece count."""
    _, _, rows, piece_count, labels, white_to_move = bundle
    ahead = load64(piece_count, min(row + _LOOK_AHEAD, stop - 1))
    prefetch(ahead)
    prefetch(ahead + ROW_BYTES - 1)
    address = load64(piece_count, row)
    low, middle, high, black = load_at(address), load_at(address + 8), load_at(address + 16), load_at(address + 24)
    packed, state = load_at(address + 32), load_at(address + 40)
    for word, value in enumerate((low, middle, high, black, packed, state & 0xFFFFFFFF | STARTS_CHAIN << FLAGS_SHIFT)):
        store64(rows, row * ROW_WORDS + word, value)
    board, label = unpack_board(low, middle, high, black, state), unpack_label(packed, state)
    labels[0, row] = np.nan if label.score == NO_SCORE else label.score
    labels[1, row] = np.nan if label.result == NO_RESULT else label.result - DRAW
    store32(labels, 2 * labels.shape[1] + row, label.place if weighed else _ONE)
    store64(piece_count, row, popcount(occupied(board)))
    white_to_move[row] = board.turn == WHITE
    return board


@Deferrable
def _fill_pieces(start: int, bundle: Bundle, at: int, count: int, shuffle: Shuffle, code: int) -> int:
    """Each row is encoded while later ones are on their way."""
    locate(shuffle, start, bundle.piece_count[at : at + count])
    for row in range(at, at + count):
        board = gather_row(bundle, row, at + count, shuffle.weighed)
        if bundle.white.shape[1]:
            write_pieces(board, code, bundle.white, bundle.black, row)
    return -1


@Deferrable
def _fill_joined(
    start: int, bundle: Bundle, at: int, count: int, shuffle: Shuffle, parts: Int64Array, scratch: Int32Array
) -> int:
    stop = at + count
    locate(shuffle, start, bundle.piece_count[at:stop])
    for row in range(at, stop):
        gather_row(bundle, row, stop, shuffle.weighed)
    row = write_joined(bundle.rows[at:stop], parts, bundle.white[at:stop], bundle.black[at:stop], scratch)
    return at + row if row >= 0 else -1


class BundleFiller:
    """Makes bundles for a feature set, and says how to fill them."""

    def __init__(self, features: FeatureSet | None) -> None:
        self._width = features.width if features else 0
        self.row_bytes = ROW_BYTES + _LABEL_BYTES + 8 * self._width
        self._joined = features if features and not lists_pieces(features) else None
        self._code = features.parts[0][0] if features else 0

    def new(self, size: int, memory: ByteArray) -> Bundle:
        width = self._width
        start = 8 * width * size
        return Bundle(
            np.ndarray((size, width), np.int32, memory),
            np.ndarray((size, width), np.int32, memory, start // 2),
            np.ndarray((size, ROW_WORDS), np.int64, memory, start),
            np.ndarray(size, np.int64, memory, start + ROW_BYTES * size),
            np.ndarray((3, size), np.float32, memory, start + (ROW_BYTES + 8) * size),
            np.ndarray(size, np.bool_, memory, len(memory) - size),
        )

    def call(self, start: int, bundle: Bundle, at: int, count: int, shuffle: Shuffle) -> tuple[Any, ...]:
        if self._joined:
            return _fill_joined, start, bundle, at, count, shuffle, *joined_arguments(self._joined)
        return _fill_pieces, start, bundle, at, count, shuffle, self._code
