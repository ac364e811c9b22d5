"""The thread that makes windows, one ahead of the batches."""

import queue
import threading
from collections.abc import Generator

from datapipe.jit.arena import Arena
from datapipe.stream.window import Window
from datapipe.threads import Workers

_GRACE_SECONDS = 0.5


class Supply:
    """Owns every thread of a stream. None of them knows the iterator, so dropping that can stop them."""

    def __init__(self, windows: Generator[Window | None, None, None], workers: Workers, arena: Arena) -> None:
        self._workers, self._arena = workers, arena
        self._made: queue.SimpleQueue[Window | BaseException | None] = queue.SimpleQueue()
        self._wanted: queue.SimpleQueue[bool] = queue.SimpleQueue()
        self._wanted.put(True)  # A window needs one to begin, and another to take its memory.
        self._held = False
        self._thread = threading.Thread(target=self._make, args=(windows,), name="datapipe-windows", daemon=True)
        self._thread.start()

    def _make(self, windows: Generator[Window | None, None, None]) -> None:
        try:
            for window in windows:
                if window:
                    self._made.put(window)
                del window
                if not self._wanted.get():
                    break
            self._made.put(None)
        except BaseException as error:
            self._made.put(error)
        finally:
            windows.close()

    @property
    def ready(self) -> bool:
        return not self._made.empty()

    def take(self) -> Window | BaseException | None:
        """Wait for the next window, or for the error or the end that comes in its place.

        The one after it is begun, but takes no memory until `go_on` or the next `take`.
        """
        self.go_on()
        made = self._made.get()
        self._wanted.put(True)
        self._held = True
        return made

    def go_on(self) -> None:
        if self._held:
            self._held = False
            self._wanted.put(True)

    def stop(self, *, wait: bool) -> None:
        """Waiting is bounded, since a thread may be stuck reading a pipe or in a user's rule."""
        self._wanted.put(False)
        self._workers.shutdown(wait=False)
        if wait:
            self._thread.join(_GRACE_SECONDS)
            self._workers.join(_GRACE_SECONDS)
        while self.ready:
            self._made.get()
        self._made.put(None)  # For a caller on another thread that is waiting in `take`.
        self._arena.release()
