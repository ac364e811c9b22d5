import gc
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path
from unittest import mock

import numba
import pytest

from datapipe.cli.main import main
from datapipe.jit.cache import KernelCache
from datapipe.jit.compile import signature
from tests.platforms import pytest_make_collect_report, pytest_runtest_makereport  # noqa: F401

# A shell's background job ignores Ctrl-C, and so would the programs that tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def data():
    """The folder of reference data, which is not part of this project."""
    folder = os.environ.get("DATAPIPE_TEST_DATA")
    if folder and Path(folder, "reference").is_dir():
        return Path(folder)
    reason = "needs the reference data: set DATAPIPE_TEST_DATA to its folder"
    return pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)


@pytest.fixture(scope="session")
def reference(data):
    """434,921 real training positions in one chunk."""
    return data / "reference/nnue-pytorch-small.binpack"


@pytest.fixture(scope="session")
def stockfish():
    path = shutil.which("stockfish") or shutil.which("stockfish", path="/usr/games")
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Stockfish, as from Debian's package")


@pytest.fixture(scope="session")
def own_cache_folders():
    """For a test that gives a new process a kernel cache of its own. An emulator's Python may start from a script."""
    asked = [sys.executable, "-c", "import os; print(os.environ['NUMBA_CACHE_DIR'])"]
    if subprocess.check_output(asked, env=os.environ | {"NUMBA_CACHE_DIR": "ours"}, text=True).strip() != "ours":
        pytest.skip("the script that starts this Python overrides NUMBA_CACHE_DIR")


@pytest.fixture
def command(capsys):
    """Run `datapipe ...` in this process; give its exit status, standard output and standard error."""

    def run(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


@pytest.fixture(autouse=True, scope="module")
def no_thread_outlives_its_tests():
    yield
    gc.collect()
    ours = [thread for thread in threading.enumerate() if thread.name.startswith("datapipe")]
    for thread in ours:
        thread.join(20)
    assert not [thread for thread in ours if thread.is_alive()]


@pytest.fixture(autouse=True, scope="module")
def kernels_are_compiled_as_declared_and_not_by_workers():
    """Numba would compile a kernel for any other types too, and on any thread, which a fork cannot survive."""
    faults, load = [], KernelCache.load_overload

    def writable(types):
        return tuple(one.copy(readonly=False) if isinstance(one, numba.types.Array) else one for one in types)

    def watched(cache, types, context):
        function = cache.function
        if threading.current_thread().name.startswith("datapipe"):
            faults.append(f"{function.__qualname__} was compiled on a worker")
        if function.__module__.startswith("datapipe") and writable(types) != signature(function):
            faults.append(f"{function.__module__}.{function.__qualname__} was called with {types}")
        return load(cache, types, context)

    with mock.patch.object(KernelCache, "load_overload", watched):
        yield
    assert not faults, "\n".join(faults)
