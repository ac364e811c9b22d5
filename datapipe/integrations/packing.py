"""Filling a stream's batches with indices that have no padding, as frames carry them."""

import itertools
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from datapipe.board.record import Rows
from datapipe.features.encode import joined_arguments, lists_pieces, write_joined, write_pieces
from datapipe.features.sets import FeatureSet
from datapipe.jit.bits import popcount
from datapipe.jit.calls import Deferrable
from datapipe.jit.compile import ByteArray, Int32Array, Int64Array, inline
from datapipe.jit.memory import load_block, store_lanes
from datapipe.jit.vectors import lane_bits
from datapipe.stream.batch import Batch
from datapipe.stream.bundle import Bundle, BundleFiller, gather_row, locate
from datapipe.stream.window import Shuffle

_SHORT_INPUTS = 1 << 15  # Up to here indices travel in 16 bits: a pipe's cost is its bytes.
_BLOCK = 32  # Every feature set's width is a multiple of this.


@dataclass(slots=True, eq=False)
class PackedBatch(Batch):
    """`white` and `black` have no columns."""

    counts: NDArray[np.uint16]
    indices: list[NDArray[Any]]  # To be laid end to end.


class _Lists(NamedTuple):
    """A call packs its rows from where the first of them would be with padding."""

    indices: NDArray[Any]
    counts: NDArray[np.uint16]
    ends: Int64Array  # Of each row, in `indices`.


@inline
def _pack(white: Int32Array, black: Int32Array, lists: _Lists, row: int, end: int) -> int:
    """Append one row's indices without their padding, 32 at a time; return the new end."""
    count = 0
    for padded in (white, black):
        count = 0
        for at in range(0, white.shape[1], _BLOCK):
            block = load_block(padded, at)
            store_lanes(lists.indices, end + count, block)
            active = popcount(lane_bits(block >= 0))
            count += active
            if active < _BLOCK:
                break
        end += count
    lists.counts[row], lists.ends[row] = count, end
    return end


class _Call(NamedTuple):
    at: int
    stop: int
    shuffle: Shuffle
    white: Int32Array  # One row, which never leaves the cache.
    black: Int32Array


@Deferrable
def _pack_pieces(start: int, bundle: Bundle, lists: _Lists, call: _Call, code: int) -> int:
    at, stop, shuffle, white, black = call
    locate(shuffle, start, bundle.piece_count[at:stop])
    end = 2 * at * white.shape[1]
    for row in range(at, stop):
        write_pieces(gather_row(bundle, row, stop, shuffle.weighed), code, white, black, 0)
        end = _pack(white, black, lists, row, end)
    return -1


@Deferrable
def _pack_joined(start: int, bundle: Bundle, lists: _Lists, call: _Call, parts: Int64Array, scratch: Int32Array) -> int:
    at, stop, shuffle, white, black = call
    locate(shuffle, start, bundle.piece_count[at:stop])
    end = 2 * at * white.shape[1]
    for row in range(at, stop):
        gather_row(bundle, row, stop, shuffle.weighed)
        if write_joined(bundle.rows[row : row + 1], parts, white, black, scratch) >= 0:
            return row
        end = _pack(white, black, lists, row, end)
    return -1


@dataclass
class _PackedBundle:
    plain: Bundle
    lists: _Lists
    firsts: list[int] = field(default_factory=list)  # The first row of each call.

    @property
    def rows(self) -> Rows:
        return self.plain.rows

    def batch(self, start: int, stop: int) -> PackedBatch:
        plain, (indices, counts, ends) = self.plain.batch(start, stop), self.lists
        cuts = [start, *(first for first in self.firsts if start < first < stop), stop]
        spans = [indices[ends.item(a) - 2 * counts.item(a) : ends.item(b - 1)] for a, b in itertools.pairwise(cuts)]
        labels = {one.name: getattr(plain, one.name) for one in fields(Batch)}
        return PackedBatch(**labels, counts=counts[start:stop], indices=spans)


class Packer:
    """A filler whose batches are `PackedBatch`es."""

    def __init__(self, features: FeatureSet) -> None:
        self.features, self._plain = features, BundleFiller(None)
        self.index = np.dtype("<i2" if features.inputs <= _SHORT_INPUTS else "<i4")
        self._list_bytes = 2 * features.width * self.index.itemsize, 8, 8  # Counts are padded, to align what follows.
        self.row_bytes = self._plain.row_bytes + sum(self._list_bytes)

    def new(self, size: int, memory: ByteArray) -> _PackedBundle:
        indices, ends, counts, plain = np.split(memory, size * np.cumsum(self._list_bytes))
        lists = _Lists(indices.view(self.index), counts.view(np.uint16), ends.view(np.int64))
        return _PackedBundle(self._plain.new(size, plain), lists)

    def call(self, start: int, bundle: _PackedBundle, at: int, count: int, shuffle: Shuffle) -> tuple[Any, ...]:
        bundle.firsts = [*bundle.firsts, at] if at else [0]
        white, black = np.empty((2, 1, self.features.width), np.int32)
        given = start, bundle.plain, bundle.lists, _Call(at, at + count, shuffle, white, black)
        if lists_pieces(self.features):
            return _pack_pieces, *given, self.features.parts[0][0]
        return _pack_joined, *given, *joined_arguments(self.features)
