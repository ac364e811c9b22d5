"""Workers that make compiled calls one after another, without coming back to Python or taking the GIL.

Python code that runs just after a kernel finds the caches cold, and takes ten times as long as the second time.
So one thread starts many calls in a row, and workers come back only for jobs in Python.
"""

import functools
import itertools
import os
import threading
import weakref
from concurrent.futures import CancelledError
from typing import Any

import numpy as np

from datapipe.jit.calls import ARGUMENTS, CANCELLED, NEXT, PENDING, STATE, WAITER, Deferrable, make_call, result_of
from datapipe.jit.compile import Int64Array, brief_kernel, inline, kernel
from datapipe.jit.locks import acquire, free_lock, new_lock, release, try_acquire
from datapipe.jit.memory import address_of, load_at, store_at
from datapipe.threads import Workers

# A queue is an array of int64s. The mutex guards it and its calls' states.
# The gate is free while there is work and no worker is taking some; idle workers wait there.
_MUTEX, _GATE, _WORK, _TICKETS, _STOPPED = range(5)
_URGENT, _OTHERS = 5, 7  # Two lines of calls, each with the addresses of its first and its last.
_QUEUE_WORDS = 9
_ENDLESS = 1 << 40
WORKER = -1 << 63
"""As a call's first argument, it becomes the number of the worker that makes the call, from 0."""
_PATIENCE = 250_000  # Microseconds, after which Ctrl-C is noticed even where it does not interrupt a wait.


@brief_kernel
def _open(queue: Int64Array) -> None:
    queue[_MUTEX], queue[_GATE] = new_lock(), new_lock()
    acquire(queue[_GATE])


@brief_kernel
def _close(queue: Int64Array) -> None:
    free_lock(queue[_MUTEX])
    free_lock(queue[_GATE])


@brief_kernel
def _post(queue: Int64Array, place: int, call: Int64Array) -> None:
    """Add a call to a line; or else add a ticket, or the order to stop."""
    acquire(queue[_MUTEX])
    if place < _URGENT:
        queue[place] += 1
    else:
        call[STATE // 8], call[NEXT // 8] = PENDING, 0
        if queue[place]:
            store_at(queue[place + 1] + NEXT, address_of(call, 0))
        else:
            queue[place] = address_of(call, 0)
        queue[place + 1] = address_of(call, 0)
    if not queue[_WORK]:
        release(queue[_GATE])
    queue[_WORK] += _ENDLESS if place == _STOPPED else 1
    release(queue[_MUTEX])


@inline
def _take(queue: Int64Array) -> tuple[int, bool]:
    """Wait for work. Return a call, or 0 for a ticket or the end; and whether the queue has been stopped."""
    acquire(queue[_GATE])
    acquire(queue[_MUTEX])
    call, stopped = 0, queue[_STOPPED] != 0
    line = _URGENT if queue[_URGENT] else _OTHERS
    if line == _OTHERS and queue[_TICKETS] and not stopped:
        queue[_TICKETS] -= 1
    elif queue[line]:
        call = queue[line]
        queue[line] = load_at(call + NEXT)
    queue[_WORK] -= 1
    if queue[_WORK]:
        release(queue[_GATE])
    release(queue[_MUTEX])
    return call, stopped


@kernel
def _serve(queue: Int64Array, worker: int) -> bool:
    """Make calls until a ticket is due, or until the queue has been stopped and its calls cancelled."""
    while True:
        call, stopped = _take(queue)
        if not call:
            return not stopped
        if load_at(call + ARGUMENTS) == WORKER:
            store_at(call + ARGUMENTS, worker)
        state = CANCELLED if stopped else make_call(call)
        acquire(queue[_MUTEX])
        store_at(call + STATE, state)
        if load_at(call + WAITER):
            release(load_at(call + WAITER))
        release(queue[_MUTEX])


@inline
def _watch(queue: Int64Array, call: Int64Array, waiter: int) -> int:
    """Name the lock to release when the call ends, and return its state."""
    acquire(queue[_MUTEX])
    call[WAITER // 8], state = waiter, call[STATE // 8]
    release(queue[_MUTEX])
    return state


@kernel
def _wait(queue: Int64Array, call: Int64Array) -> int:
    waiter = new_lock()
    acquire(waiter)
    if _watch(queue, call, waiter) == PENDING:
        try_acquire(waiter, _PATIENCE)
    state = _watch(queue, call, 0)
    free_lock(waiter)
    return state


@brief_kernel
def _state(queue: Int64Array, call: Int64Array) -> int:
    acquire(queue[_MUTEX])
    state = call[STATE // 8]
    release(queue[_MUTEX])
    return state


class _Tickets:
    """A pool's tickets, for which a worker waits by making calls. It keeps this, and so the calls' memory, alive."""

    def __init__(self) -> None:
        self.queue, self._process = np.zeros(_QUEUE_WORDS, np.int64), os.getpid()
        self.held: dict[int, tuple[Int64Array, object, object]] = {}  # Calls by their id, with what they need.
        self._numbers, self._thread = itertools.count(), threading.local()
        _open(self.queue)
        weakref.finalize(self, _close, self.queue).atexit = False

    def put(self, ticket: bool) -> None:
        if os.getpid() == self._process:  # A forked child has no workers, and may find the mutex taken for good.
            _post(self.queue, _TICKETS if ticket else _STOPPED, self.queue)

    def get(self) -> bool:
        if not hasattr(self._thread, "number"):
            self._thread.number = next(self._numbers)
        if _serve(self.queue, self._thread.number):
            return True
        for call, *_ in self.held.copy().values():
            if _state(self.queue, call) != PENDING:
                self.held.pop(id(call), None)
        return False


class Call:
    """Only one thread may wait for it at a time."""

    __slots__ = ("_arguments", "_call", "_tickets")

    def __init__(self, call: Int64Array, arguments: object, tickets: _Tickets) -> None:
        self._call, self._arguments, self._tickets = call, arguments, tickets

    def done(self) -> bool:
        return _state(self._tickets.queue, self._call) != PENDING

    def result(self) -> int:
        """Wait for it. The crew then lets go of it."""
        queue, call = self._tickets.queue, self._call
        state = _state(queue, call)
        while state == PENDING:
            state = _wait(queue, call)
        self._tickets.held.pop(id(call), None)
        if state == CANCELLED:
            raise CancelledError
        return result_of(call, state)


@functools.cache
def _compile() -> None:
    tickets, ended = _Tickets(), np.full(WAITER, CANCELLED, np.int64)
    tickets.put(False)
    tickets.get()
    _state(tickets.queue, ended)
    _wait(tickets.queue, ended)


class Crew(Workers):
    """Urgent calls begin first, then jobs in Python, then the other calls; each kind in the order in which it comes."""

    def __init__(self, threads: int) -> None:
        _compile()
        self._tickets = _Tickets()
        super().__init__(threads, self._tickets)

    @property
    def has_backlog(self) -> bool:
        """Whether calls that are not urgent were waiting a moment ago."""
        return bool(self._tickets.queue.item(_OTHERS))

    def start(self, function: Deferrable, *arguments: Any, urgent: bool = False, keep: object = None) -> Call:
        """The arguments and `keep` stay alive until the call's result has been taken, or the crew has stopped."""
        call = Call(function.written(arguments), arguments, self._tickets)
        self._queue_call(call, urgent, keep)
        return call

    def again(self, call: Call, first: tuple[int, ...], *, urgent: bool = False, keep: object = None) -> None:
        """Start a call whose result has been taken once more, with other integers as its first arguments."""
        for at, value in enumerate(first, ARGUMENTS // 8):
            call._call[at] = value
        self._queue_call(call, urgent, keep)

    def _queue_call(self, call: Call, urgent: bool, keep: object) -> None:
        self._tickets.held[id(call._call)] = call._call, call._arguments, keep
        _post(self._tickets.queue, _URGENT if urgent else _OTHERS, call._call)
        self._see_to_work()
