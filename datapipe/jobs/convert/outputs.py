"""The files that one run writes. All of them appear or none, and none takes the place of an input."""

import contextlib
import os
import stat
import sys
import uuid
from collections.abc import Iterator
from typing import Any, Self

from datapipe.errors import RunError
from datapipe.files.file import DataFile
from datapipe.files.write import Writer
from datapipe.formats.table import COMPRESSIONS, identify
from datapipe.io.seal import remove_seal
from datapipe.io.sink import refuse_url
from datapipe.runtime.pool import ThreadPool


def _identity(path: str, standard: Any) -> tuple[int, int] | None:
    """What makes a regular file the same under any name or link. `standard` is the stream that `-` stands for."""
    with contextlib.suppress(OSError, ValueError, AttributeError):
        status = os.stat(standard.fileno() if path == "-" else path)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def is_stream(path: str) -> bool:
    """Whether an output is a pipe or a device, which is written as it is and cannot be taken back."""
    return path == "-" or (os.path.exists(path) and not os.path.isfile(path))


def tagged(path: str, tag: str) -> str:
    """`out.plain.zst` becomes `out.TAG.plain.zst`."""
    stem, suffix = os.path.splitext(path)
    if suffix.lower() in COMPRESSIONS:
        return tagged(stem, tag) + suffix
    return f"{stem}.{tag}{suffix}"


class Outputs:
    """Writes to hidden files, and gives them their names when the `with` block ends without an error."""

    def __init__(
        self,
        inputs: list[DataFile],
        *,
        format: str | None,
        lossy: bool,
        force: bool,
        threads: int,
        drop_unfit: bool = False,
    ) -> None:
        self._inputs = {_identity(file.path, sys.stdin) for file in inputs} - {None}
        self._format, self._force, self._threads = format, force, threads
        self._lossy, self._drop_unfit = lossy, drop_unfit
        self._partial_names: dict[str, str] = {}  # By the name that each will have.
        self._taken: set[str] = set()
        self.written: list[dict[str, Any]] = []

    def __enter__(self) -> Self:
        self._workers = ThreadPool(self._threads)
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        placed: list[str] = []  # New names, which are taken back if a later one cannot be given.
        try:
            self._workers.shutdown()
            if kind is None:
                for path in self._partial_names:
                    self.claim(path)  # Another program may have taken the name during a long run.
                for path, partial in self._partial_names.items():
                    placed += [] if os.path.exists(path) else [os.path.realpath(path)]
                    os.replace(partial, os.path.realpath(path))
                    remove_seal(path)
                placed = []
        finally:
            for path in (*self._partial_names.values(), *placed):
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def claim(self, path: str) -> None:
        """Refuse a name that must not be written."""
        refuse_url(path)
        if _identity(path, sys.stdout) in self._inputs:
            raise RunError(f"{'standard output' if path == '-' else path}: is also an input; write to another file")
        if path != "-" and os.path.isdir(path):
            raise RunError(f"{path}: is a folder; name a file to write")
        if path != "-" and os.path.isfile(path) and not self._force:
            raise RunError(f"{path}: already exists; --force replaces it")

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[Writer]:
        self.claim(path)
        format = "".join(identify(path, self._format, flag="--to"))
        target = path if is_stream(path) else self._new_partial_name(path)
        try:
            with Writer(
                target, format=format, lossy=self._lossy, drop_unfit=self._drop_unfit, workers=self._workers, name=path
            ) as writer:
                yield writer
        except OSError as error:
            if error.filename == target != path:
                raise OSError(error.errno, error.strerror, path) from None
            raise
        if target != path and os.path.exists(path):
            os.chmod(target, stat.S_IMODE(os.stat(path).st_mode))
        counts = {"positions": writer.positions, "bytes": writer.bytes, "changes": dict(writer.changes)}
        self.written.append({"path": writer.name, "format": format, **counts})

    def _new_partial_name(self, path: str) -> str:
        real = os.path.realpath(path)
        if real in self._taken:
            raise RunError(f"{path}: two outputs would have this name")
        self._taken.add(real)
        self._partial_names[path] = os.path.join(os.path.dirname(real), f".{uuid.uuid4().hex[:12]}.partial")
        return self._partial_names[path]
