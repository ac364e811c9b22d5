"""Measure the whole default stream: scaling, its serial share, a busy consumer, start-up and memory.

python tools/bench_stream.py [FILE]
"""

import contextlib
import functools
import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from timing import best_seconds, binpack_parser, repeated

import datapipe as dp
from datapipe.formats.binpack import chunks, decode
from datapipe.io import local
from datapipe.stream.batching import filling
from datapipe.stream.matching import picking
from datapipe.stream.reading import span_filter

_BATCHES = 305  # A whole number of windows, near enough, since work comes in waves of one.
_WITHOUT_THE_GIL = [
    (local._DiskReader, "fill"),
    (chunks, "find_magic"),
    (decode, "guess_cuts"),
    (picking, "copy_picks"),
    (filling.BatchArrays, "fill"),  # This is one kernel call, and a few microseconds of Python.
]
_FIRST_BATCH = "import os, sys, datapipe as dp; next(dp.Stream(sys.argv[1]).open()); os._exit(0)"
_MEMORY = """
import itertools, sys, time, datapipe as dp
batches = dp.Stream(sys.argv[1]).open(threads=int(sys.argv[2]))
for batch in itertools.islice(batches, 3000): pass
for batch in itertools.islice(batches, 200): time.sleep(0.04)  # A slow consumer lets every queue fill.
print(next(1024 * int(line.split()[1]) for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""


def one_pass(path: Path, threads: int, holdout: float = 0) -> None:
    with dp.Stream(path, holdout=holdout).open(threads=threads, epochs=1) as batches:
        for _ in batches:
            pass


def median_gain(job: Callable[[], object], other: Callable[[], object], rounds: int) -> float:
    """A job's rate over another's, pair by pair. Where passes are long, each side's best would owe much to luck."""
    pairs = [best_seconds({"job": job, "other": other}, 0) for _ in range(2 * rounds + 1)]
    return statistics.median(pair["other"] / pair["job"] for pair in pairs)


def rank_costs(path: Path) -> dict[int, float]:
    """By the number of ranks."""

    def cost(world_size: int) -> float:
        start = time.process_time()
        with dp.Stream(path).open(threads=2, rank=world_size // 2, world_size=world_size) as batches:
            for _ in itertools.islice(batches, _BATCHES):
                pass
        return time.process_time() - start

    return {ranks: round(statistics.median(cost(ranks) / cost(1) for _ in range(3)), 2) for ranks in (13, 32, 96)}


def busy_pace(path: Path, rounds: int) -> float:
    """The rate with Python work in the loop for 70% of a batch's time, over the rate with none.

    There is one worker, so that it and the loop have a core each, and only the GIL can slow them.
    """
    with dp.Stream(path).open(threads=1) as batches:

        def take(work: float) -> None:
            for _ in itertools.islice(batches, _BATCHES):
                spin(work)

        each = best_seconds({"idle": functools.partial(take, 0)}, 1)["idle"] / _BATCHES
        return median_gain(functools.partial(take, 0.7 * each), functools.partial(take, 0), rounds)


def spin(seconds: float) -> None:
    """Run Python code, which never gives up the GIL by itself."""
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for _ in range(200):
            pass


@contextlib.contextmanager
def parallel_seconds() -> Iterator[list[float]]:
    """Collect the processor time spent without the GIL: in the workers' kernels, and in reading the file."""
    spent: list[float] = []

    def timed(function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any) -> Any:
            start = time.thread_time()
            result = function(*arguments)
            spent.append(time.thread_time() - start)
            return result

        return functools.update_wrapper(call, function)

    with contextlib.ExitStack() as patches:
        for owner, name in _WITHOUT_THE_GIL:
            patches.enter_context(mock.patch.object(owner, name, timed(getattr(owner, name))))
        kernel_for = span_filter.survivor_kernel
        patches.enter_context(mock.patch.object(span_filter, "survivor_kernel", lambda one: timed(kernel_for(one))))
        yield spent


def serial_share(path: Path) -> float:
    """All other processor time counts as serial, though some is the system's work of waking threads."""
    with parallel_seconds() as spent:
        start = time.process_time()
        one_pass(path, 1)
        return 1 - sum(spent) / (time.process_time() - start)


def python(*arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stdout


def main() -> None:
    arguments = binpack_parser(__doc__).parse_args()
    with repeated(arguments.file, 96) as path, repeated(arguments.file, 960) as larger:
        one_pass(path, 2)
        passes = {threads: functools.partial(one_pass, path, threads) for threads in (1, 2, 32)}
        for many, few in ((2, 1), (32, 2)):
            print(f"{many} threads against {few}: {median_gain(passes[many], passes[few], arguments.rounds):.2f}")
        with_holdout = functools.partial(one_pass, path, 2, 0.02)
        print(f"a holdout against none: {median_gain(with_holdout, passes[2], arguments.rounds):.2f}")
        print(f"processor time of a rank's batches against a single stream's: {rank_costs(path)}")
        serial = statistics.median(serial_share(path) for _ in range(arguments.rounds))
        print(f"serial share: {serial:.2%}, which allows 32 cores {1 / (serial + (1 - serial) / 32):.1f} times one")

        print(f"pace while the caller runs Python 70% of the time: {busy_pace(path, arguments.rounds):.2f}")

        starts = {
            "datapipe --help": functools.partial(python, "-m", "datapipe", "--help"),
            "first batch": functools.partial(python, "-c", _FIRST_BATCH, path),
            "first batch, ten times the data": functools.partial(python, "-c", _FIRST_BATCH, larger),
        }
        for name, took in best_seconds(starts, 3).items():
            print(f"{name}: {took:.2f} s")
        with tempfile.TemporaryDirectory() as cache:
            start = time.perf_counter()
            python("-c", _FIRST_BATCH, path, NUMBA_CACHE_DIR=cache)
            print(f"first batch ever, compiling: {time.perf_counter() - start:.1f} s")

        if sys.platform == "linux":
            for name, file, threads in (("", path, 2), (", ten times the data", larger, 2), ("", larger, 32)):
                print(f"peak memory, {threads} threads{name}: {int(python('-c', _MEMORY, file, threads)) / 1e6:.0f} MB")
            with tempfile.TemporaryDirectory() as cache:
                peak = int(python("-c", _MEMORY, path, 2, NUMBA_CACHE_DIR=cache))
                print(f"peak memory, 2 threads, in the run that compiles: {peak / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
