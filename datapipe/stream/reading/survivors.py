"""The positions of a task that pass the skip rules."""

from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES, ROW_WORDS, Rows
from datapipe.jit.compile import BoolArray, ByteArray, Int32Array, Int64Array, Int64Table, inline, kernel
from datapipe.jit.memory import load64, store64
from datapipe.sampling.select import count_bins


class Survivors(NamedTuple):
    """If a match keeps files apart, each file has a set of bins of its own. The sets are numbered end to end."""

    rows: Rows  # All the survivors, unless they were thinned.
    bins: Int32Array  # Of each row.
    sources: Int32Array  # The number of each row's source. It is empty if the stream has only one.
    draws: ByteArray  # Each row's number for thinning. It is empty if the stream does not thin.
    cutoffs: Int64Array  # By bin. A survivor is among the rows if its draw is below this.
    counts: Int64Table  # Of all the survivors, with a line for each set of bins.
    sizes: Int64Array  # For each set of bins: the bytes that its positions would take in a binpack.
    read: Int64Array  # The positions that were read, by source.
    skipped: Int64Array  # By rule.
    read_count: int

    @property
    def have(self) -> Int64Array:
        """The survivors in each bin, of all files together."""
        return self.counts.sum(axis=0) if len(self.counts) > 1 else self.counts[0]

    @property
    def total(self) -> int:
        return int(self.counts.sum())

    @property
    def are_thinned(self) -> bool:
        return len(self.rows) < self.total

    def part(self, start: int, stop: int) -> "Survivors":
        """The survivors and counts that stand for a stretch of the positions read, in proportion. None were thinned."""

        def counts_at(counts: Int64Array, position: int) -> Int64Array:
            return np.diff(counts.cumsum() * position // self.read_count, prepend=0)

        fates = np.concatenate([[len(self.rows)], self.skipped])
        before, after = counts_at(fates, start), counts_at(fates, stop)
        ours = slice(before[0], after[0])
        return self._replace(
            rows=self.rows[ours],
            bins=self.bins[ours],
            sources=self.sources[ours],
            counts=count_bins(self.bins[ours], self.counts.size).reshape(self.counts.shape),
            sizes=counts_at(self.sizes, stop) - counts_at(self.sizes, start),
            read=counts_at(self.read, stop) - counts_at(self.read, start),
            skipped=(after - before)[1:],
            read_count=stop - start,
        )


def block_size(count: int) -> int:
    """The rows' worth of memory that so many rows take with their bins and sources."""
    return count + 8 * count // ROW_BYTES + 1


def block_arrays(memory: Rows, count: int, has_sources: bool) -> tuple[Rows, Int32Array, Int32Array]:
    """The rows, the bins and the sources, which lie end to end in the memory."""
    beside = memory[count:].view(np.int32).ravel()
    return memory[:count], beside[:count], beside[count : 2 * count if has_sources else count]


@inline
def move_row(rows: Rows, row: int, to: int) -> None:
    for word in range(ROW_WORDS):
        store64(rows, to * ROW_WORDS + word, load64(rows, row * ROW_WORDS + word))


@kernel
def drop_rows(rows: Rows, bins: Int32Array, sources: Int32Array, counts: Int64Array, passes: BoolArray) -> int:
    """Fill the places of the rows that do not pass with the last rows, which moves the fewest. Return the new count."""
    kept = len(rows)
    for row in range(kept - 1, -1, -1):
        if not passes[row]:
            kept -= 1
            counts[bins[row]] -= 1
            move_row(rows, kept, row)
            bins[row] = bins[kept]
            if len(sources):
                sources[row] = sources[kept]
    return kept
