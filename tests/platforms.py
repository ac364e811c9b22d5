"""Skipping the tests that need what this platform, or this installation, lacks."""

import ctypes
import importlib.util
import os
import sys
from pathlib import Path

import pytest

from datapipe.errors import DataError, RunError

_OPTIONAL = {"torch", "optuna", "safetensors", "ray", "matplotlib", "pyarrow", "fsspec", "aiohttp"}  # The extras.
_OPTIONAL |= {"scipy", "sklearn", "statsmodels", "xgboost", "pandas", "build", "setuptools"}  # Oracles and tools.
_OPTIONAL |= {"huggingface_hub", "s3fs", "boto3", "moto", "flask", "werkzeug", "trustme"}  # Services.
_MISSING = {name for name in _OPTIONAL if importlib.util.find_spec(name) is None}  # A test may hide one that is there.

# How the package's own errors begin.
_EXTRA_IS_MISSING = ("training needs PyTorch", "tuning needs Optuna", "Parquet needs pyarrow")

NOT_FOUND = "" if os.name == "nt" else "No such file"  # Windows and Wine each have words of their own for it.
ESCAPE = "\x9b" if os.name == "nt" else "\x1b"  # Both start a terminal's command. Windows bans the second in names.

needs_named_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="Windows has no named pipes among its files")
needs_signals = pytest.mark.skipif(os.name == "nt", reason="Windows cannot send this signal to one process")
needs_modes = pytest.mark.skipif(os.name == "nt", reason="Windows has no permission bits")
needs_removal_in_use = pytest.mark.skipif(os.name == "nt", reason="Windows cannot remove a file that is being read")
needs_resident_memory = pytest.mark.skipif(
    sys.platform != "linux" or Path("/proc/self/comm").read_text().startswith("qemu"),
    reason="reads the resident memory from /proc, which only Linux has, and which under qemu includes the emulator's",
)
needs_links = pytest.mark.skipif(os.name == "nt", reason="Windows lets only administrators make symbolic links")
needs_gloo = pytest.mark.skipif(
    os.name == "nt" and hasattr(ctypes.windll.ntdll, "wine_get_version"),
    reason="PyTorch's all_reduce never returns under Wine",
)


def needs(*packages):
    """For a test that uses an extra through a command or another process, where no import error shows."""
    missing = [name for name in packages if importlib.util.find_spec(name) is None]
    return pytest.mark.skipif(bool(missing) and not os.environ.get("CI"), reason=f"needs {', '.join(missing)}")


def _skip_if_a_package_is_missing(report, excinfo):
    """In CI everything is installed, and the failure stands."""
    error = excinfo.value if excinfo and not os.environ.get("CI") else None
    while error:
        if isinstance(error, ModuleNotFoundError) and (error.name or "").partition(".")[0] in _MISSING:
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, f"needs {error.name}")
            break
        if isinstance(error, DataError | RunError) and str(error).startswith(_EXTRA_IS_MISSING) and _MISSING:
            report.outcome, report.longrepr = "skipped", (report.fspath, 0, str(error))
            break
        error = error.__cause__ or error.__context__
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    report = yield
    call = getattr(report, "call", None)  # The reports that --lf makes have none.
    return _skip_if_a_package_is_missing(report, call and call.excinfo)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(call):
    return _skip_if_a_package_is_missing((yield), call.excinfo)
