"""Cutting windows, laid end to end, into batches that workers fill ahead of the caller."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import Job, ThreadPool
from datapipe.stream.batch import Batch
from datapipe.stream.batching.filling import BatchArrays, Filler
from datapipe.stream.batching.prefetcher import WindowPrefetcher
from datapipe.stream.batching.window import Window

_JOB_BYTES = 10 << 20  # Enough work to dwarf the cost of handing it out.
_MOST_BATCHES_TOGETHER = 32  # A field that the caller keeps holds that field of all the batches filled with it.


class _Stretch(NamedTuple):
    """Some places in a window's shuffle."""

    window: Window
    start: int
    stop: int


@dataclass
class _Filling:
    """One batch or a few small ones, and the jobs that fill them."""

    arrays: BatchArrays
    stretches: list[_Stretch]  # Only a single batch is made of several.
    jobs: list[Job[None]]
    size: int
    handed_over: int = 0  # Rows.


def _fill(arrays: BatchArrays, window: Window, start: int, first: int, stop: int) -> None:
    """The shuffle holds only the addresses of rows. Having the window keeps them alive."""
    arrays.fill(window.shuffle, start, first, stop)


class BatchCutter:
    """Runs on the caller's thread. `window` and `offset` are always the place just after the last batch handed over."""

    def __init__(
        self, windows: WindowPrefetcher, pool: ThreadPool, arena: Arena, batch_size: int, filler: Filler, offset: int
    ) -> None:
        self._windows, self._pool, self._arena = windows, pool, arena
        self._batch_size, self._filler = batch_size, filler
        self._job_rows = max(_JOB_BYTES // filler.row_bytes, 1)
        self._filling_rows = batch_size * min(max(self._job_rows // batch_size, 1), _MOST_BATCHES_TOGETHER)
        self._rows_ahead = (max(pool.threads, 2) - 0.25) * self._job_rows
        self._fillings: deque[_Filling] = deque()
        self._uncut: deque[_Stretch] = deque()
        self._rows_filling = self._rows_uncut = 0
        self._skip = offset  # Rows of the first window that were delivered before the state was taken.
        self._newest: Window | None = None
        self._end: BaseException | None = None  # What to raise after the last batch.
        self.window: Window | None = None
        self.offset = offset
        self.warnings: list[str] = []

    def next(self) -> Batch:
        if self.window is self._newest:  # All older windows are gone, so there is memory for another.
            self._windows.allow_next()
        if not (self._fillings and self._fillings[0].handed_over):
            self._wait_for_filling()
        filling = self._fillings[0]
        start, stop = filling.handed_over, min(filling.handed_over + self._batch_size, filling.size)
        self._move_past(filling.stretches)
        self.offset -= filling.size - stop
        filling.handed_over = stop
        if stop == filling.size:
            self._rows_filling -= self._fillings.popleft().size
        return filling.arrays.batch(start, stop)

    def skip(self, rows: int) -> int:
        """Pass over rows without filling them in, before the first batch. Return fewer only at the stream's end."""
        assert not self._fillings
        left = rows
        while left and (self._uncut or self._end is None):
            if self._uncut:
                stretch = self._cut(left)
                self._move_past([stretch])
                left -= stretch.stop - stretch.start
            else:
                self._take_window()
        if left and self._end and not isinstance(self._end, StopIteration):
            raise self._end
        return rows - left

    def find_window(self) -> None:
        """Wait for the window that a resumed stream is in the midst of."""
        if self.window is None and self.offset and not self._end:
            self._take_window()

    def clear(self) -> None:
        self._fillings.clear()
        self._uncut.clear()
        self._newest, self._end = None, StopIteration()

    def _wait_for_filling(self) -> None:
        self._start_fillings()
        if not self._fillings:
            assert self._end
            if isinstance(self._end, StopIteration):
                self._move_past(self._uncut)  # Windows without rows still have counts.
            raise self._end
        for job in self._fillings[0].jobs:
            job.result()

    def _move_past(self, stretches: Iterable[_Stretch]) -> None:
        for window, _, stop in stretches:
            self.warnings += window.warnings
            window.warnings = []
            self.window, self.offset = window, stop

    def _take_window(self) -> None:
        window = self._windows.take()
        if not isinstance(window, Window):
            self._end = window
        elif self._skip > window.size:
            self._end = ValueError("the state does not fit these files: its offset is past the end of its window")
        else:
            if self._skip:
                self.window = window
            self._newest = window
            # With few older rows left, the next window can wait for their memory. Otherwise that would idle workers.
            if 2 * (self._rows_filling + self._rows_uncut) >= window.size:
                self._windows.allow_next()
            self._uncut.append(_Stretch(window, self._skip, window.size))
            self._rows_uncut += window.size - self._skip
            self._skip = 0

    def _start_fillings(self) -> None:
        """Keep every worker busy, but wait for a window only when there is nothing to hand over."""
        while len(self._fillings) < 2 or self._rows_filling <= self._rows_ahead:
            if len(self._fillings) > 4 * (self._pool.threads + 1):
                return
            if self._rows_uncut >= self._batch_size:
                rows = min(self._filling_rows, self._uncut[0].stop - self._uncut[0].start)
                self._start_filling(rows - rows % self._batch_size or self._batch_size)
            elif self._end is None and (self._windows.ready or not self._fillings):
                self._take_window()
            elif isinstance(self._end, StopIteration) and self._rows_uncut:
                self._start_filling(self._rows_uncut)
            else:
                return

    def _cut(self, most: int) -> _Stretch:
        """The next uncut rows, as far as they lie in one window."""
        window, start, stop = self._uncut.popleft()
        end = min(stop, start + most)
        if end < stop:
            self._uncut.appendleft(_Stretch(window, end, stop))
        self._rows_uncut -= end - start
        return _Stretch(window, start, end)

    def _start_filling(self, size: int) -> None:
        filling, filled = _Filling(self._filler.new_arrays(size, self._arena), [], [], size), 0
        while filled < size:
            window, start, end = stretch = self._cut(size - filled)
            filling.stretches.append(stretch)
            for first in range(start, end, self._job_rows):
                count = min(self._job_rows, end - first)
                job = self._pool.submit(_fill, filling.arrays, window, first, filled, filled + count, urgent=True)
                filling.jobs.append(job)
                filled += count
        self._rows_filling += size
        self._fillings.append(filling)
