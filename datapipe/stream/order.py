"""The memory of a few batches and the calls that fill it. Both are used again, since making them costs the GIL."""

from typing import NamedTuple

from datapipe.features.encode import check_encoded
from datapipe.jit.arena import Arena
from datapipe.jit.crew import Call, Crew
from datapipe.jit.reuse import Reusable
from datapipe.stream.bundle import Filler
from datapipe.stream.window import Shuffle, Window


class Stretch(NamedTuple):
    window: Window
    start: int
    stop: int


class Order(Reusable):
    def __init__(self, capacity: int, filler: Filler, arena: Arena, crew: Crew, task_rows: int) -> None:
        super().__init__(arena, capacity * filler.row_bytes)
        self.capacity, self._filler, self._crew, self._task_rows = capacity, filler, crew, task_rows
        self.bundle = filler.new(capacity, self._memory)
        self._note_own_views()
        self._shuffle: Shuffle | None = None  # That of all the calls, if they have the same.
        self.calls: list[Call] = []
        self.stretches: list[Stretch] = []  # Only a single batch is made of several.
        self.size = self.served = 0

    def fill(self, stretches: list[Stretch], size: int) -> None:
        window, first, stop = stretches[0]
        if window.shuffle is self._shuffle and size == self.size == stop - first:
            for call in self.calls:
                self._crew.again(call, (first,), urgent=True, keep=window)
                first += self._task_rows
        else:
            self._shuffle, self.calls, at = window.shuffle if len(stretches) == 1 else None, [], 0
            for window, start, stop in stretches:
                for first in range(start, stop, self._task_rows):
                    count = min(self._task_rows, stop - first)
                    given = self._filler.call(first, self.bundle, at, count, window.shuffle)
                    self.calls.append(self._crew.start(*given, urgent=True, keep=window))
                    at += count
        self.stretches, self.size, self.served = stretches, size, 0

    def wait(self) -> None:
        for call in self.calls:
            if (row := call.result()) >= 0:
                check_encoded(self.bundle.rows, row)
