"""Calls that mostly wait, as for a server. Each has a thread of its own, so that none keeps a worker from its core."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from datapipe.runtime.pool import give_up_if_stopped

_Result = TypeVar("_Result")

POLL_SECONDS = 0.1


def in_background(
    call: Callable[[], _Result], outcome: Future[_Result] | None = None, *, name: str = "background read"
) -> Future[_Result]:
    """The thread does not hold up the program's exit, as those of `concurrent.futures` would."""
    future = outcome or Future()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=name, daemon=True).start()
    return future


def result_of(future: Future[_Result]) -> _Result:
    """Wait for it. A worker stops waiting when its pool is shut down."""
    while not (future.done() or wait([future], POLL_SECONDS).done):
        give_up_if_stopped()
    return future.result()
