"""Batches, and filling them from a window's shuffle."""

from dataclasses import dataclass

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
    Rows,
    occupied,
    unpack_board,
    unpack_label,
)
from datapipe.features.encode import encode_into
from datapipe.features.sets import FeatureSet
from datapipe.jit.arena import Arena
from datapipe.jit.bits import popcount, shr
from datapipe.jit.compile import Float32Array, Int32Array, Int64Array, inline, kernel
from datapipe.jit.memory import load64, load_at, prefetch, store32, store64
from datapipe.sampling.draws import permute
from datapipe.stream.progress import Progress
from datapipe.stream.window import Share, Window

_LOOK_AHEAD = 24  # Rows that are on their way from memory.
_ONE = int(np.float32(1).view(np.int32))
_LABEL_BYTES = 8 + 3 * 4 + 1


@dataclass(slots=True, eq=False)
class Batch:
    """NumPy arrays with a row for each position. They are the caller's to keep or change."""

    white: Int32Array
    """The active inputs from White's perspective, padded with -1. Without features there are no columns."""
    black: Int32Array
    score: Float32Array
    """For the mover; NaN where there is none."""
    result: Float32Array
    """-1, 0 or 1 for the mover; NaN where there is none."""
    weight: Float32Array
    """1 unless the match weighs."""
    white_to_move: NDArray[np.bool_]
    piece_count: Int64Array
    positions: Positions

    def __len__(self) -> int:
        return len(self.score)


@inline
def _locate(
    key: int, start: int, tables: tuple[Int64Array, Int64Array, Int64Array], bits: int, addresses: Int64Array
) -> None:
    """The address of each of the shuffle's rows from `start` on."""
    ends, origins, first_shares = tables
    permute(ends[-1], key, start, addresses)
    for at in range(len(addresses)):
        index = load64(addresses, at)
        share = load64(first_shares, shr(index, bits))
        while index >= load64(ends, share):
            share += 1
        addresses[at] = load64(origins, share) + index * ROW_BYTES


@kernel
def _gather(
    key: int,
    start: int,
    tables: tuple[Int64Array, Int64Array, Int64Array],
    stretch_bits: int,
    weighed: bool,
    at: int,
    count: int,
    rows: Rows,
    piece_count: Int64Array,
    labels: Float32Array,
    white_to_move: NDArray[np.bool_],
) -> None:
    """Fill `count` rows from `at` on. `labels` has a row each for scores, results and weights."""
    _locate(key, start, tables, stretch_bits, piece_count[at : at + count])  # Each is used up before it is overwritten.
    for row in range(at, at + count):
        ahead = load64(piece_count, min(row + _LOOK_AHEAD, at + count - 1))
        prefetch(ahead)
        prefetch(ahead + ROW_BYTES - 1)
        address = load64(piece_count, row)
        for word in range(ROW_WORDS - 1):
            store64(rows, row * ROW_WORDS + word, load_at(address + 8 * word))
        state = load_at(address + 40)
        store64(rows, row * ROW_WORDS + 5, state & 0xFFFFFFFF | STARTS_CHAIN << FLAGS_SHIFT)
        board = unpack_board(load_at(address), load_at(address + 8), load_at(address + 16), 0, state)
        label = unpack_label(load_at(address + 32), state)
        labels[0, row] = np.nan if label.score == NO_SCORE else label.score
        labels[1, row] = np.nan if label.result == NO_RESULT else label.result - DRAW
        store32(labels, 2 * labels.shape[1] + row, label.place if weighed else _ONE)
        store64(piece_count, row, popcount(occupied(board)))
        white_to_move[row] = board.turn == WHITE


def row_bytes(features: FeatureSet | None) -> int:
    return ROW_BYTES + _LABEL_BYTES + (8 * features.width if features else 0)


class Bundle:
    """The arrays of one batch, or of several small ones that are filled together, in one piece of recycled memory."""

    def __init__(self, size: int, features: FeatureSet | None, arena: Arena) -> None:
        self.size, self._features = size, features
        width = features.width if features else 0
        memory = arena.take(size * row_bytes(features))
        start = 8 * width * size
        self._white: Int32Array = np.ndarray((size, width), np.int32, memory)
        self._black: Int32Array = np.ndarray((size, width), np.int32, memory, start // 2)
        self._rows: Rows = np.ndarray((size, ROW_WORDS), np.int64, memory, start)
        self._piece_count: Int64Array = np.ndarray(size, np.int64, memory, start + ROW_BYTES * size)
        self._labels: Float32Array = np.ndarray((3, size), np.float32, memory, start + (ROW_BYTES + 8) * size)
        self._white_to_move: NDArray[np.bool_] = np.ndarray(size, np.bool_, memory, len(memory) - size)

    def fill(self, at: int, window: Window, start: int, count: int) -> None:
        window.wait()
        tables, weighed = (window.ends, window.origins, window.first_shares), window.weights is not None
        outputs = self._rows, self._piece_count, self._labels, self._white_to_move
        _gather(window.key, start, tables, window.stretch_bits, weighed, at, count, *outputs)
        if self._features:
            part = slice(at, at + count)
            encode_into(self._rows[part], self._features, self._white[part], self._black[part])

    def batch(self, start: int, stop: int) -> Batch:
        part = slice(start, stop)
        return Batch(
            self._white[part],
            self._black[part],
            self._labels[0, part],
            self._labels[1, part],
            self._labels[2, part],
            self._white_to_move[part],
            self._piece_count[part],
            Positions(self._rows[part]),
        )


def compile_batches(features: FeatureSet | None, progress: Progress) -> None:
    """Fill a batch with nothing, so that its kernels are ready before threads start."""
    share = Share(np.zeros((1, ROW_WORDS), np.int64), np.zeros(1, np.int32), 0)
    Bundle(0, features, Arena()).fill(0, Window([share], 0, progress, progress, None, []), 0, 0)
