import threading
from concurrent.futures import CancelledError

import numpy as np
import pytest

from datapipe.jit.arena import Arena
from datapipe.threads import Workers


def test_urgent_jobs_go_first_and_each_kind_keeps_its_order():
    started, gate, order = threading.Event(), threading.Event(), []
    with Workers(1) as workers:
        workers.submit(lambda: started.set() or gate.wait())
        started.wait()
        jobs = [workers.submit(order.append, name, urgent=name.isupper()) for name in "aBcD"]
        gate.set()
        for job in jobs:
            job.result()
    assert order == list("BDac")


def test_shutting_down_cancels_what_has_not_begun():
    started, gate, workers = threading.Event(), threading.Event(), Workers(1)
    first, second = workers.submit(lambda: started.set() or gate.wait()), workers.submit(int)
    started.wait()
    workers.shutdown(wait=False)
    gate.set()
    assert first.result()
    for late in (second.result, lambda: workers.submit(int)):
        with pytest.raises(CancelledError):
            late()


def test_memory_passes_to_the_next_arena_only_once_no_view_of_it_is_alive():
    first = Arena("a test")
    view = first.take(1 << 20)[::2]
    address = view.ctypes.data
    first.release()
    other = Arena("a test").take(1 << 20)
    assert not np.shares_memory(view, other)
    del view
    assert Arena("a test").take(1 << 20).ctypes.data == address
