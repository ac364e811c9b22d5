"""Writing positions to a file of any format, as a stream."""

import contextlib
import os
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from datapipe.board.order import continues
from datapipe.board.positions import Positions, rows_of
from datapipe.board.record import HAS_PLY, MAX_PLY, Rows, empty_rows, load_label
from datapipe.errors import DataError
from datapipe.files.guard import is_stream
from datapipe.files.read import read
from datapipe.files.source import Source
from datapipe.formats.base import Encoded, take_rows
from datapipe.formats.capacity import Misfit, count_dropped, dropped, fit_rows
from datapipe.formats.table import identify, load_format
from datapipe.io.damage import warn
from datapipe.io.paths import PathLike
from datapipe.io.sink import Sink, open_output
from datapipe.io.urls import refuse_url
from datapipe.jit.compile import compile_kernels, kernel
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import Job, ThreadPool, thread_count

_BATCH_ROWS = MAX_PLY + 1  # Plies rise through a chain, so none is longer.


@kernel
def _last_chain(rows: Rows) -> int:
    """The first row of a chain that may go on after these rows; their count if it is the only one."""
    for row in range(len(rows) - 1, 0, -1):
        if not (load_label(rows, row).flags & HAS_PLY and continues(rows, row)):
            return row
    return len(rows)


class Writer:
    """One output. It appears when the `with` block ends without an error, and replaces any file of its name.

    Rows are encoded in batches of whole chains, whose borders depend on the rows alone. Several writers may share
    `workers`; to have all their files or none, call `finish` on each before leaving any.
    """

    def __init__(
        self,
        path: PathLike,
        *,
        format: str | None = None,
        lossy: bool = False,
        drop_unfit: bool = False,
        threads: int | None = None,
        workers: ThreadPool | None = None,
        name: str | None = None,  # For messages, if the file is to be renamed.
    ) -> None:
        self._path = os.fspath(path)
        refuse_url(self._path)
        self.name = "standard output" if self._path == "-" else name or self._path
        self.format_name, self._compression = identify(self._path, format, flag="--to")
        self._format, self._lossy, self._drop_unfit = load_format(self.format_name), bool(lossy), bool(drop_unfit)
        if not self._format.writable:
            raise DataError(f"{self.name}: the {self.format_name} format can be read but not written")
        self._shared_workers, self._threads = workers, workers.threads if workers else thread_count(threads)
        self.changes: Counter[str] = Counter()  # What was left out or altered, by description.
        self._arena, self._framing = Arena(), self._format.framing()
        self._batch, self._filled = take_rows(self._arena, _BATCH_ROWS), 0
        self._submitted, self._finished = 0, False
        self._running: deque[Job[tuple[Encoded, Counter[str]]]] = deque()

    @property
    def positions(self) -> int:
        """Like `bytes` and `changes`, this is exact once the writer has finished."""
        return self._submitted + self._filled - count_dropped(self.changes)

    @property
    def bytes(self) -> int:
        return self._sink.bytes

    def __enter__(self) -> Self:
        compile_kernels(_last_chain, fit_rows, *self._format.encoding_kernels)
        self._session = self._opened()
        self._session.__enter__()
        return self

    def __exit__(self, *error: Any) -> None:
        self._session.__exit__(*error)

    @contextlib.contextmanager
    def _opened(self) -> Iterator[None]:
        pool = contextlib.nullcontext(self._shared_workers) if self._shared_workers else ThreadPool(self._threads)
        with pool as self._workers, open_output(self._path) as file:
            self._sink = Sink(file, self.name, self._compression, self._threads)
            yield
            self.finish()

    def add(self, rows: Rows) -> None:
        """Append a copy of the rows. An error may be about rows that were added earlier."""
        assert not self._finished
        while len(rows):
            count = min(len(rows), _BATCH_ROWS - self._filled)
            self._batch[self._filled : self._filled + count] = rows[:count]
            self._filled, rows = self._filled + count, rows[count:]
            if self._filled == _BATCH_ROWS:
                self._submit(_last_chain(self._batch))
                self._drain(self._threads + 1)

    def finish(self) -> None:
        """Write all that is left. The file is still not in its place."""
        if not self._finished:
            self._submit(self._filled)
            self._drain(0)
            for data in self._framing.finish():
                self._sink.write(data)
            self._sink.finish()
            self._finished, self._batch = True, empty_rows(0)
            self._arena.close()

    def _submit(self, count: int) -> None:
        full, self._batch = self._batch, take_rows(self._arena, _BATCH_ROWS)
        self._filled -= count
        self._batch[: self._filled] = full[count : count + self._filled]
        self._running.append(self._workers.submit(self._encode, full[:count], self._submitted))
        self._submitted += count

    def _encode(self, rows: Rows, before: int) -> tuple[Encoded, Counter[str]]:
        if self._drop_unfit:
            return self._encode_what_fits(rows)
        changes: Counter[str] = Counter()
        try:
            return self._format.encode(rows, self._lossy, changes), changes
        except Misfit as misfit:
            raise DataError(f"{self.name}: position {before + misfit.rows[0] + 1}: {misfit}") from None

    def _encode_what_fits(self, rows: Rows) -> tuple[Encoded, Counter[str]]:
        """Each try that fails takes out all the rows that fail in one way. Encoding changes rows, so it gets a copy."""
        left_out: Counter[str] = Counter()
        while True:
            changes = left_out.copy()
            try:
                return self._format.encode(rows.copy(), False, changes), changes
            except Misfit as misfit:
                left_out[dropped(misfit.trait)] += len(misfit.rows)
                rows = np.delete(rows, misfit.rows, axis=0)

    def _drain(self, keep: int) -> None:
        """Write the batches that are ready, and wait until at most `keep` are not."""
        while self._running and (len(self._running) > keep or self._running[0].done()):
            encoded, changes = self._running[0].result()  # A failed batch stays, so nothing can follow it.
            self._running.popleft()
            self.changes += changes
            for data in self._framing.add(encoded):
                self._sink.write(data)


def listed_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{name} ({count:,})" for name, count in counts.items() if count)


def _is_empty(path: str, format: str | None) -> bool:
    """Whether replacing it would lose nothing. A file that cannot be read may still hold something."""
    if is_stream(path) or not os.path.exists(path):
        return True
    try:
        return next(read(Source(os.path.abspath(path), format=format), threads=1), None) is None
    except DataError:
        return False


def write(
    path: PathLike,
    positions: Positions | Iterable[Positions],
    *,
    format: str | None = None,
    lossy: bool = False,
    drop_unfit: bool = False,
    force: bool = False,
    threads: int | None = None,
) -> dict[str, Any]:
    """Write positions, or blocks of them, in the format of the path's suffix. `-` is standard output.

    The file appears whole or not at all. It replaces any of its name, but if it is empty and the other is not, only
    with `force`. A value that does not fit the format is a `DataError`, unless `drop_unfit` leaves out its position
    or else `lossy` changes it. Returns the counts of `positions` and `bytes`, and `changes`: a count for each kind of
    thing that was left out or altered.
    """
    with Writer(path, format=format, lossy=lossy, drop_unfit=drop_unfit, threads=threads) as writer:
        for block in [positions] if isinstance(positions, Positions) else positions:
            writer.add(rows_of(block))
        writer.finish()
        if not (writer.positions or force or _is_empty(os.fspath(path), format)):
            cause = listed_counts(writer.changes) or "none was given, as when an iterator has been used up"
            raise DataError(
                f"{writer.name}: is kept, since no position would replace it: {cause}; force=True empties it"
            )
    if not writer.positions and writer.changes:
        warn([f"{writer.name}: no position was written: {listed_counts(writer.changes)}"])
    return {"positions": writer.positions, "bytes": writer.bytes, "changes": dict(writer.changes)}
