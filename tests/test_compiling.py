"""The compiler's short cuts change no result."""

import os
import random
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import datapipe as dp
from datapipe.jit.compile import inline, kernel

ROOT = Path(__file__).parents[1]
MEANWHILE = """
import functools, numpy as np
from datapipe.jit import cache, precompile
from datapipe.sampling.draws import draw_each, permuted
job, misses = functools.partial(permuted, 5, 0, 5), []
with precompile.compiling_meanwhile({helpers_job}):
    draw_each(0, np.arange(3))
cache.on_miss.set(lambda: misses.append(1))
print(sorted(job().tolist()), len(misses))
"""
SUBSAMPLE = "import datapipe as dp; print(dp.subsample([0, 0, 0, 1, 0, 1, 0, 0], [1, 1]))"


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
def test_a_second_process_compiles_meanwhile_or_else_is_not_missed(own_cache_folders, tmp_path, helpers_job, misses):
    done = run(MEANWHILE.format(helpers_job=helpers_job), tmp_path)
    assert done.stdout == f"[0, 1, 2, 3, 4] {misses}\n"
    assert done.stderr.count("compiling") == 1 and "Traceback" not in done.stderr


def test_damaged_entries_of_the_cache_are_compiled_again(own_cache_folders, tmp_path):
    sound, chance = run(SUBSAMPLE, tmp_path), random.Random(0)
    entries = sorted(tmp_path.glob("datapipe/*"))
    assert "compiling" in sound.stderr and len(entries) >= 3
    flipped, zeroed, cut = (bytearray(entry.read_bytes()) for entry in entries[:3])
    flipped[chance.randrange(len(flipped))] ^= 4
    zeroed[2000:6096] = bytes(4096)
    for entry, content in zip(entries, (flipped, zeroed, cut[:-1]), strict=False):
        entry.write_bytes(content)
    again, mended = run(SUBSAMPLE, tmp_path), run(SUBSAMPLE, tmp_path)
    assert again.stdout == mended.stdout == sound.stdout and "compiling" in again.stderr and not mended.stderr
    assert entries[0].read_bytes() != flipped


def test_entries_that_have_long_gone_unused_are_removed(own_cache_folders, tmp_path):
    (tmp_path / "datapipe").mkdir()
    old, recent, foreign = (tmp_path / "datapipe" / name for name in ("old.pickle", "recent.pickle", "notes.txt"))
    for path, days in ((old, 40), (recent, 20), (foreign, 40)):
        path.touch()
        os.utime(path, (time.time() - days * 86400,) * 2)
    run(SUBSAMPLE, tmp_path)
    assert (old.exists(), recent.exists(), foreign.exists()) == (False, True, True)


def test_the_quicker_compilers_folder_can_be_deleted(tmp_path):
    shutil.copytree(ROOT / "datapipe", tmp_path / "datapipe", ignore=shutil.ignore_patterns("quick", "__pycache__"))
    script = f"import sys; sys.path.insert(0, {str(tmp_path)!r}); {SUBSAMPLE}; print(dp.jit.compile.COMPILER)"
    assert run(script, tmp_path).stdout == f"{dp.subsample([0, 0, 0, 1, 0, 1, 0, 0], [1, 1])}\nnumba\n"
