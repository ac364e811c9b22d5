"""A window: about a million picked rows, and their shuffle."""

from dataclasses import dataclass

import numpy as np

from datapipe.board.record import ROW_BYTES, Rows, fields
from datapipe.jit.compile import Float64Array, Int32Array
from datapipe.sampling.draws import permuted
from datapipe.stream.progress import Progress, Tally
from datapipe.threads import Job


@dataclass
class Share:
    """What one piece gives to a window. A worker fills it in."""

    rows: Rows
    bins: Int32Array
    source: int
    filled: Job[None] | None = None


class Window:
    """Its rows stay in their shares. An index into them all is found through three small tables."""

    def __init__(
        self,
        shares: list[Share],
        key: int,
        before: Progress,
        after: Progress,
        weights: Float64Array | None,
        warnings: list[str],
    ) -> None:
        self.shares, self.key, self.before, self.after = shares, key, before, after
        self.weights = weights  # Of a row, by bin.
        self.warnings = warnings
        sizes = np.array([len(share.rows) for share in shares], np.int64)
        self.ends = sizes.cumsum()
        self.size = int(sizes.sum())
        starts = np.array([share.rows.ctypes.data for share in shares], np.int64)
        self.origins = starts - (self.ends - sizes) * ROW_BYTES  # Where row 0 would be, if each share went back to it.
        self.stretch_bits = (self.size // (64 * len(shares) + 1)).bit_length()
        self.first_shares = np.searchsorted(self.ends, np.arange(0, self.size, 1 << self.stretch_bits), side="right")
        self._filled = False

    def wait(self) -> None:
        """Until every share is filled. Their tasks were queued first, so a worker that waits here cannot deadlock."""
        if not self._filled:
            for share in self.shares:
                if share.filled:
                    share.filled.result()
            self._filled = True

    def tally(self, delivered: int) -> Tally:
        """The counters once the first so many rows of the shuffle have been delivered."""
        if delivered == self.size:
            return self.after.tally
        self.wait()
        tally, before = self.after.tally.copy(), self.before.tally
        rows = permuted(self.size, self.key, delivered)
        homes = np.searchsorted(self.ends, rows, side="right")
        bins = np.concatenate([share.bins for share in self.shares])[rows]
        counts = np.bincount(bins, minlength=len(tally.delivered))
        weights = 1.0 if self.weights is None else self.weights
        tally.delivered, tally.mass = before.delivered + counts, before.mass + counts * weights
        tally.squared_weights = before.squared_weights + float(np.sum(counts * weights**2))
        sources = np.array([share.source for share in self.shares])[homes]
        tally.source_delivered = before.source_delivered + np.bincount(sources, minlength=len(before.source_delivered))
        distinct = delivered
        if self.after.tally.distinct - before.distinct < self.size:  # Copies of a row share its place.
            places = np.sort(homes << 32 | np.concatenate([fields(share.rows)["place"] for share in self.shares])[rows])
            distinct -= int(np.count_nonzero(places[1:] == places[:-1]))
        tally.distinct = before.distinct + distinct
        return tally
