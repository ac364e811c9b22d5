"""Where a dataset is in its stream. A DataLoader's worker has only a copy of the dataset, so it says so in a file."""

import contextlib
import json
import multiprocessing
import os
import secrets
import tempfile
import weakref
from typing import Any, NamedTuple


class Mark(NamedTuple):
    """A place in a pass: `skip` batches after a stream's state, or after its start."""

    step: int
    stream: dict[str, Any] | None
    skip: int = 0


class Trail(NamedTuple):
    marks: list[Mark]  # The last is where reading has got to.
    loaded: bool = False  # From a state dict, so the next pass finishes the one that was cut off.
    worker_began: int | None = None  # The step, if a worker is reading and so is ahead of the training loop.

    def at(self, step: int) -> Mark | None:
        """None if the marks do not reach it."""
        if not self.marks[0].step <= step <= self.marks[-1].step:
            return None
        mark = next(mark for mark in reversed(self.marks) if mark.step <= step)
        return Mark(step, mark.stream, mark.skip + step - mark.step)


def _remove(stem: str) -> None:
    for suffix in ("", ".new"):
        with contextlib.suppress(FileNotFoundError):
            os.remove(f"{stem}-{os.getpid()}{suffix}")


class Bookmark:
    """A trail that a process shares with its workers. There is a file only once a worker has written.

    The file's name has the id of that process, so ranks that were all started with one dataset stay apart.
    """

    def __init__(self, trail: Trail, stem: str | None = None) -> None:
        self._trail = trail
        self._stem = stem or os.path.join(tempfile.gettempdir(), f"datapipe-{secrets.token_hex(16)}")
        weakref.finalize(self, _remove, self._stem)

    def __reduce__(self) -> tuple[Any, ...]:
        """Only a process that is being started goes on sharing; any other copy is on its own."""
        starting = multiprocessing.context.get_spawning_popen() is not None
        return Bookmark, (self.read(in_worker=False), self._stem if starting else None)

    def _path(self, in_worker: bool) -> str:
        parent = multiprocessing.parent_process()
        return f"{self._stem}-{parent.pid if parent and in_worker else os.getpid()}"

    def read(self, *, in_worker: bool) -> Trail:
        try:
            with open(self._path(in_worker), "rb") as file:
                marks, *rest = json.load(file)
        except FileNotFoundError:
            return self._trail
        return Trail([Mark(*mark) for mark in marks], *rest)

    def write(self, trail: Trail, *, in_worker: bool) -> None:
        self._trail, path = trail, self._path(in_worker)
        if in_worker or os.path.exists(path):
            with open(f"{path}.new", "w") as file:  # Once a batch, so without waiting for the disk.
                file.write(json.dumps(trail))
            os.replace(file.name, path)
