import contextlib
import itertools
import queue
import sys
import threading
import time
import weakref
from concurrent.futures import CancelledError

import numpy as np
import pytest

from datapipe.jit.arena import Arena
from datapipe.jit.calls import Deferrable
from datapipe.jit.crew import WORKER, Crew
from datapipe.threads import Workers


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


def test_spare_memory_serves_a_size_down_to_half_its_own_but_no_other_use():
    arena = Arena()
    address = arena.take(4 << 20).ctypes.data
    assert arena.take(2 << 20).ctypes.data == address
    assert arena.take(1 << 20).ctypes.data != address
    assert arena.part("another use").take(4 << 20).ctypes.data != address


@pytest.mark.skipif(sys.platform != "linux", reason="other systems may keep the pages")
def test_memory_that_was_once_filled_much_further_is_given_back_without_a_copy():
    arena = Arena()
    first = arena.take(32 << 20)
    first[:] = 1
    arena.fit(first[: 20 << 20])
    del first
    second = arena.take(32 << 20)
    part = arena.fit(second[:9_000_001])
    assert np.shares_memory(part, second) and part.all() and not second[10 << 20 :].any()


def test_a_thread_ends_though_another_has_cleared_away_the_job_that_woke_it():
    class SlowTickets(queue.SimpleQueue):
        def get(self):
            ticket = super().get()
            if ticket and not woken.is_set():
                woken.set()
                cleared.wait()
            return ticket

    woken, cleared, workers = threading.Event(), threading.Event(), Workers(2, SlowTickets())
    jobs = [workers.submit(int), workers.submit(int)]
    woken.wait()
    workers.shutdown(wait=False)
    for job in jobs:
        with contextlib.suppress(CancelledError):
            job.result()
    cleared.set()
    workers.join(20)
    assert not any(thread.is_alive() for thread in workers._threads)


@Deferrable
def note(log, number):
    log[0] += 1
    log[log[0]] = number
    return 10 * number


def test_a_crew_makes_urgent_calls_then_jobs_then_other_calls_each_in_their_order():
    started, gate, log = threading.Event(), threading.Event(), np.zeros(7, np.int64)
    with Crew(1) as crew:
        crew.submit(lambda: started.set() or gate.wait())
        started.wait()
        work = []
        for number in (1, 2):
            work += crew.start(note, log, 4 + number), crew.submit(note, log, 2 + number)
            work.append(crew.start(note, log, number, urgent=True))
        assert not any(one.done() for one in work)
        gate.set()
        assert [one.result() for one in work] == [50, 30, 10, 60, 40, 20]
    assert log.tolist() == [6, 1, 2, 3, 4, 5, 6]


@Deferrable
def join_digits(first, second, third):
    return 100 * first + 10 * second + third


def test_a_call_is_made_again_with_other_first_arguments_and_learns_its_workers_number():
    with Crew(3) as crew:
        calls = [crew.start(join_digits, 7, 8, number) for number in range(10)]
        assert [call.result() for call in calls] == list(range(780, 790))
        for call in calls:
            crew.again(call, (WORKER, 5))
        assert all(call.result() - number in (50, 150, 250) for number, call in enumerate(calls))


def test_a_crew_keeps_a_dropped_calls_arrays_until_it_has_stopped():
    started, gate, log = threading.Event(), threading.Event(), np.zeros(2, np.int64)
    alive = weakref.ref(log)
    with Crew(1) as crew:
        crew.submit(lambda: started.set() or gate.wait())
        started.wait()
        crew.start(note, log, 1)
        del log
        assert alive() is not None
        gate.set()
    assert alive() is None


@pytest.mark.parametrize("pool", [Workers, Crew])
def test_all_work_and_every_thread_ends_whenever_the_pool_is_shut_down(pool):
    def give_until_refused(workers, work):
        with contextlib.suppress(CancelledError):
            for number in itertools.count():
                work.append(workers.submit(int))
                if pool is Crew:
                    work.append(workers.start(note, np.zeros(2, np.int64), 1, urgent=number % 2 == 0))

    note(np.zeros(2, np.int64), 1)
    for trial in range(200):
        workers, work = pool(4), []
        feeder = threading.Thread(target=give_until_refused, args=(workers, work))
        feeder.start()
        time.sleep(trial * 1e-5)
        workers.shutdown(wait=False)
        feeder.join()
        workers.join(20)
        assert all(one.done() for one in work) and not any(thread.is_alive() for thread in workers._threads)
