"""The compiler's short cuts change no result."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from datapipe.jit.compile import inline, kernel
from datapipe.threads import thread_count

ROOT = Path(__file__).parents[1]
HEAD_START = """
import functools, numpy as np
from datapipe.jit import aside, cache
from datapipe.sampling.draws import draw_each, permuted
job, misses = functools.partial(permuted, 5, 0, 5), []
with aside.head_start({helpers_job}):
    draw_each(0, np.arange(3))
cache.on_miss.set(lambda: misses.append(1))
print(sorted(job().tolist()), len(misses))
"""


@kernel
def extremes(first, second):
    return min(first[0], second[0]), max(first[0], second[0])


@pytest.mark.parametrize("pair", [(-3, 2), (2.5, -1.5), (np.uint8(200), -1), (np.uint8(200), np.uint8(3)), (2, 2.5)])
def test_min_and_max_are_pythons(pair):
    assert extremes(*(np.array([value]) for value in pair)) == (min(pair), max(pair))


@inline
def halves(number):
    return number >> 1, number & 1 == 0


@kernel
def wander(number):
    """Its variables are set once or often, in branches and in loops, and used far from there."""
    start, steps = number, 0
    while number != 1:
        half, even = halves(number)
        if steps and not even:
            last_odd = number
        number = half if even else 3 * number + 1
        steps += 1
        if number > 100 * start:
            return -steps
    return steps * last_odd + start


def test_variables_keep_their_values_through_branches_and_loops():
    numbers = range(3, 300, 4)
    assert [wander(number) for number in numbers] == [wander.py_func(number) for number in numbers]


def run(script, cache, **environment):
    options = {"cwd": ROOT, "env": os.environ | {"NUMBA_CACHE_DIR": str(cache)} | environment}
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, **options)


def test_a_failed_test_of_bounds_in_a_part_reaches_the_caller(tmp_path):
    script = "import numpy as np; from datapipe.sampling.select import select; one = np.ones(2, np.int64)\n"
    done = run(script + "select(np.zeros(2, np.int32), one, one[:1], 0)", tmp_path, NUMBA_BOUNDSCHECK="1")
    assert "IndexError" in done.stderr


@pytest.mark.parametrize(("helpers_job", "misses"), [("job", 0), ("functools.partial(int, 'fails')", 1)])
def test_a_second_process_compiles_meanwhile_or_else_is_not_missed(tmp_path, helpers_job, misses):
    done = run(HEAD_START.format(helpers_job=helpers_job), tmp_path)
    assert done.stdout == f"[0, 1, 2, 3, 4] {misses}\n"
    assert done.stderr.count("compiling") == 1 and "Traceback" not in done.stderr


@pytest.mark.skipif(thread_count(None) < 2, reason="needs two cores")
def test_a_first_stream_leaves_the_later_stages_to_that_process(tmp_path):
    script = (
        "import datapipe as dp; from datapipe.jit.cache import KernelCache; save = KernelCache.save_overload\n"
        "KernelCache.save_overload = lambda cache, *given: print(cache._name) or save(cache, *given)\n"
        "next(dp.Stream(dp.sample_path()).open())"
    )
    assert run(script, tmp_path).stdout.split() == ["sift_runs", "_make_now", "_find_magic"]
