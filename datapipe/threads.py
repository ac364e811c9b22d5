"""Worker threads whose results are taken in the order of their tasks, so that their number cannot show."""

import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import TypeVar

from datapipe.checks import whole_number

_Result = TypeVar("_Result")

MAX_THREADS = 1024
_SWITCH_SECONDS = 5e-5
_worker = threading.local()


def thread_count(threads: int | None) -> int:
    """The number asked for, or one for each core that this process may use."""
    if threads is not None:
        return whole_number("threads", threads, 1, MAX_THREADS)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def give_up_if_stopped() -> None:
    """For a task that may have waited long: raise if its pool has been shut down meanwhile."""
    if hasattr(_worker, "stopped") and _worker.stopped.is_set():
        raise CancelledError


class Workers(ThreadPoolExecutor):
    """A pool that shortens Python's switch interval while it is open.

    A worker needs the GIL for a moment between kernels. While the caller runs Python code, it would wait the usual
    5 ms for each such moment, which is longer than its whole task.
    """

    _open: set[int] = set()  # noqa: RUF012
    _lock = threading.RLock()
    _usual_interval = 0.0

    def __init__(self, threads: int) -> None:
        self._stopped = threading.Event()
        super().__init__(threads, "datapipe", setattr, (_worker, "stopped", self._stopped))
        self.threads = threads
        with Workers._lock:
            if not Workers._open:
                Workers._usual_interval = sys.getswitchinterval()
                sys.setswitchinterval(min(Workers._usual_interval, _SWITCH_SECONDS))
            Workers._open.add(id(self))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        self._stopped.set()
        with Workers._lock:
            if Workers._open == {id(self)}:
                sys.setswitchinterval(Workers._usual_interval)
            Workers._open.discard(id(self))
        super().shutdown(wait, cancel_futures=cancel_futures)

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # The collector may close a dropped generator on any thread, even one that holds a lock that joining needs.
        self.shutdown(wait=kind is not GeneratorExit)

    def join(self, seconds: float) -> None:
        """After `shutdown(wait=False)`: wait for the threads, but no longer than this."""
        deadline = time.monotonic() + seconds
        for thread in list(self._threads):
            thread.join(max(deadline - time.monotonic(), 0))

    def in_order(self, tasks: Iterable[Callable[[], _Result]], ahead: int | None = None) -> Iterator[_Result]:
        """Run at most `ahead` tasks at a time. An error, also one from `tasks` itself, is raised in its turn."""
        ahead = ahead or self.threads + 1
        running: deque[Future[_Result]] = deque()
        futures = self._submit_each(tasks)
        try:
            for future in futures:
                running.append(future)
                del future  # A result that was handed on must not stay alive here.
                if len(running) > ahead:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for future in running:
                future.cancel()

    def _submit_each(self, tasks: Iterable[Callable[[], _Result]]) -> Iterator[Future[_Result]]:
        try:
            yield from map(self.submit, tasks)
        except Exception as error:
            failed: Future[_Result] = Future()
            failed.set_exception(error)
            yield failed
