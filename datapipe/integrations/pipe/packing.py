"""A stream's batches with indices that have no padding, as frames carry them."""

import functools
import itertools
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from numba import types
from numpy.typing import NDArray

from datapipe.board.record import Rows, load_board
from datapipe.features.built_in import Arguments, row_writer
from datapipe.features.row import SCRATCH_SIZE, FeatureRow
from datapipe.features.sets import FeatureEncoder
from datapipe.jit.compile import Int16Array, Int64Array, compile_kernels, inline, kernel, variant
from datapipe.jit.memory import load_block, store_lanes
from datapipe.runtime.arena import Arena
from datapipe.stream.batch import Batch
from datapipe.stream.batching.filling import BatchArrays, Filler
from datapipe.stream.batching.window import Shuffle

_SHORT_INPUTS = 1 << 15  # Up to here indices travel in 16 bits: a pipe's cost is its bytes.
_BLOCK = 32  # Every built-in feature set's width is a multiple of this.


@dataclass
class PackedBatch:
    labels: Batch  # Its `white` and `black` have no columns.
    counts: Int16Array  # Of each row's indices for one perspective.
    indices: list[NDArray[Any]]  # To be laid end to end.

    def __len__(self) -> int:
        return len(self.counts)


@inline
def _append(padded: Any, count: int, indices: Any, end: int) -> int:
    for at in range(0, count, _BLOCK):
        store_lanes(indices, end + at, load_block(padded, at))
    return end + count


@functools.cache
def _packing_kernel(names: tuple[str, ...], bits: int) -> Any:
    write = row_writer(names)

    @kernel
    @variant(*names)
    def pack(
        rows: Rows,
        row: FeatureRow,
        arguments: Arguments,
        indices: Annotated[NDArray[Any], types.Integer.from_bitwidth(bits)[::1]],
        end: int,
        counts: Int16Array,
        ends: Int64Array,
    ) -> int:
        """Each row is encoded into `row`, which never leaves the cache. Return one that cannot be, or -1."""
        for number in range(len(rows)):
            count = write(load_board(rows, number), row, arguments)
            if count < 0:
                return number
            end = _append(row.black, count, indices, _append(row.white, count, indices, end))
            counts[number], ends[number] = count, end
        return -1

    return pack


class _PackedArrays(BatchArrays):
    """Each job packs its rows from where the first of them would be with padding."""

    def __init__(self, size: int, packer: "Packer", arena: Arena) -> None:
        super().__init__(size, None, arena)
        self._packer = packer
        self._packed = arena.empty(packer.index.type, 2 * size * packer.features.width)
        self._counts, self._ends = np.empty(size, np.int16), np.empty(size, np.int64)
        self._firsts: list[int] = []  # The first row of each job.

    def fill(self, shuffle: Shuffle, start: int, first: int, stop: int) -> None:
        super().fill(shuffle, start, first, stop)
        self._firsts.append(first)
        features, rows = self._packer.features, self.labelled.rows[first:stop]
        row = FeatureRow(*(np.empty(size, np.int32) for size in (features.width, features.width, SCRATCH_SIZE)))
        outputs = self._packed, 2 * first * features.width, self._counts[first:stop], self._ends[first:stop]
        features.check(rows, self._packer.kernel(rows, row, features.built_in[1], *outputs))

    def batch(self, start: int, stop: int) -> PackedBatch:
        ends, counts = self._ends, self._counts
        cuts = [start, *sorted(first for first in self._firsts if start < first < stop), stop]
        indices = [self._packed[ends[a] - 2 * counts.item(a) : ends[b - 1]] for a, b in itertools.pairwise(cuts)]
        return PackedBatch(super().batch(start, stop), counts[start:stop], indices)


class Packer(Filler):
    """A filler whose batches are `PackedBatch`es."""

    def __init__(self, features: FeatureEncoder) -> None:
        super().__init__(None)
        self.features = features
        self.index = np.dtype("<i2" if features.inputs <= _SHORT_INPUTS else "<i4")
        self.row_bytes += 2 * features.width * self.index.itemsize

    @property
    def kernel(self) -> Any:
        return _packing_kernel(self.features.built_in[0], 8 * self.index.itemsize)

    def compile(self) -> None:
        super().compile()
        compile_kernels(self.kernel)

    def new_arrays(self, size: int, arena: Arena) -> BatchArrays:
        return _PackedArrays(size, self, arena)
