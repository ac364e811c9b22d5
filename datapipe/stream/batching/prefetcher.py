"""The thread that makes windows, one ahead of the batches."""

import functools
import queue
import traceback
from collections.abc import Generator
from concurrent import futures

from datapipe.io.background import in_background
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import ThreadPool
from datapipe.stream.batching.window import Window

_GRACE_SECONDS = 0.5


class WindowPrefetcher:
    """Owns every thread of a stream. None of them knows the iterator, so dropping that can stop them.

    `windows` yields None when it has read the start of a window and is about to take memory for it, and then the
    window. It goes on from each only with a permit, so that no more than two windows are in memory.
    """

    def __init__(self, windows: Generator[Window | None, None, None], pool: ThreadPool, arena: Arena) -> None:
        self._pool, self._arena = pool, arena
        self._made: queue.SimpleQueue[Window | BaseException] = queue.SimpleQueue()
        self._permits: queue.SimpleQueue[bool] = queue.SimpleQueue()  # False stops the thread.
        self._permits.put(True)
        self._owes_permit = False
        self._making = in_background(functools.partial(self._make, windows), name="datapipe-windows")

    def _make(self, windows: Generator[Window | None, None, None]) -> None:
        try:
            for window in windows:
                if window:
                    self._made.put(window)
                del window
                if not self._permits.get():
                    break
            self._made.put(StopIteration())
        except futures.CancelledError as error:  # The stream has been closed.
            traceback.clear_frames(error.__traceback__)  # They hold windows, in a cycle that only the collector frees.
            self._made.put(StopIteration())
        except BaseException as error:
            self._made.put(error)
        finally:
            windows.close()

    @property
    def ready(self) -> bool:
        return not self._made.empty()

    def take(self) -> Window | BaseException:
        """Wait for the next window, or for the error or the StopIteration that comes in its place.

        The one after it is begun, but takes no memory until `allow_next` or the next `take`.
        """
        self.allow_next()
        made = self._made.get()
        self._permits.put(True)
        self._owes_permit = True
        return made

    def allow_next(self) -> None:
        if self._owes_permit:
            self._owes_permit = False
            self._permits.put(True)

    def stop(self, *, wait: bool) -> None:
        """Waiting is bounded, since a thread may be stuck reading a pipe or in a user's rule."""
        self._permits.put(False)
        self._pool.shutdown(wait=False)
        if wait:
            futures.wait([self._making], _GRACE_SECONDS)
            self._pool.join(_GRACE_SECONDS)
        while self.ready:
            self._made.get()
        self._made.put(StopIteration())  # For a caller on another thread that is waiting in `take`.
        self._arena.close()
