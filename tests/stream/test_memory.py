"""The stream is a good guest in its user's process."""

import subprocess
import sys

import pytest

from tests.platforms import needs_resident_memory

START = """
import itertools, sys, time, datapipe as dp
def megabytes(field="VmRSS"):
    return next(int(line.split()[1]) * 1024 // 10**6 for line in open("/proc/self/status") if line.startswith(field))
stream = dp.Stream(sys.argv[1])
"""


@pytest.fixture(scope="module")
def run_script(reference, tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "a.binpack"
    path.write_bytes(reference.read_bytes() * 96)

    def run(script):
        done = subprocess.run([sys.executable, "-c", START + script, path], capture_output=True, text=True, check=True)
        return [int(word) for word in done.stdout.split()], done.stderr

    run("next(stream.open())")  # Compiling takes memory of its own.
    return run


@needs_resident_memory
def test_two_threads_take_under_500_megabytes_however_slow_the_caller(run_script):
    (peak,), _ = run_script(
        "batches = stream.open(threads=2)\n"
        "for batch in itertools.islice(batches, 700): pass\n"
        "for batch in itertools.islice(batches, 130): time.sleep(0.02)\n"
        "print(megabytes('VmHWM'))"
    )
    assert peak < 500


@needs_resident_memory
def test_a_closed_stream_keeps_no_memory_and_a_small_field_holds_only_its_own(run_script):
    (before, after), _ = run_script(
        "print(megabytes())\n"
        "with stream.open(threads=2) as batches:\n"
        "    scores = [batch.score for batch in itertools.islice(batches, 300)]\n"
        "print(megabytes())"
    )
    assert after - before < 120  # The scores take 20, and the kernels' code about 50.


def test_a_batch_that_is_alive_at_exit_prints_nothing(run_script):
    assert run_script("with stream.open() as batches: batch = next(batches)\nsys.kept = batch")[1] == ""
