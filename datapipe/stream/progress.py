"""All that a stream must remember between windows, as plain data."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from datapipe.jit.compile import Float64Array, Int64Array, Int64Table


@dataclass
class Counters:
    """Numbers and arrays of fixed length, which JSON can hold."""

    def copy(self) -> Self:
        return type(self)(*[value.copy() if isinstance(value, np.ndarray) else value for value in vars(self).values()])

    def to_json(self) -> dict[str, Any]:
        """Arrays lose their last zeros."""
        return {
            name: np.trim_zeros(value, "b").tolist() if isinstance(value, np.ndarray) else value
            for name, value in vars(self).items()
        }

    def load(self, saved: dict[str, Any]) -> None:
        """Fill in counters that are all still zero. Raises ValueError, TypeError or KeyError at anything unfit."""
        for field in fields(self):
            blank, value = getattr(self, field.name), saved[field.name]
            numbers = np.array(value)
            whole = np.asarray(blank).dtype.kind != "f"
            if numbers.ndim != np.ndim(blank) or (numbers.size and numbers.dtype.kind not in ("i" if whole else "if")):
                raise TypeError(f"{field.name} is {value!r}")
            if not (numbers >= 0).all():
                raise ValueError(f"{field.name} is negative")
            if isinstance(blank, np.ndarray):
                blank[: len(numbers)] = numbers
            else:
                setattr(self, field.name, value)


@dataclass
class Tally(Counters):
    """The report's counters, since the stream's first start. Those by bin are for the current stage."""

    mass: Float64Array  # The delivered rows' weights, summed by bin.
    skipped: Int64Array  # By rule.
    source_read: Int64Array
    source_delivered: Int64Array
    available: Int64Array  # Survivors, by bin.
    delivered: Int64Array
    served: Int64Array  # 1 for a bin that is known to have rows.
    by_file: Int64Array  # These three are empty unless the match keeps files apart: the survivors by file and bin,
    file_sizes: Int64Array  # the bytes that they came from,
    wanted: Float64Array  # and the share of the rows that each bin should then have.
    squared_weights: float = 0.0
    distinct: int = 0
    lost_ranges: int = 0
    lost_bytes: int = 0

    def start_bins(self, bins: int, bin_sets: int) -> None:
        files = bin_sets if bin_sets > 1 else 0
        self.available, self.delivered, self.served = _zeros(bins, bins, bins)
        self.by_file, self.file_sizes = _zeros(files * bins, files)
        self.mass, self.wanted, self.squared_weights = np.zeros(bins), np.zeros(bins if files else 0), 0.0

    def by_bin(self, amounts: NDArray[Any]) -> NDArray[Any]:
        """The sums over tasks and sets of bins."""
        return amounts.reshape(-1, len(self.served)).sum(axis=0)


@dataclass
class Place(Counters):
    """Where the stream is in an epoch."""

    rounds: Int64Array  # For each feed: the round that it is in,
    tasks: Int64Array  # the number of its next task,
    used: Int64Array  # the positions of that task that have been taken,
    finished: Int64Array  # the rounds that it has ended in this epoch,
    done: Float64Array  # and the positions that it has read in this epoch, or without weights, the tasks.
    mass: Float64Array  # As in a tally.
    taken: Int64Array  # By bin.
    coming: Int64Array  # The epoch's survivors still to be picked from, if they have been counted ahead.
    read: int = 0
    seen: int = 0  # Survivors.
    buffers: int = 0
    looked_ahead: int = 0
    missed: int = 0  # Buffers on end after which the distance was past the tolerance.

    def start_epoch(self, bins: int) -> None:
        """The feeds stay where they are."""
        self.finished[:] = self.done[:] = 0
        self.mass, self.taken, self.coming = np.zeros(bins), *_zeros(bins, bins)
        self.read = self.seen = self.buffers = self.looked_ahead = self.missed = 0


def _zeros(*sizes: int) -> list[Any]:
    return [np.zeros(size, np.int64) for size in sizes]


@dataclass
class Progress:
    place: Place
    tally: Tally
    epoch: int = 0
    stage: int = 0
    stage_rows: int = 0  # In the stage's windows so far.

    @classmethod
    def start(cls, *, feeds: int, sources: int, rules: int, bins: int, bin_sets: int = 1) -> Self:
        place: list[Any] = [*_zeros(feeds, feeds, feeds, feeds), np.zeros(feeds), np.zeros(bins), *_zeros(bins, bins)]
        tally = Tally(*_zeros(0, rules, sources, sources, 0, 0, 0, 0, 0, 0))
        tally.start_bins(bins, bin_sets)
        return cls(Place(*place), tally)

    def copy(self) -> "Progress":
        return replace(self, place=self.place.copy(), tally=self.tally.copy())

    def count_buffer(self, haves: Int64Table, takes: Int64Table, weights: Float64Array | None = None) -> None:
        """Count what a buffer's tasks had and gave, in each bin of each set."""
        place, tally, taken = self.place, self.tally, takes.sum(axis=0)
        weighted = taken if weights is None else taken * weights
        have, take, mass = tally.by_bin(haves), tally.by_bin(taken), tally.by_bin(weighted)
        place.taken += take
        place.mass += mass
        place.coming[:] = np.maximum(place.coming - have, 0)
        place.seen += int(have.sum())
        place.buffers += 1
        tally.available += have
        tally.delivered += take
        tally.mass += mass
        tally.squared_weights += float(np.sum(weighted if weights is None else weighted * weights))
        tally.distinct += int(np.minimum(haves, takes).sum())

    def next_epoch(self) -> None:
        self.epoch += 1
        self.place.start_epoch(len(self.place.taken))

    def next_stage(self, bins: int, bin_sets: int) -> None:
        """The new stage may have another key, so what is counted by bin starts again.

        It may have other rules too, which would choose other survivors, so the rest of a task is passed over.
        """
        self.stage, self.stage_rows = self.stage + 1, 0
        place, tally = self.place, self.tally
        place.tasks += place.used > 0
        place.used[:] = 0
        place.start_epoch(bins)
        tally.start_bins(bins, bin_sets)
