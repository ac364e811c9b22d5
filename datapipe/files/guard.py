"""The one guard that keeps outputs off inputs. Every command passes its outputs through it before the work."""

import contextlib
import os
import stat
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from datapipe.errors import DataError, RunError, UsageError
from datapipe.files.source import Source
from datapipe.io.paths import PathLike
from datapipe.io.seal_names import seal_path
from datapipe.io.urls import is_url, refuse_url


def is_stream(path: str) -> bool:
    """Whether an output is a pipe or a device, which is written as it is and cannot be taken back."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))


def _identity(path: str, standard: Any) -> tuple[int, int] | None:
    """What makes a regular file the same under any name or link. `standard` is the stream that `-` stands for."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        status = os.stat(standard.fileno() if path == "-" else path)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _local_files(inputs: Iterable[PathLike | Source | None]) -> Iterator[str]:
    for one in inputs:
        if not isinstance(one, Source):
            yield from [] if one is None else [os.fspath(one)]
        elif not is_url(os.fspath(one.path)):
            with contextlib.suppress(DataError):  # A source without files has nothing to lose.
                yield from one.paths(warns=False)


class Guard:
    """An input is a file, or a `Source`, which stands for all its files. Their seals are inputs too.

    `clash` is the error for an output that is an input or another output.
    """

    def __init__(
        self, inputs: Iterable[PathLike | Source | None], *, force: bool, clash: type[Exception] = RunError
    ) -> None:
        files = [name for path in _local_files(inputs) for name in (path, seal_path(path))]
        self._inputs = {_identity(path, sys.stdin) for path in files} - {None}
        self._force, self._clash = force, clash
        self._claimed: set[str] = set()

    def check(self, path: str) -> None:
        """Refuse a name that must not be written. `force` allows a file that exists, but never an input."""
        refuse_url(path)
        if _identity(path, sys.stdout) in self._inputs:
            raise self._clash(f"{'standard output' if path == '-' else path}: is also an input; write to another file")
        if path != "-" and os.path.isdir(path):
            raise RunError(f"{path}: is a folder; name a file to write")
        if path != "-" and os.path.isfile(path) and not self._force:
            raise RunError(f"{path}: already exists; --force replaces it")

    def claim(self, path: str) -> None:
        """Check the name, and refuse it to any later output."""
        self.check(path)
        if not is_stream(path):
            if os.path.realpath(path) in self._claimed:
                raise self._clash(f"{path}: two outputs would have this name")
            self._claimed.add(os.path.realpath(path))


def check_outputs(
    outputs: Iterable[PathLike | None],
    inputs: Iterable[PathLike | Source | None],
    *,
    force: bool,
    makes_folder: bool = False,
) -> None:
    """Refuse before the work what could not, or must not, be written after it. None stands for no file.

    `makes_folder` says that the outputs' folder need not exist yet.
    """
    guard = Guard(inputs, force=force, clash=UsageError)
    for path in (os.fspath(output) for output in outputs if output):
        guard.claim(path)
        if not (makes_folder or is_stream(path) or os.path.isdir(os.path.dirname(os.path.realpath(path)))):
            raise RunError(f"{path}: an output must be a file in a folder that exists")
