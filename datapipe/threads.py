"""Worker threads whose results are taken in the order of their tasks, so that their number cannot show."""

import atexit
import functools
import os
import queue
import sys
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, Generic, NoReturn, Protocol, Self, TypeVar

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


class Job(Generic[_Result]):
    """A call that a worker makes, and its outcome."""

    __slots__ = ("_call", "_error", "_pending", "_value")

    def __init__(self, call: Callable[[], _Result]) -> None:
        self._call: Callable[[], _Result] | None = call
        self._error: BaseException | None = None
        self._pending = threading.Lock()
        self._pending.acquire()

    def run(self) -> None:
        call, self._call = self._call, None
        try:
            if call is None:
                raise CancelledError
            self._value = call()
        except BaseException as error:
            self._error = error
        self._pending.release()

    def cancel(self) -> None:
        """It has no effect once the call has begun."""
        self._call = None

    def done(self) -> bool:
        return not self._pending.locked()

    def result(self) -> _Result:
        with self._pending:
            pass
        if self._error:
            raise self._error
        return self._value


class Tickets(Protocol):
    """What threads wait for: a true one for each job, and a false one to stop."""

    def put(self, ticket: bool, /) -> None: ...

    def get(self) -> bool: ...


class _Queue:
    def __init__(self, tickets: Tickets) -> None:
        self.jobs: deque[Job[Any]] = deque()
        self.tickets, self.stopped = tickets, threading.Event()

    def work(self) -> None:
        _worker.stopped = self.stopped
        while self.tickets.get():
            self._run_next()
        self.tickets.put(False)  # For the next thread.
        while self.jobs:
            self._run_next()

    def _run_next(self) -> None:
        try:
            job = self.jobs.popleft()
        except IndexError:  # A thread that is leaving has cancelled the rest.
            return
        if self.stopped.is_set():
            job.cancel()
        job.run()

    def stop(self) -> None:
        self.stopped.set()
        self.tickets.put(False)
        _switching.leave(id(self))


class _Switching:
    """Shortens Python's switch interval while any pool is open.

    A worker needs the GIL for a moment between kernels. While the caller runs Python code, it would wait the usual
    5 ms for each such moment, which is longer than its whole task.
    """

    def __init__(self) -> None:
        self._pools: set[int] = set()
        self._lock, self._usual = threading.RLock(), 0.0

    def enter(self, pool: int) -> None:
        with self._lock:
            if not self._pools:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, _SWITCH_SECONDS))
            self._pools.add(pool)

    def leave(self, pool: int) -> None:
        with self._lock:
            self._pools.discard(pool)
            if not self._pools:
                sys.setswitchinterval(self._usual)


_switching = _Switching()
_pools: "weakref.WeakSet[Workers]" = weakref.WeakSet()


class Workers:
    """A pool of threads. That of `concurrent.futures` runs far more Python code for each job, holding the GIL."""

    def __init__(self, threads: int, tickets: Tickets | None = None) -> None:
        self.threads = threads
        self._threads: list[threading.Thread] = []
        self._queue, self._starting = _Queue(tickets or queue.SimpleQueue()), threading.Lock()
        _switching.enter(id(self._queue))
        self._stop = weakref.finalize(self, self._queue.stop)
        _pools.add(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        # The collector may close a dropped generator on any thread, even one that holds a lock that joining needs.
        self.shutdown(wait=kind is not GeneratorExit)

    def submit(self, function: Callable[..., _Result], *arguments: Any) -> Job[_Result]:
        """Jobs begin in the order in which they come."""
        job = Job(functools.partial(function, *arguments) if arguments else function)
        self._queue.jobs.append(job)
        self._queue.tickets.put(True)
        self._see_to_work()
        return job

    def _see_to_work(self) -> None:
        """After queueing it: until `stopped` is set, what is queued is ahead of the ticket to stop."""
        if len(self._threads) < self.threads:
            self._start_thread()
        if self._queue.stopped.is_set():
            raise CancelledError

    def _start_thread(self) -> None:
        with self._starting:
            if len(self._threads) < self.threads:
                name = f"datapipe_{len(self._threads)}"
                thread = threading.Thread(target=self._queue.work, name=name, daemon=True)
                thread.start()
                self._threads.append(thread)

    def shutdown(self, wait: bool = True) -> None:
        """Jobs that have not begun are cancelled."""
        self._stop()
        if wait:
            for thread in self._threads:
                thread.join()

    def join(self, seconds: float) -> None:
        """After `shutdown(wait=False)`: wait for the threads, but no longer than this."""
        deadline = time.monotonic() + seconds
        for thread in self._threads:
            thread.join(max(deadline - time.monotonic(), 0))

    def in_order(self, tasks: Iterable[Callable[[], _Result]], ahead: int | None = None) -> Iterator[_Result]:
        """Run at most `ahead` tasks at a time. An error, also one from `tasks` itself, is raised in its turn."""
        ahead = ahead or self.threads + 1
        running: deque[Job[_Result]] = deque()
        try:
            for job in self._submit_each(tasks):
                running.append(job)
                del job  # A result that was handed on must not stay alive here.
                if len(running) > ahead:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
        finally:
            for job in running:
                job.cancel()

    def _submit_each(self, tasks: Iterable[Callable[[], _Result]]) -> Iterator[Job[_Result]]:
        try:
            yield from map(self.submit, tasks)
        except Exception as error:
            failed: Job[_Result] = Job(functools.partial(_raise, error))
            failed.run()
            yield failed


def _raise(error: Exception) -> NoReturn:
    raise error


@atexit.register
def _stop_all() -> None:
    """Let the kernels that are running end before the interpreter does."""
    for pool in list(_pools):
        pool.shutdown(wait=False)
        pool.join(1)
