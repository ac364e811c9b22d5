"""Using an object with memory again, along with its views and calls, which would cost the GIL to make anew."""

import sys
from collections import deque
from typing import TypeVar

from datapipe.jit.arena import Arena


class Reusable:
    """NumPy makes `_memory` the base of every view that comes from it, so its references count them."""

    def __init__(self, arena: Arena, size: int) -> None:
        self._memory = arena.take(size)
        self._own_views = 0

    def _note_own_views(self) -> None:
        self._own_views = sys.getrefcount(self._memory)

    def is_free(self) -> bool:
        """Whether no other view is alive."""
        return sys.getrefcount(self._memory) == self._own_views


_Thing = TypeVar("_Thing", bound=Reusable)


def take_free(lent: deque[_Thing]) -> _Thing | None:
    """Give `lent` a `maxlen`, which bounds the search. What drops out goes back to its arena in time."""
    for thing in lent:
        if thing.is_free():
            lent.remove(thing)
            return thing
    return None
