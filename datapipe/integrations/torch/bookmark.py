"""Where a dataset is in its stream. A DataLoader's worker has only a copy of the dataset, so it says so in a file."""

from typing import Any, NamedTuple

from datapipe.integrations.worker_files import WorkerFiles

_NAME = "history"


class PassPlace(NamedTuple):
    """A step of a pass. It is `skip` batches after a stream's state, or after the stream's start."""

    step: int
    stream: dict[str, Any] | None
    skip: int = 0


class History(NamedTuple):
    """The latest places of a pass."""

    places: list[PassPlace]  # The last is where reading has got to.
    loaded: bool = False  # From a state dict, so the next pass finishes the one that was cut off.
    worker_began: int | None = None  # The step, if a worker is reading and so is ahead of the training loop.

    def at(self, step: int) -> PassPlace | None:
        """None if the places do not reach it."""
        if not self.places[0].step <= step <= self.places[-1].step:
            return None
        place = next(place for place in reversed(self.places) if place.step <= step)
        return PassPlace(step, place.stream, place.skip + step - place.step)


class Bookmark:
    """A history that a process shares with its workers. There is a file only once a worker has written."""

    def __init__(self, history: History, files: WorkerFiles | None = None) -> None:
        self._history, self._files = history, files or WorkerFiles()

    def __reduce__(self) -> tuple[Any, ...]:
        return Bookmark, (self.read(in_worker=False), self._files)

    def read(self, *, in_worker: bool) -> History:
        written = self._files.read(_NAME, in_worker=in_worker)
        if written is None:
            return self._history
        places, *rest = written
        return History([PassPlace(*place) for place in places], *rest)

    def write(self, history: History, *, in_worker: bool) -> None:
        self._history = history
        if in_worker or self._files.read(_NAME, in_worker=False) is not None:
            self._files.write(_NAME, history, in_worker=in_worker)
