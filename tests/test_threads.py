import contextlib
import itertools
import queue
import threading
import time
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


def test_a_thread_ends_though_another_has_cleared_away_the_job_that_woke_it():
    class SlowTickets(queue.SimpleQueue):
        def get(self):
            ticket = super().get()
            if ticket and not woken.is_set():
                woken.set()
                cleared.wait()
            return ticket

    woken, cleared, workers = threading.Event(), threading.Event(), Workers(2)
    workers._queue.tickets = SlowTickets()
    jobs = [workers.submit(int), workers.submit(int)]
    woken.wait()
    workers.shutdown(wait=False)
    for job in jobs:
        with contextlib.suppress(CancelledError):
            job.result()
    cleared.set()
    workers.join(20)
    assert not any(thread.is_alive() for thread in workers._threads)


def test_every_job_and_thread_ends_whenever_the_pool_is_shut_down():
    def submit_until_refused(workers, jobs):
        with contextlib.suppress(CancelledError):
            for number in itertools.count():
                jobs.append(workers.submit(int, urgent=number % 3 == 0))

    for trial in range(200):
        workers, jobs = Workers(4), []
        feeder = threading.Thread(target=submit_until_refused, args=(workers, jobs))
        feeder.start()
        time.sleep(trial * 1e-5)
        workers.shutdown(wait=False)
        feeder.join()
        workers.join(20)
        assert all(job.done() for job in jobs) and not any(thread.is_alive() for thread in workers._threads)
