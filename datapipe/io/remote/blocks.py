"""A remote file's blocks, each fetched once and kept in memory until the segments that need it have been cut out."""

import functools
import itertools
import os
import threading
import weakref
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future

from datapipe.io.background import in_background, result_of
from datapipe.io.remote.cache import BLOCK_BYTES

_MOST_KEPT = 320  # Blocks, of all the files of a process. A stream holds about five for each of its 64 tracks.
_MARGIN = 1 << 16  # The segments that come this near to a block may read it too.
_serials = itertools.count()


class _Order:
    """The blocks that a process keeps, oldest first. Its lock guards every `Blocks` too."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.owners: dict[tuple[int, int], weakref.ref[Blocks]] = {}  # By the owner's serial and the block's number.


@functools.cache
def _order_of(process: int) -> _Order:
    """A forked child gets its own, with a lock that nobody holds."""
    return _Order()


def block_numbers(start: int, end: int) -> range:
    return range(start // BLOCK_BYTES, -(-end // BLOCK_BYTES)) if start < end else range(0)


class Blocks:
    def __init__(self, size: int, load: Callable[[int], bytes]) -> None:
        """`load` gives a block by its number."""
        self._size, self._load = size, load
        self._serial, self._order = next(_serials), _order_of(os.getpid())
        self._kept: dict[int, Future[bytes]] = {}
        self._used = Counter[int]()  # For each block, how much of it and of its margins has been released.

    def start(self, number: int) -> Future[bytes]:
        """Begin to fetch a block, unless it is here or on its way."""
        with self._order.lock:
            if number in self._kept:
                return self._kept[number]
            block = self._kept[number] = Future()
            owners = self._order.owners
            owners[self._serial, number] = weakref.ref(self)
            if len(owners) > _MOST_KEPT:
                oldest = next(iter(owners))
                if owner := owners.pop(oldest)():
                    del owner._kept[oldest[1]]
        return in_background(functools.partial(self._load, number), block)

    def get(self, number: int) -> bytes:
        try:
            return result_of(self.start(number))
        except BaseException:
            self.drop(number)  # So that a later read tries again.
            raise

    def drop(self, number: int) -> None:
        with self._order.lock:
            self._kept.pop(number, None)
            self._order.owners.pop((self._serial, number), None)

    def release(self, start: int, end: int) -> None:
        """Drop each block once all the bytes in it and in its margins have been released."""
        for number in block_numbers(max(start - _MARGIN, 0), min(end + _MARGIN, self._size)):
            low, high = max(number * BLOCK_BYTES - _MARGIN, 0), min((number + 1) * BLOCK_BYTES + _MARGIN, self._size)
            with self._order.lock:
                self._used[number] += min(end, high) - max(start, low)
                if self._used[number] < high - low:
                    continue
                del self._used[number]
            self.drop(number)
