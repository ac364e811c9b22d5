"""The scorers of a run, as roles of either engine."""

import queue
import threading
from collections.abc import Callable
from typing import Any

from datapipe.board.record import Rows
from datapipe.cluster.interface import Engine, RoleLost
from datapipe.cluster.roles import Role
from datapipe.jobs.relabel.scorer import Scored, Scorer

_DEATHS_ALLOWED = 3  # In one task.


class Workers:
    """`count` threads can call `score` at once, and each then waits for a role of its own.

    The local engine runs a call on the thread that makes it, so there too the roles work side by side.
    """

    def __init__(self, engine: Engine, make: Callable[[], Scorer], count: int) -> None:
        self.count, self._engine, self._make = count, engine, make
        self._roles = [Role("scorer", 0, number) for number in range(count)]
        self._idle: queue.SimpleQueue[Role] = queue.SimpleQueue()
        self._lock, self._closed = threading.Lock(), False
        for role in self._roles:
            engine.start(role, make)
            self._idle.put(role)

    def settings(self) -> dict[str, Any]:
        return self._engine.call(self._roles[0], "settings").result()

    def score(self, rows: Rows) -> Scored:
        role, deaths = self._idle.get(), 0
        try:
            while True:
                try:
                    scores, restarts = self._engine.call(role, "score", rows).result()
                    return Scored(scores, restarts + deaths)
                except RoleLost:
                    deaths += 1
                    with self._lock:
                        if self._closed or deaths > _DEATHS_ALLOWED:
                            raise
                        self._engine.start(role, self._make)
        finally:
            self._idle.put(role)

    def close(self) -> None:
        """Calls that are under way then fail."""
        with self._lock:
            self._closed = True
        for role in self._roles:
            self._engine.kill(role)
