"""Parquet, through pyarrow.

A row has no offset of its own. So a segment that has a share of the file's bytes stands for the same share of its rows,
from one game's start to another's, whatever the row groups are. A row's place is its number in the segment.
"""

import copy
import io
import threading
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow
import pyarrow.csv
import pyarrow.parquet

from datapipe.board.order import first_clean_cut, mark_order
from datapipe.board.record import Rows, empty_rows, fields
from datapipe.formats.base import Cutter, Decoded, Format, Framing, ReadAt
from datapipe.formats.options import ReadOptions
from datapipe.formats.tabular.layout import OWN_HEADER, Layout, UnclearTable, find_layout
from datapipe.formats.tabular.lines import lines_of, write_lines
from datapipe.formats.tabular.row_groups import RowGroups, Stretch, arrow_errors
from datapipe.formats.tabular.rows import read_records, store_records
from datapipe.io.readers import ForwardReader
from datapipe.io.segment import PADDING, Fault, Reader, Segment
from datapipe.jit.compile import ByteArray
from datapipe.runtime.arena import Arena

MAX_HELD_BYTES = 1 << 30
"""Of a pipe or a compressed file, which must be held in memory whole because Parquet's index is at its end."""
_SEGMENT_ROWS, _SHORT_SEGMENT_ROWS = 1 << 16, 1 << 14
_MOST_SEGMENT_BYTES = 1 << 23
_LOOKS = 256, 2048  # How many rows on a game's start is looked for, first and at most.
_TYPES = pyarrow.string(), pyarrow.string(), pyarrow.int16(), pyarrow.int32(), pyarrow.int8()
_SCHEMA = pyarrow.schema(list(zip(OWN_HEADER, _TYPES, strict=True)))


def _cells(column: Any) -> list[str]:
    """As a CSV file would have them, so that both formats read values alike."""
    return column.cast(pyarrow.string()).fill_null("").to_pylist()


@dataclass(kw_only=True)
class _Share(Segment):
    """Its data is its share of the file's bytes, which a seal needs. Its rows lie elsewhere."""

    layout: Layout
    names: list[str]  # Of all the file's columns.
    borders: tuple[range, range]  # The rows among which it begins, and those among which the next segment does.
    stretches: list[Stretch]  # From the row before the first border to the end of the second.

    def keeping(self, kept: Sequence[bool], faults: list[Fault]) -> Self:
        return replace(self, faults=faults, stretches=self.stretches if all(kept) else [])

    def decode(self, lossy: bool) -> Decoded:
        start, stop = (self._game_start(border, lossy) for border in self.borders)
        return self._decode(start, stop, lossy)

    def _game_start(self, border: range, lossy: bool) -> int:
        """Both segments that meet at a border find the same row, since they look at the same rows."""
        for look in _LOOKS if border else ():
            before = border.start - 1
            rows = self._decode(before, min(border.start + look, border.stop), lossy).rows
            mark_order(rows, True)
            if (row := first_clean_cut(rows)) >= 0:
                return before + int(fields(rows)["place"][row])
        return border.start

    def _decode(self, start: int, stop: int, lossy: bool) -> Decoded:
        parts = [Decoded(empty_rows(0), unrounded_scores=np.empty(0))]
        for stretch in (part for whole in self.stretches for part in whole.within(start, stop)):
            try:
                parts.append(self._decode_stretch(stretch, start, lossy))
            except UnclearTable as error:
                parts[0].faults = [Fault(self.offset, self.offset + self.size, str(error))]
        return Decoded(
            np.concatenate([part.rows for part in parts]),
            sorted(fault for part in parts for fault in part.faults),
            sum((part.changes for part in parts), Counter[str]()),
            unrounded_scores=np.concatenate([one.unrounded_scores for one in parts]) if self.layout.in_pawns else None,
        )

    def _decode_stretch(self, stretch: Stretch, first_row: int, lossy: bool) -> Decoded:
        if stretch.cause:
            raise UnclearTable(stretch.cause)
        with arrow_errors(f"the rows from {stretch.start + 1} on cannot be read"):
            columns = {field: _cells(stretch.batch.column(self.names[at])) for field, at in self.layout.columns.items()}
        places = np.arange(stretch.start, stretch.stop) - first_row
        rows, causes, changes, unrounded_scores = read_records(columns, places, self.layout, lossy)
        faults = []
        for row, cause in sorted(causes.items()):
            if any(cells[row] for cells in columns.values()):  # An empty row is passed over, as in CSV.
                at = self.offset + min(int(places[row]), self.size - 1)
                faults.append(Fault(at, at + 1, f"row {stretch.start + row + 1}: {cause}"))
        return Decoded(rows, faults, changes, unrounded_scores=unrounded_scores)


class _ShareCutter:
    def __init__(self, groups: RowGroups | Fault | None, options: ReadOptions, segment_bytes: int) -> None:
        self._groups, self._options, self._segment_bytes = groups, options, segment_bytes
        self._layout: Layout | Fault | None = None
        self._finding_layout = threading.Lock()

    def __call__(self, reader: Reader, number: int) -> Segment:
        groups, offset = self._groups, number * self._segment_bytes
        data = reader.read(offset, self._segment_bytes)
        if groups is None or len(data) == PADDING:
            return Segment(data, offset)
        layout = groups if isinstance(groups, Fault) else self._layout_of(groups)
        if isinstance(layout, Fault):
            return Segment(data[-PADDING:], offset, [] if number else [layout])
        assert isinstance(groups, RowGroups)
        borders = self._border(groups, number), self._border(groups, number + 1)
        wanted = [groups.names[column] for column in layout.columns.values()]
        stretches = groups.read(max(borders[0].start - 1, 0), borders[1].stop, wanted, next_start=borders[1].start - 1)
        return _Share(data, offset, layout=layout, names=groups.names, borders=borders, stretches=stretches)

    def _border(self, groups: RowGroups, number: int) -> range:
        """The rows among which a segment may begin. At either end of the file there is no choice."""
        start, stop = (
            min(n * self._segment_bytes * groups.rows // groups.size, groups.rows) for n in (number, number + 1)
        )
        return range(start, min(start + _LOOKS[-1], stop) if start else 0)

    def _layout_of(self, groups: RowGroups) -> Layout | Fault:
        def sample(column: int) -> list[str]:
            with arrow_errors(f"the column {groups.names[column]!a} cannot be read"):
                return _cells(groups.first_values(groups.names[column]))

        with self._finding_layout:
            try:
                self._layout = self._layout or find_layout(groups.names, len(groups.names), self._options, sample)
            except UnclearTable as error:
                self._layout = Fault(0, groups.size, str(error))
            return self._layout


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
    _groups: RowGroups | Fault | None = None  # Of the one file that this copy of the format is for.
    _segment_rows = _SEGMENT_ROWS

    def for_file(self, read: ReadAt, size: int) -> Self:
        try:
            return self._with(RowGroups(read, size), self._segment_rows)
        except UnclearTable as error:
            return self._with(Fault(0, size, str(error)), self._segment_rows)

    def for_sequential_file(self, reader: ForwardReader) -> Self:
        if reader.read_bytes(MAX_HELD_BYTES, 1):
            cause = f"piped or compressed Parquet is limited to {MAX_HELD_BYTES >> 30} GiB; unpack it first"
            return self._with(Fault(0, MAX_HELD_BYTES, cause), self._segment_rows)
        held = reader.read(0, reader.end)[:-PADDING]
        return self.for_file(lambda offset, size: held[offset : offset + size].tobytes(), len(held))

    def with_short_segments(self, *, whole_games: bool) -> Self:
        return self._with(self._groups, _SHORT_SEGMENT_ROWS)

    def _with(self, groups: RowGroups | Fault | None, segment_rows: int) -> Self:
        fitted = copy.copy(self)
        fitted._groups, fitted._segment_rows = groups, segment_rows
        if isinstance(groups, RowGroups) and groups.rows:
            fitted.segment_bytes = min(max(groups.size * segment_rows // groups.rows, 1), _MOST_SEGMENT_BYTES)
        return fitted

    def whole_start(self, start: bytes) -> bytes:
        return b""

    def cutter(self, options: ReadOptions, arena: Arena) -> Cutter:
        return _ShareCutter(self._groups, options, self.segment_bytes)

    def align(self, data: ByteArray, offset: int) -> int:
        return -1

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        return segment.decode(bool(options.lossy)) if isinstance(segment, _Share) else Decoded(empty_rows(0))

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
