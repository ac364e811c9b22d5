"""Which rows of each bin to take."""

import numpy as np

from datapipe.jit.compile import ByteArray, Int32Array, Int64Array, kernel
from datapipe.sampling.draws import draw_at, permutation, permute


@kernel
def _count_bins(bins: Int32Array, counts: Int64Array) -> None:
    for bin in bins:
        counts[bin] += 1


def count_bins(bins: Int32Array, size: int) -> Int64Array:
    """Every bin must be below `size`."""
    counts = np.zeros(size, np.int64)
    _count_bins(bins, counts)
    return counts


@kernel
def _select(
    bins: Int32Array,
    have: Int64Array,
    take: Int64Array,
    key: int,
    turn: int,
    cursors: Int64Array,
    extra: ByteArray,
    picks: Int64Array,
) -> None:
    """Mark the rows that get one copy more than their bin's others, by their rank in the bin; then list every copy."""
    start = 0
    for bin in range(len(have)):
        cursors[bin, 0], cursors[bin, 1] = start, take[bin] // have[bin] if have[bin] else 0
        if take[bin]:
            order, count = permutation(have[bin], draw_at(key, bin)), take[bin] % have[bin]
            at = turn % have[bin] * count % have[bin]
            for _ in range(count):
                extra[start + permute(order, at)] = 1
                at = at + 1 if at + 1 < have[bin] else 0
        start += have[bin]

    count = 0
    for row in range(len(bins)):
        bin = bins[row] & 0x7FFFFFFF  # Spares the code for negative indices.
        copies = cursors[bin, 1] + extra[cursors[bin, 0]]
        cursors[bin, 0] += 1
        picks[count] = picks[count + 1] = row  # Storing always is cheaper than a branch that cannot be predicted.
        for copy in range(2, copies):
            picks[count + copy] = row
        count += copies


def select(bins: Int32Array, have: Int64Array, take: Int64Array, key: int, turn: int = 0) -> Int64Array:
    """Rising row numbers, `take[bin]` from each bin, with no row copied until all of its bin have been.

    The key puts each bin's rows in a circle, and each turn takes the next stretch of it.
    """
    picks = np.empty(int(take.sum()) + 2, np.int64)
    _select(bins, have, take, key, turn, np.empty((len(have), 2), np.int64), np.zeros(len(bins), np.uint8), picks)
    return picks[:-2]
