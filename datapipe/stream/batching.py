"""Cutting windows, laid end to end, into batches that workers fill ahead of the caller."""

from collections import deque

from datapipe.jit.arena import Arena
from datapipe.jit.crew import Crew
from datapipe.jit.reuse import take_free
from datapipe.stream.batch import Batch
from datapipe.stream.bundle import Filler
from datapipe.stream.order import Order, Stretch
from datapipe.stream.supply import Supply
from datapipe.stream.window import Window

_TASK_BYTES = 12 << 20  # Enough work to dwarf the cost of handing it out.
_BUNDLED_BATCHES = 32  # A batch that the caller keeps holds its whole bundle's memory.
_WAVE = 3  # Tasks for which a caller that has to wait is woken once.
_WATCHED = 8  # Orders whose batches the caller may yet let go. The memory of older ones is left to the arena.


class BatchCutter:
    """Runs on the caller's thread. `window` and `offset` are always the place just after the last batch handed over."""

    def __init__(self, supply: Supply, workers: Crew, batch_size: int, filler: Filler, offset: int) -> None:
        self._supply, self._workers = supply, workers
        self._arena = Arena("batches")  # Its own, so that bundles do not take over the pages of larger arrays.
        self._batch_size, self._filler = batch_size, filler
        self._task_rows = max(_TASK_BYTES // filler.row_bytes, 1)
        self._full_size = batch_size * min(max(self._task_rows // batch_size, 1), _BUNDLED_BATCHES)
        self._rows_ahead = (max(workers.threads, _WAVE) - 0.75) * self._task_rows
        self._orders: deque[Order] = deque()
        self._spent: deque[Order] = deque(maxlen=_WATCHED)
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
            self._rows_ordered -= stop
            self._orders.popleft().stretches = []
            if order.capacity == self._full_size:
                self._spent.append(order)
        return batch

    def find_window(self) -> None:
        """Wait for the window that a resumed stream is in the midst of."""
        if self.window is None and self.offset and not self._end:
            self._fetch()

    def clear(self) -> None:
        self._orders.clear()
        self._spent.clear()
        self._uncut.clear()
        self._newest = None
        self._arena.release()
        self._end = StopIteration()

    def _next_order(self) -> Order:
        self._order_ahead()
        if not self._orders:
            assert self._end
            if isinstance(self._end, StopIteration):
                self._pass(self._uncut)  # Windows without rows still have counts.
            raise self._end
        order = self._orders[0]
        if not order.calls[-1].done():
            later = len(self._orders) - 1 - (0 if self._workers.has_backlog else self._workers.threads)
            self._orders[min(max(later, 0), _WAVE - 1)].calls[-1].result()  # No worker runs out of work meanwhile.
        order.wait()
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
        while len(self._orders) < 2 or self._rows_ordered <= self._rows_ahead:
            if len(self._orders) > 4 * (self._workers.threads + 1):
                return
            if self._rows_uncut >= self._batch_size:
                first = self._uncut[0]
                rows = min(self._full_size, first.stop - first.start)
                self._order(rows - rows % self._batch_size or self._batch_size)
            elif self._end is None and (self._supply.ready or not self._orders):
                self._fetch()
            elif isinstance(self._end, StopIteration) and self._rows_uncut:
                self._order(self._rows_uncut)
            else:
                return

    def _order(self, size: int) -> None:
        stretches, lacking = [], size
        while lacking:
            window, start, stop = self._uncut.popleft()
            end = min(stop, start + lacking)
            if end < stop:
                self._uncut.appendleft(Stretch(window, end, stop))
            stretches.append(Stretch(window, start, end))
            lacking -= end - start
        order = take_free(self._spent) or Order(size, self._filler, self._arena, self._workers, self._task_rows)
        order.fill(stretches, size)
        self._rows_uncut -= size
        self._rows_ordered += size
        self._orders.append(order)
