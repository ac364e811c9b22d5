"""The frames that `datapipe pipe` writes. docs/pipe.md gives the layout, and native/datapipe.h reads it."""

import functools
import struct
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datapipe.board.positions import rows_of
from datapipe.features.encode import encode_into
from datapipe.features.sets import FeatureSet
from datapipe.jit.arena import Arena
from datapipe.jit.bits import popcount
from datapipe.jit.compile import Int32Array, kernel
from datapipe.jit.memory import load_block, store_lanes
from datapipe.jit.vectors import lane_bits
from datapipe.stream.batch import Batch
from datapipe.stream.bundle import Filler
from datapipe.threads import Workers

VERSION = 1

_NAME_BYTES = 100
_OPENING = struct.Struct(f"<8s5I{_NAME_BYTES}s")
_FRAME = struct.Struct("<4sI")
_SHORT_INPUTS = 1 << 15  # Up to here indices travel in 16 bits: a pipe's cost is its bytes.
_BLOCK = 32  # Every feature set's width is a multiple of this.
_CACHED_INDICES = 1 << 16


def check_features(features: FeatureSet) -> None:
    if len(features.name) >= _NAME_BYTES:
        raise ValueError(f"a frame has room for a feature set's name of {_NAME_BYTES - 1} letters")


@kernel
def _pack(white: Int32Array, black: Int32Array, counts: NDArray[np.uint16], packed: NDArray[Any], end: int) -> int:
    """Append each row's indices without their padding, 32 at a time; return the new end."""
    width = white.shape[1]
    for row in range(len(white)):
        count = 0
        for indices in (white, black):
            count = 0
            for at in range(row * width, (row + 1) * width, _BLOCK):
                block = load_block(indices, at)
                store_lanes(packed, end + count, block)
                active = popcount(lane_bits(block >= 0))
                count += active
                if active < _BLOCK:
                    break
            end += count
        counts[row] = count
    return end


def _frame(batch: Batch, features: FeatureSet, index: np.dtype[Any], arena: Arena) -> list[bytes | memoryview]:
    """Rows are encoded a few at a time, so that the padded form never leaves the cache."""
    rows, step = rows_of(batch.positions), _CACHED_INDICES // features.width
    packed = arena.take((2 * len(rows) * features.width + _BLOCK) * index.itemsize).view(index)
    white, black = arena.scratch.take(8 * step * features.width).view(np.int32).reshape(2, step, -1)
    counts, end = np.empty(len(rows), np.uint16), 0
    for start in range(0, max(len(rows), 1), step):
        part = rows[start : start + step]
        encode_into(part, features, white[: len(part)], black[: len(part)])
        end = _pack(white[: len(part)], black[: len(part)], counts[start:], packed, end)
    labels = batch.score, batch.result, batch.weight, counts, batch.piece_count.astype(np.uint8), batch.white_to_move
    return [
        b"".join([_FRAME.pack(b"ROWS", len(rows)), *(label.data for label in labels)]),
        packed[:end].view(np.uint8).data,
    ]


def frames(
    batches: Iterable[Batch], features: FeatureSet, batch_size: int, threads: int
) -> Iterator[bytes | memoryview]:
    """The bytes, in parts, for batches without features. Only batches that end well get the end mark."""
    index, arena = np.dtype("<i2" if features.inputs <= _SHORT_INPUTS else "<i4"), Arena()
    sizes = features.inputs, features.width, index.itemsize, batch_size
    yield _OPENING.pack(b"DATAPIPE", VERSION, *sizes, features.name.encode())
    _frame(Filler(None).new(0, arena).batch(0, 0), features, index, arena)  # Compiles before the threads start.
    with Workers(threads) as workers:
        for parts in workers.in_order(functools.partial(_frame, batch, features, index, arena) for batch in batches):
            yield from parts
    yield _FRAME.pack(b"DONE", 0)
