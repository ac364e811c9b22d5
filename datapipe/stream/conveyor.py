"""A feed's pieces on their way through the workers."""

import functools
import itertools
from collections import deque
from collections.abc import Iterator

from datapipe.jit.crew import Crew
from datapipe.stream.express import Berth, Express
from datapipe.stream.pieces import PieceReader, Sifted
from datapipe.stream.plan import Task

_MOST_AWAITED = 8  # Each takes its memory from the start.


class Conveyor:
    """Pieces go by the express until it declines one; from then on, or without one, each is a job in Python.

    `ahead` of them are in hand beyond those that are awaited.
    """

    def __init__(
        self, tasks: Iterator[Task], reader: PieceReader, crew: Crew, ahead: int, express: Express | None
    ) -> None:
        self._tasks, self._ahead, self._express = tasks, ahead, express
        self._running: deque[Berth] = deque()
        tasks = itertools.chain(_recalled(self._running), tasks)
        self._jobs = crew.in_order((functools.partial(reader, task) for task in tasks), ahead)

    def take(self, wanted: int) -> Sifted:
        """The next piece. `wanted` guesses how many will be taken in a row, this one included."""
        if express := self._express:
            running, wanted = self._running, min(wanted, _MOST_AWAITED)
            while len(running) < self._ahead + wanted and (task := next(self._tasks, None)):
                running.append(express.start(task))
            if not running[0].call.done():
                running[min(wanted, len(running)) - 1].call.result()  # So as to wake only once.
            if sifted := express.finish(running[0]):
                running.popleft()
                return sifted
            self._express = None
        return next(self._jobs)


def _recalled(running: deque[Berth]) -> Iterator[Task]:
    while running:
        running[0].call.result()  # Until then the crew holds its memory.
        yield running.popleft().task
