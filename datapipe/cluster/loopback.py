"""The settings that keep a Ray of our own from contacting anything beyond this machine."""

import contextlib
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from unittest import mock

_TOKEN = secrets.token_hex(32)  # Keeps other users of this machine out. Ray reads it once in a process.


@contextlib.contextmanager
def on_loopback() -> Iterator[None]:
    """Inside this, Ray takes 127.0.0.1 as its address. Otherwise it finds one by routing towards a public server."""
    with mock.patch.dict(os.environ, RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
        from ray._private import ray_constants

        # The variable is read on import, which may have happened before.
        with mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield


@contextlib.contextmanager
def private_folder() -> Iterator[str]:
    """A HOME for Ray's processes. Without this file in it, the head asks cloud metadata services where it runs."""
    with tempfile.TemporaryDirectory(prefix="ray", ignore_cleanup_errors=True) as folder:
        Path(folder, "ray_bootstrap_config.yaml").write_text("{}\n")
        yield folder


@contextlib.contextmanager
def private_settings(folder: str) -> Iterator[None]:
    """Start Ray's processes inside this, with a `private_folder`."""
    settings = {
        "HOME": folder,
        "PYTHONUSERBASE": site.getuserbase(),  # Packages installed with --user are under the real HOME.
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "RAY_TMPDIR": folder,
        "RAY_AUTH_TOKEN": _TOKEN,
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:0",  # Some heads report even that reports are off.
    }
    with mock.patch.dict(os.environ, settings), on_loopback():
        yield
