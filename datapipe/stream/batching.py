"""Cutting windows, laid end to end, into batches that workers fill ahead of the caller."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

from datapipe.features.encode import check_encoded
from datapipe.jit.arena import Arena
from datapipe.jit.crew import Call, Crew
from datapipe.stream.batch import Batch
from datapipe.stream.bundle import Filled, Filler
from datapipe.stream.supply import Supply
from datapipe.stream.window import Window

_TASK_BYTES = 12 << 20  # Enough work to dwarf the cost of handing it out.
_BUNDLED_BATCHES = 32  # A batch that the caller keeps holds its whole bundle's memory.


class Stretch(NamedTuple):
    window: Window
    start: int
    stop: int


@dataclass
class _Order:
    bundle: Filled
    size: int
    stretches: list[Stretch]  # Only a single batch is made of several.
    tasks: list[Call]
    served: int = 0


class BatchCutter:
    """Runs on the caller's thread. `window` and `offset` are always the place just after the last batch handed over."""

    def __init__(self, supply: Supply, workers: Crew, batch_size: int, filler: Filler, offset: int) -> None:
        self._supply, self._workers = supply, workers
        self._arena = Arena("batches")  # Its own, so that bundles do not take over the pages of larger arrays.
        self._batch_size, self._filler = batch_size, filler
        self._task_rows = max(_TASK_BYTES // filler.row_bytes, 1)
        self._orders: deque[_Order] = deque()
        self._rows_ordered = 0
        self._uncut: deque[Stretch] = deque()
        self._rows_uncut = 0
        self._skip = offset
        self._newest: Window | None = None
        self._end: BaseException | None = None
        self.window: Window | None = None
        self.offset = offset
        self.warnings: list[str] = []

    def next(self) -> Batch:
        if self.window is self._newest:
            self._supply.go_on()
        order = self._orders[0] if self._orders and self._orders[0].served else self._next_order()
        start, stop = order.served, min(order.served + self._batch_size, order.size)
        batch = order.bundle.batch(start, stop)
        self._pass(order.stretches)
        self.offset -= order.size - stop
        order.served = stop
        if stop == order.size:
            self._orders.popleft()
            self._rows_ordered -= stop
        return batch

    def find_window(self) -> None:
        """Wait for the window that a resumed stream is in the midst of."""
        if self.window is None and self.offset and not self._end:
            self._fetch()

    def clear(self) -> None:
        self._orders.clear()
        self._uncut.clear()
        self._newest = None
        self._arena.release()
        self._end = StopIteration()

    def _next_order(self) -> _Order:
        self._order_ahead()
        if not self._orders:
            assert self._end
            if isinstance(self._end, StopIteration):
                self._pass(self._uncut)  # Windows without rows still have counts.
            raise self._end
        order = self._orders[0]
        if len(self._orders) > 1 and self._workers.has_backlog and not order.tasks[-1].done():
            self._orders[1].tasks[-1].result()  # Wake once for both, since the workers have other things to do.
        for task in order.tasks:
            check_encoded(order.bundle.rows, task.result())
        return order

    def _pass(self, stretches: "list[Stretch] | deque[Stretch]") -> None:
        for window, _, stop in stretches:
            self.warnings += window.warnings
            window.warnings = []
            self.window, self.offset = window, stop

    def _fetch(self) -> None:
        made = self._supply.take()
        if not isinstance(made, Window):
            self._end = made or StopIteration()
        elif self._skip > made.size:
            self._end = ValueError("the state does not fit these files: its offset is past the end of its window")
        else:
            if self._skip:
                self.window = made
            self._newest = made
            # With few older rows left, the next window can wait for their memory. Otherwise that would idle workers.
            if 3 * (self._rows_ordered + self._rows_uncut) >= made.size:
                self._supply.go_on()
            self._uncut.append(Stretch(made, self._skip, made.size))
            self._rows_uncut += made.size - self._skip
            self._skip = 0

    def _order_ahead(self) -> None:
        """Keep every worker busy, but wait for a window only when there is nothing to hand over."""
        while len(self._orders) < 2 or self._rows_ordered <= (self._workers.threads - 0.5) * self._task_rows:
            if len(self._orders) > 4 * (self._workers.threads + 1):
                return
            if self._rows_uncut >= self._batch_size:
                first = self._uncut[0]
                batches = min(self._task_rows, first.stop - first.start) // self._batch_size
                self._order(self._batch_size * min(max(batches, 1), _BUNDLED_BATCHES))
            elif self._end is None and (self._supply.ready or not self._orders):
                self._fetch()
            elif isinstance(self._end, StopIteration) and self._rows_uncut:
                self._order(self._rows_uncut)
            else:
                return

    def _order(self, size: int) -> None:
        order = _Order(self._filler.new(size, self._arena), size, [], [])
        at = 0
        while at < size:
            window, start, stop = self._uncut.popleft()
            end = min(stop, start + size - at)
            if end < stop:
                self._uncut.appendleft(Stretch(window, end, stop))
            order.stretches.append(Stretch(window, start, end))
            for first in range(start, end, self._task_rows):
                count = min(self._task_rows, end - first)
                call = self._filler.call(order.bundle, at, count, window.shuffle, first)
                order.tasks.append(self._workers.start(*call, urgent=True, keep=window))
                at += count
        self._rows_uncut -= size
        self._rows_ordered += size
        self._orders.append(order)
