"""The arrays of batches, and filling them from a window's shuffle."""

import functools
from typing import Any, NamedTuple

import numpy as np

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
    words_at,
)
from datapipe.features.built_in import Indices, row_encoder
from datapipe.features.sets import FeatureEncoder, feature_encoder
from datapipe.jit.bits import popcount, shr
from datapipe.jit.compile import BoolArray, Float32Array, Int64Array, compile_kernels, inline, kernel, variant
from datapipe.jit.memory import load64, prefetch, store32, store64
from datapipe.runtime.arena import Arena
from datapipe.sampling.draws import permute
from datapipe.stream.batch import Batch, MoverBatch
from datapipe.stream.batching.window import Shuffle
from datapipe.stream.options import StreamOptions

_NO_FEATURES = FeatureEncoder(())
_LOOK_AHEAD = 24  # Rows that are on their way from memory.
_ONE = int(np.float32(1).view(np.int32))


class Labelled(NamedTuple):
    """All of a batch but its features."""

    rows: Rows
    score: Float32Array
    result: Float32Array
    weight: Float32Array
    white_to_move: BoolArray
    piece_count: Int64Array


@inline
def locate(shuffle: Shuffle, start: int, addresses: Int64Array) -> None:
    """The address of each of the shuffle's rows from `start` on."""
    permute(shuffle.ends[-1], shuffle.key, start, addresses)
    for at in range(len(addresses)):
        index = load64(addresses, at)
        block = load64(shuffle.first_blocks, shr(index, shuffle.step_bits))
        while index >= load64(shuffle.ends, block):
            block += 1
        addresses[at] = load64(shuffle.origins, block) + index * ROW_BYTES


@inline
def fetch_ahead(addresses: Int64Array, at: int, stop: int) -> None:
    """Start fetching the row that will be needed a little after the one at `at`."""
    ahead = load64(addresses, min(at + _LOOK_AHEAD, stop - 1))
    prefetch(ahead)
    prefetch(ahead + ROW_BYTES - 1)


@inline
def _gather(shuffle: Shuffle, into: Labelled, row: int, stop: int) -> Board:
    """Fill a row from the address that stands in place of its piece count."""
    fetch_ahead(into.piece_count, row, stop)
    low, middle, high, black, packed, state = words_at(load64(into.piece_count, row))
    alone = state & 0xFFFFFFFF | STARTS_CHAIN << FLAGS_SHIFT
    for word, value in enumerate((low, middle, high, black, packed, alone)):
        store64(into.rows, row * ROW_WORDS + word, value)
    board, label = unpack_board(low, middle, high, black, state), unpack_label(packed, state)
    into.score[row] = np.nan if label.score == NO_SCORE else label.score
    into.result[row] = np.nan if label.result == NO_RESULT else label.result - DRAW
    store32(into.weight, row, label.place if shuffle.weighed else _ONE)
    store64(into.piece_count, row, popcount(occupied(board)))
    into.white_to_move[row] = board.turn == WHITE
    return board


@functools.cache
def filling_kernel(names: tuple[str, ...]) -> Any:
    """For some built-in feature sets. Encoding a row at once hides the wait for the next ones to come from memory."""
    encode_row = row_encoder(names)

    @kernel
    @variant(*names)
    def fill(shuffle: Shuffle, start: int, into: Labelled, indices: Indices, first: int, stop: int) -> int:
        """Fill the rows from `first` up to `stop`. Return the first that cannot be encoded, or -1."""
        locate(shuffle, start, into.piece_count[first:stop])
        for row in range(max(first, 0), stop):  # Numba then leaves out its test for negative indices.
            if not encode_row(_gather(shuffle, into, row, stop), indices, row):
                return row
        return -1

    return fill


class BatchArrays:
    """The arrays of one batch, or of several small ones that are filled together.

    Each has memory of its own, so that a caller who keeps one field does not keep the others alive.
    """

    def __init__(self, size: int, encoder: FeatureEncoder | None, arena: Arena, mover_first: bool = False) -> None:
        self._encoder, self._mover_first = encoder or _NO_FEATURES, mover_first
        rows = arena.part("rows").empty(np.int64, size, ROW_WORDS)
        score, result, weight = (np.empty(size, np.float32) for _ in range(3))
        self.labelled = Labelled(rows, score, result, weight, np.empty(size, np.bool_), np.empty(size, np.int64))
        self._indices = [arena.empty(np.int32, size, self._encoder.width) for _ in range(2)]

    def fill(self, shuffle: Shuffle, start: int, first: int, stop: int) -> None:
        """A worker's job: fill the rows from `first` up to `stop` with the shuffle's from `start` on."""
        encoder, rows, (one, other) = self._encoder, self.labelled.rows, self._indices
        indices = encoder.indices(one, other, self._mover_first)
        encoder.check(rows, filling_kernel(encoder.built_in[0])(shuffle, start, self.labelled, indices, first, stop))
        encoder.append_own(rows[first:stop], one[first:stop], other[first:stop], self._mover_first)

    def batch(self, start: int, stop: int) -> Any:
        arrays: list[Any] = [array[start:stop] for array in (*self._indices, *self.labelled)]
        one, other, rows, score, result, weight, white_to_move, piece_count = arrays
        kind = MoverBatch if self._mover_first else Batch
        return kind(one, other, score, result, weight, white_to_move, piece_count, Positions(rows))


class Filler:
    """Says what a stream's batches are made of."""

    def __init__(self, encoder: FeatureEncoder | None, mover_first: bool = False) -> None:
        self.encoder, self._mover_first = encoder, mover_first
        self.row_bytes = ROW_BYTES + 8 * (encoder.width if encoder else 0)  # Near enough to size the jobs by.

    @staticmethod
    def of(stream: StreamOptions) -> "Filler":
        encoder = None if stream.features is None else feature_encoder(stream.features)
        return Filler(encoder, mover_first=stream.perspective == "mover")

    def compile(self) -> None:
        compile_kernels(filling_kernel(self.encoder.built_in[0] if self.encoder else ()))
        if self.encoder:
            self.encoder.compile()

    def new_arrays(self, size: int, arena: Arena) -> BatchArrays:
        return BatchArrays(size, self.encoder, arena, self._mover_first)
