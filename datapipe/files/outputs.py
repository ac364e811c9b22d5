"""The files that one run writes. All of them appear or none, and none takes the place of an input."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from typing import Any, Self

from datapipe.files.guard import Guard, is_stream
from datapipe.files.write import Writer
from datapipe.formats.table import COMPRESSIONS, identify
from datapipe.io.paths import PathLike
from datapipe.io.seal import remove_seal
from datapipe.runtime.pool import ThreadPool, thread_count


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
        guard: Guard,
        *,
        format: str | None,
        lossy: bool,
        drop_unfit: bool,
        threads: int | None,
        partial_folder: PathLike | None = None,  # For the hidden files, if not the outputs' own. It is on their disk.
    ) -> None:
        self.guard, self._format, self._lossy, self._drop_unfit = guard, format, lossy, drop_unfit
        self._threads, self._partial_folder = thread_count(threads), partial_folder
        self._partial_names: dict[str, str] = {}  # By the name that each will have.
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
                    self.guard.check(path)  # Another program may have taken the name during a long run.
                for path, partial in self._partial_names.items():
                    placed += [] if os.path.exists(path) else [os.path.realpath(path)]
                    os.replace(partial, os.path.realpath(path))
                    remove_seal(path)
                placed = []
        finally:
            for path in (*self._partial_names.values(), *placed):
                with contextlib.suppress(OSError):
                    os.unlink(path)

    @contextlib.contextmanager
    def open(self, path: str) -> Iterator[Writer]:
        self.guard.claim(path)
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
        folder = self._partial_folder or os.path.dirname(os.path.realpath(path))
        self._partial_names[path] = os.path.join(folder, f".{uuid.uuid4().hex[:12]}.partial")
        return self._partial_names[path]
