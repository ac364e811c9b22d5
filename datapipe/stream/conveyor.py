"""A feed's pieces on their way through the workers, which are given many at a time."""

import functools
import itertools
from collections import deque
from collections.abc import Iterator

from datapipe.formats.base import Piece
from datapipe.jit.crew import Crew
from datapipe.stream.pieces import PieceReader, Sifted
from datapipe.stream.plan import Task
from datapipe.stream.sift import Sifting

_LOADED_TOGETHER = 6
_MOST_AWAITED = 8  # Each takes its memory from the start.


def _load(tasks: list[Task]) -> deque[tuple[Task, Piece | Exception]]:
    """An error takes its piece's place, to be raised in its turn."""
    loaded: deque[tuple[Task, Piece | Exception]] = deque()
    for task in tasks:
        try:
            loaded.append((task, task.load()))
        except Exception as error:
            loaded.append((task, error))
            break
    return loaded


class Conveyor:
    """Each piece is a job in Python. `ahead` of them are in hand beyond the one that is awaited."""

    def __init__(self, tasks: Iterator[Task], reader: PieceReader, crew: Crew, ahead: int) -> None:
        self._coming = crew.in_order((functools.partial(reader, task) for task in tasks), ahead)

    def take(self, wanted: int) -> Sifted:
        """The next piece. `wanted` guesses how many will be taken in a row, this one included."""
        return next(self._coming)


class CompiledConveyor(Conveyor):
    """For pieces that one kernel takes from bytes to survivors. Python runs once for several of them."""

    def __init__(self, tasks: Iterator[Task], reader: PieceReader, crew: Crew, ahead: int) -> None:
        self._reader, self._crew, self._ahead = reader, crew, ahead
        groups = iter(lambda: list(itertools.islice(tasks, _LOADED_TOGETHER)), [])
        loads = crew.in_order((functools.partial(_load, group) for group in groups), -(-ahead // 3))
        self._loaded = (group.popleft() for group in loads for _ in range(len(group)))
        self._running: deque[tuple[Task, Sifting | Exception]] = deque()

    def take(self, wanted: int) -> Sifted:
        running, wanted = self._running, min(wanted, _MOST_AWAITED)
        for task, piece in itertools.islice(self._loaded, max(self._ahead + wanted - len(running), 0)):
            running.append((task, piece if isinstance(piece, Exception) else self._reader.start(task, piece)))
        task, first = running[0]
        if isinstance(first, Exception):
            raise first
        last = running[min(wanted, len(running)) - 1][1]
        if isinstance(last, Sifting) and not first.call.done():
            last.call.result()
        running.popleft()
        return self._reader.finish(task, first)
