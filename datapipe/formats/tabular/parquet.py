"""Parquet, through pyarrow.

A segment is the row groups that begin in one mebibyte of the file. A row has no offset of its own, so its place is its
number in the segment.
"""

import bisect
import contextlib
import io
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from datapipe.board.record import Rows, empty_rows
from datapipe.formats.base import Cutter, Decoded, Format, Framing
from datapipe.formats.options import ReadOptions
from datapipe.formats.tabular.layout import OWN_HEADER, Layout, UnclearTable, find_layout
from datapipe.formats.tabular.lines import lines_of, write_lines
from datapipe.formats.tabular.rows import read_records, store_records
from datapipe.io.readers import ForwardReader, SizedReader
from datapipe.io.segment import Fault, Reader, Segment
from datapipe.jit.compile import ByteArray
from datapipe.runtime.arena import Arena

MAX_GROUP_ROWS = 1 << 24
MAX_HELD_BYTES = 1 << 30
"""Of a pipe or a compressed file, which must be held in memory whole because Parquet's index is at its end."""
_BATCH_ROWS = 1 << 15
_SAMPLE_ROWS = 1 << 12
_TYPES = pyarrow.string(), pyarrow.string(), pyarrow.int16(), pyarrow.int32(), pyarrow.int8()
_SCHEMA = pyarrow.schema(list(zip(OWN_HEADER, _TYPES, strict=True)))


class _Index(NamedTuple):
    """What a file's footer and first rows say."""

    metadata: Any
    layout: Layout
    size: int
    borders: list[int]  # Row group n lies from border n to border n + 1. The first is 0, and the last the size.


class _File(io.RawIOBase):
    """What pyarrow reads from: a function of an offset and a size, as a file."""

    def __init__(self, read: Callable[[int, int], bytes], size: int) -> None:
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
def _arrow_errors(what: str) -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
        raise UnclearTable(f"{what}: {' '.join(str(error).split())}") from None


def _batches(file: _File, metadata: Any, groups: Sequence[int], names: list[str], size: int) -> Iterator[Any]:
    table = pyarrow.parquet.ParquetFile(file, metadata=metadata, pre_buffer=False, page_checksum_verification=True)
    return table.iter_batches(size, groups, names, use_threads=False)


def _cells(column: Any) -> list[str]:
    """As a CSV file would have them, so that both formats read values alike."""
    return column.cast(pyarrow.string()).fill_null("").to_pylist()


def _size(reader: Reader) -> int:
    if isinstance(reader, SizedReader):
        return reader.size
    assert isinstance(reader, ForwardReader)
    if reader.read_bytes(MAX_HELD_BYTES, 1):
        raise UnclearTable(f"piped or compressed Parquet is limited to {MAX_HELD_BYTES >> 30} GiB; unpack it first")
    return reader.end


def _group_start(group: Any) -> int:
    first = group.column(0)
    return int(min(filter(None, (first.dictionary_page_offset, first.data_page_offset)), default=0))


def _read_index(reader: Reader, size: int, options: ReadOptions) -> _Index:
    """Raises UnclearTable."""
    file = _File(reader.read_bytes, size)
    with _arrow_errors("not a whole Parquet file"):
        table = pyarrow.parquet.ParquetFile(file)
        metadata, names = table.metadata, table.schema_arrow.names
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        starts = [min(_group_start(group), size - 1) for group in groups[1:]]
    if sum(group.num_rows for group in groups) != metadata.num_rows:
        raise UnclearTable("the file's index is damaged: its counts of rows disagree")
    if (most := max((group.num_rows for group in groups), default=0)) > MAX_GROUP_ROWS:
        raise UnclearTable(f"a row group has {most:,} rows, which is past the limit of {MAX_GROUP_ROWS:,}")

    def sample(column: int) -> list[str]:
        with _arrow_errors(f"the column {names[column]!a} cannot be read"):
            batches = _batches(file, metadata, range(len(groups)), [names[column]], _SAMPLE_ROWS)
            return [cell for batch in itertools.islice(batches, 1) for cell in _cells(batch.column(0))]

    borders = list(itertools.accumulate([0, *starts, size], max))  # An empty row group may have no offset.
    return _Index(metadata, find_layout(names, len(names), options, sample), size, borders)


@dataclass(kw_only=True)
class _RowGroups(Segment):
    index: _Index
    groups: range

    def keeping(self, kept: Sequence[bool], faults: list[Fault]) -> Self:
        return replace(self, faults=faults, groups=self.groups if all(kept) else range(0))

    def read_bytes(self, offset: int, size: int) -> bytes:
        return self.data[max(offset - self.offset, 0) : self.size][:size].tobytes()


class _RowGroupCutter:
    def __init__(self, options: ReadOptions, segment_bytes: int) -> None:
        self._options, self._segment_bytes = options, segment_bytes
        self._index: _Index | Fault | None = None
        self._indexing = threading.Lock()

    def __call__(self, reader: Reader, number: int) -> Segment:
        with self._indexing:
            index = self._index = self._index or self._open(reader)
        low, high = number * self._segment_bytes, (number + 1) * self._segment_bytes
        if isinstance(index, Fault):
            return Segment(reader.read(low, 0), low, [index] if number == 0 and index.end else [])
        first, stop = (bisect.bisect_left(index.borders, at, hi=len(index.borders) - 1) for at in (low, high))
        start, end = index.borders[first], index.borders[stop]
        groups = range(first, min(stop, index.metadata.num_row_groups))
        return _RowGroups(reader.read(start, end - start), start, index=index, groups=groups)

    def _open(self, reader: Reader) -> _Index | Fault:
        size = MAX_HELD_BYTES
        try:
            size = _size(reader)
            return _read_index(reader, size, self._options)
        except UnclearTable as error:
            return Fault(0, size, str(error))


def _decode_group(segment: _RowGroups, group: int, place: int, lossy: bool) -> Iterator[Decoded]:
    """`place` is that of the group's first row. Raises UnclearTable."""
    metadata, layout = segment.index.metadata, segment.index.layout
    names = metadata.schema.to_arrow_schema().names
    wanted, done = {field: names[column] for field, column in layout.columns.items()}, 0
    with _arrow_errors(f"row group {group + 1} cannot be read"):
        file = _File(segment.read_bytes, segment.index.size)
        for batch in _batches(file, metadata, [group], list(wanted.values()), _BATCH_ROWS):
            columns = {field: _cells(batch.column(name)) for field, name in wanted.items()}
            places = place + done + np.arange(len(batch))
            rows, causes, changes, unrounded_scores = read_records(columns, places, layout, lossy)
            faults = []
            before = sum(metadata.row_group(earlier).num_rows for earlier in range(group)) + done if causes else 0
            for row, cause in sorted(causes.items()):
                if any(cells[row] for cells in columns.values()):  # An empty row is passed over, as in CSV.
                    at = segment.offset + min(int(places[row]), segment.size - 1)
                    faults.append(Fault(at, at + 1, f"row {before + row + 1}: {cause}"))
            yield Decoded(rows, faults, changes, unrounded_scores=unrounded_scores)
            done += len(batch)
    if done != (expected := metadata.row_group(group).num_rows):
        raise UnclearTable(f"row group {group + 1} is damaged: it has {done:,} of its {expected:,} rows")


class _Footed(Framing):
    """Each batch of the writer becomes a row group."""

    def __init__(self) -> None:
        self._buffer = io.BytesIO()
        self._writer = pyarrow.parquet.ParquetWriter(
            self._buffer, _SCHEMA, compression="zstd", use_dictionary=list(OWN_HEADER[1:]), write_page_checksum=True
        )

    def add(self, encoded: Any) -> list[ByteArray]:
        if len(encoded):
            self._writer.write_table(encoded)
        return self._take_written()

    def finish(self) -> list[ByteArray]:
        self._writer.close()
        return self._take_written()

    def _take_written(self) -> list[ByteArray]:
        """pyarrow counts its offsets itself, so the buffer can be emptied."""
        written = self._buffer.getvalue()
        self._buffer.seek(0)
        self._buffer.truncate()
        return [np.frombuffer(written, np.uint8)]


class Parquet(Format):
    packing = 1.1
    decoding_kernels = (store_records,)
    encoding_kernels = (write_lines,)

    def cutter(self, options: ReadOptions, arena: Arena) -> Cutter:
        return _RowGroupCutter(options, self.segment_bytes)

    def align(self, data: ByteArray, offset: int) -> int:
        return -1

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        if not isinstance(segment, _RowGroups):
            return Decoded(empty_rows(0))
        layout = segment.index.layout
        parts, place = [Decoded(empty_rows(0), unrounded_scores=np.empty(0))], 0
        for group in segment.groups:
            try:
                parts += list(_decode_group(segment, group, place, bool(options.lossy)))
            except UnclearTable as error:
                start, end = segment.index.borders[group : group + 2]
                parts[0].faults.append(Fault(start, end, str(error)))
            place += segment.index.metadata.row_group(group).num_rows
        return Decoded(
            np.concatenate([part.rows for part in parts]),
            sorted(fault for part in parts for fault in part.faults),
            sum((part.changes for part in parts), Counter[str]()),
            unrounded_scores=np.concatenate([part.unrounded_scores for part in parts]) if layout.in_pawns else None,
        )

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> Any:
        """The kernel that writes CSV spells the FENs and moves, and pyarrow makes columns of its lines."""
        if not len(rows):
            return _SCHEMA.empty_table()
        return pyarrow.csv.read_csv(
            pyarrow.BufferReader(lines_of(rows, ",")),
            pyarrow.csv.ReadOptions(column_names=OWN_HEADER, use_threads=False),
            convert_options=pyarrow.csv.ConvertOptions(column_types=_SCHEMA, strings_can_be_null=True),
        )

    def framing(self) -> Framing:
        return _Footed()


FORMAT = Parquet()
