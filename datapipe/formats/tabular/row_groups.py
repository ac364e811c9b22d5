"""Reading any stretch of a Parquet file's rows, in little memory however large its row groups are.

pyarrow can only decode a row group from its start. So a reader that stops within a group is kept, and a later stretch
goes on with it.
"""

import bisect
import contextlib
import io
import itertools
import random
import threading
import weakref
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow
import pyarrow.parquet

from datapipe.formats.base import ReadAt
from datapipe.formats.tabular.layout import UnclearTable

MAX_GROUP_ROWS = 1 << 24
_BATCH_ROWS = 1 << 12
_BUFFER_BYTES = 1 << 18  # For each column. Without a buffer, pyarrow reads a group's whole column at once.
_ONE_PAGE_ROWS = 1 << 17  # Some writers put a column of so many rows into one page, which a reader holds whole.
_PAGED_BYTES = 4 << 20  # What a reader holds of a larger group: a page and a dictionary for each column.
_MOST_KEPT_BYTES = 96 << 20  # By the readers of all files. More would spare little decoding.


class Stretch(NamedTuple):
    """Some rows that follow each other, or why they cannot be read."""

    start: int  # Rows count from the start of the file.
    stop: int
    batch: Any  # A RecordBatch, or None if there is a cause.
    cause: str = ""

    def within(self, start: int, stop: int) -> list["Stretch"]:
        """The part of it from `start` up to `stop`, if there is one."""
        start, stop = max(start, self.start), min(stop, self.stop)
        if start >= stop:
            return []
        batch = None if self.cause else self.batch.slice(start - self.start, stop - start)
        return [Stretch(start, stop, batch, self.cause)]


class _File(io.RawIOBase):
    """What pyarrow reads from: a function of an offset and a size, as a file."""

    def __init__(self, read: ReadAt, size: int) -> None:
        self._read, self._size, self._offset = read, size, 0

    def readable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._offset = (0, self._offset, self._size)[whence] + offset
        return self._offset

    def read(self, size: int = -1) -> bytes:
        data = self._read(self._offset, self._size - self._offset if size < 0 else size)
        self._offset += len(data)
        return data


@contextlib.contextmanager
def arrow_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError, EOFError) as error:
        raise UnclearTable(f"{what}: {' '.join(str(error).split())}") from None


def _batches(file: _File, metadata: Any, groups: Sequence[int], names: list[str]) -> Iterator[Any]:
    opened = pyarrow.parquet.ParquetFile(
        file, metadata=metadata, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )
    return opened.iter_batches(_BATCH_ROWS, groups, names, use_threads=False)


def _stretches(file: _File, metadata: Any, group: int, start: int, names: list[str]) -> Iterator[Stretch]:
    """All of a group, whose first row is `start`. Damage costs the rest of it."""
    stop = start + metadata.row_group(group).num_rows
    try:
        with arrow_errors(f"row group {group + 1} cannot be read"):
            for batch in _batches(file, metadata, [group], names):
                if start + len(batch) > stop:
                    break
                yield Stretch(start, start + len(batch), batch)
                start += len(batch)
        cause = f"row group {group + 1} is damaged: it does not have the rows that the file's index gives"
    except UnclearTable as error:
        cause = str(error)
    yield Stretch(start, stop, None, cause)


class _GroupReader:
    def __init__(self, stretches: Iterator[Stretch], group: int, start: int, held_bytes: int) -> None:
        self._stretches, self.group, self.held_bytes = stretches, group, held_bytes
        self.start = start  # The first row that it can still give.
        self._last: list[Stretch] = []  # What it has decoded from there on.

    def read(self, start: int, stop: int, again_from: int) -> list[Stretch]:
        """After this it can give the rows from `again_from` on."""
        found = self._last
        while not found or found[-1].stop < stop:
            found = [*(one for one in found if one.stop > start), next(self._stretches)]
        self._last = [one for one in found if one.stop > again_from] or found[-1:]
        self.start = self._last[0].start
        return [part for one in found for part in one.within(start, stop)]


_kept: weakref.WeakKeyDictionary["RowGroups", list[_GroupReader]] = weakref.WeakKeyDictionary()
_keeping = threading.Lock()
_chance = random.Random(0)  # It changes no result.


def _keep(groups: "RowGroups", reader: _GroupReader) -> None:
    """A stream takes its readers in turn, so the oldest is the next to be needed. A random one makes room instead."""
    with _keeping:
        _kept.setdefault(groups, []).append(reader)
        while sum(one.held_bytes for readers in _kept.values() for one in readers) > _MOST_KEPT_BYTES:
            readers, one = _chance.choice([(readers, one) for readers in _kept.values() for one in readers])
            readers.remove(one)


def _take_nearest(groups: "RowGroups", group: int, row: int) -> _GroupReader | None:
    with _keeping:
        readers = _kept.get(groups, [])
        usable = [one for one in readers if one.group == group and one.start <= row]
        if nearest := max(usable, key=lambda one: one.start, default=None):
            readers.remove(nearest)
        return nearest


class RowGroups:
    """Making it reads the file's index, and may raise UnclearTable. Any thread may read rows."""

    def __init__(self, read: ReadAt, size: int) -> None:
        self._read, self.size = read, size
        with arrow_errors("not a whole Parquet file"):
            opened = pyarrow.parquet.ParquetFile(_File(read, size))
            self._metadata, self.names = opened.metadata, opened.schema_arrow.names
            counts = [self._metadata.row_group(group).num_rows for group in range(self._metadata.num_row_groups)]
        if sum(counts) != self._metadata.num_rows or min(counts, default=0) < 0:
            raise UnclearTable("the file's index is damaged: its counts of rows disagree")
        if (most := max(counts, default=0)) > MAX_GROUP_ROWS:
            raise UnclearTable(f"a row group has {most:,} rows, which is past the limit of {MAX_GROUP_ROWS:,}")
        self._starts = [0, *itertools.accumulate(counts)]
        self.rows = self._starts[-1]

    def first_values(self, name: str) -> Any:
        """Some thousands from the start of a column."""
        batches = _batches(_File(self._read, self.size), self._metadata, range(len(self._starts) - 1), [name])
        return next((batch.column(0) for batch in batches), pyarrow.array([], pyarrow.string()))

    def read(self, start: int, stop: int, names: list[str], *, next_start: int) -> list[Stretch]:
        """The columns must be the same each time. `next_start` is where a later call may begin."""
        found = []
        while start < stop:
            group = bisect.bisect_right(self._starts, start) - 1
            reader, end = _take_nearest(self, group, start) or self._reader(group, names), self._starts[group + 1]
            found += reader.read(start, min(stop, end), next_start)
            if next_start < end:
                _keep(self, reader)
            start = end
        return found

    def _reader(self, group: int, names: list[str]) -> _GroupReader:
        described = self._metadata.row_group(group)
        held = described.total_byte_size if described.num_rows <= _ONE_PAGE_ROWS else 0
        stretches = _stretches(_File(self._read, self.size), self._metadata, group, self._starts[group], names)
        return _GroupReader(stretches, group, self._starts[group], max(held, _PAGED_BYTES))
