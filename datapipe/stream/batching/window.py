"""A window: the picked rows that are shuffled together."""

import copy
from typing import NamedTuple, Self

import numpy as np

from datapipe.board.record import ROW_BYTES, Rows, fields
from datapipe.jit.compile import Float64Array, Int32Array, Int64Array
from datapipe.sampling.draws import permuted
from datapipe.stream.progress import Progress, Tally

_Columns = tuple[np.ndarray, ...]  # The bin, the source and the place of each row.


class WindowBlock(NamedTuple):
    """What one task gives to a window."""

    rows: Rows
    bins: Int32Array
    sources: Int32Array  # Empty if the stream has only one.


class Shuffle(NamedTuple):
    """What a kernel needs to find a window's rows, which stay in their blocks."""

    key: int
    ends: Int64Array  # Of the blocks, laid end to end.
    origins: Int64Array  # The address that row 0 would have, if each block went back to it.
    first_blocks: Int64Array  # For each stretch of rows.
    step_bits: int
    weighed: bool


class Window:
    def __init__(
        self,
        blocks: list[WindowBlock],
        key: int,
        before: Progress,
        after: Progress,
        weights: Float64Array | None,
        warnings: list[str],
    ) -> None:
        self.blocks, self.before, self.after = blocks, before, after
        self.weights = weights  # Of a row, by bin.
        self.warnings = warnings
        self._kept_columns: _Columns | None = None
        sizes = np.array([len(block.rows) for block in blocks], np.int64)
        self.size, ends = int(sizes.sum()), sizes.cumsum()
        origins = np.array([block.rows.ctypes.data for block in blocks], np.int64) - (ends - sizes) * ROW_BYTES
        step_bits = (self.size // (64 * len(blocks) + 1)).bit_length()
        first_blocks = ends.searchsorted(np.arange(0, self.size, 1 << step_bits), side="right")
        self.shuffle = Shuffle(key, ends, origins, first_blocks, step_bits, weights is not None)

    def tally(self, delivered: int) -> Tally:
        """The counters once the first so many rows of the shuffle have been delivered."""
        if delivered == self.size:
            return self.after.tally
        tally, before = self.after.tally.copy(), self.before.tally
        rows = permuted(int(self.shuffle.ends[-1]), self.shuffle.key, delivered)
        bins, sources, places = self._columns()
        counts = np.bincount(bins[rows], minlength=max(len(tally.delivered), len(tally.by_file)))
        weights = 1.0 if self.weights is None else self.weights
        tally.delivered, tally.mass = (
            before.delivered + tally.by_bin(counts),
            before.mass + tally.by_bin(counts * weights),
        )
        tally.squared_weights = before.squared_weights + float(np.sum(counts * weights**2))
        source_count = len(before.source_delivered)
        by_source = np.bincount(sources[rows], minlength=source_count) if source_count > 1 else delivered
        tally.source_delivered = before.source_delivered + by_source
        distinct = delivered
        if self.after.tally.distinct - before.distinct < self.size:  # A row's copies follow it, and have its place.
            originals = np.cumsum(places != np.roll(places, 1))
            distinct = int(np.count_nonzero(np.bincount(originals[rows])))
        tally.distinct = before.distinct + distinct
        return tally

    def _columns(self) -> _Columns:
        by_block = ((block.bins, block.sources, fields(block.rows)["place"]) for block in self.blocks)
        return self._kept_columns or tuple(map(np.concatenate, zip(*by_block, strict=True)))

    def without_rows(self) -> Self:
        """A copy that takes little memory and can still give tallies. A worker may go on using the window itself."""
        bare = copy.copy(self)
        bare._kept_columns, bare.blocks = self._columns(), []
        return bare

    def shorten(self, size: int) -> None:
        """Deliver only the first so many rows of the shuffle."""
        self.after.tally, self.size = self.tally(size), size
