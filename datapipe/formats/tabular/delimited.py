"""CSV and TSV. They differ only in the separator that is written; reading finds it from the first lines."""

import functools
import itertools
import operator
import re
from collections import Counter

import numpy as np

from datapipe.board.record import Rows, empty_rows
from datapipe.board.words import quoted
from datapipe.formats.base import Cutter, Decoded, Format, Framing
from datapipe.formats.columns import header_key
from datapipe.formats.head import HeadCutter, HeadedSegment
from datapipe.formats.options import ReadOptions
from datapipe.formats.tabular.layout import OWN_HEADER, UnclearTable
from datapipe.formats.tabular.lines import lines_of, write_lines
from datapipe.formats.tabular.records import HEAD_BYTES, Head, Record, has_fen, read_head, split_records
from datapipe.formats.tabular.rows import read_records, store_records
from datapipe.io.segment import PADDING, Fault, Segment
from datapipe.jit.compile import ByteArray
from datapipe.runtime.arena import Arena

_LINE_END = re.compile(rb"\r?\n|\r(?=[^\n])")
_LONGEST_ROW = 1 << 13  # Of several lines, at which a segment may begin.
_BLANK = re.compile(rb"(?:[\s,;]|\xef\xbb\xbf)*")


class _Lines(Format):
    text = True
    packing = 5.0

    def align(self, data: ByteArray, offset: int) -> int:
        found = _LINE_END.search(data[:-PADDING].data)
        return found.end() if found else -1


class _Table(_Lines):
    """The format of one file, whose head is known."""

    def __init__(self, head: Head, segment_bytes: int) -> None:
        self._head, self.segment_bytes = head, segment_bytes
        self._header_keys = [header_key(name) for name in head.header]

    def align(self, data: ByteArray, offset: int) -> int:
        """A line that starts inside a quoted cell is no record, so look for one that opens a whole row with a FEN."""
        text = data[:-PADDING].tobytes()
        for start, end in itertools.pairwise(found.end() for found in _LINE_END.finditer(text)):
            goes_on = text.count(b'"', start, end) % 2
            lines = text[start : start + _LONGEST_ROW if goes_on else end]
            record = next(split_records(lines, self._head.separator), None)
            if record and has_fen(record) and not self._misshapen(record) and not lines.count(b'"', 0, record.end) % 2:
                return start
        return self._last_resort(data, offset)

    def _last_resort(self, data: ByteArray, offset: int) -> int:
        """Any line will do once the cutter has looked as far as it may."""
        return super().align(data, offset) if len(data) - PADDING >= self.segment_bytes else -1

    def _misshapen(self, record: Record) -> str:
        """Spreadsheets leave out or add empty cells at the end of a row, which does no harm to the others."""
        cells, head = record.cells, self._head
        if record.cause:
            return record.cause
        if len(cells) <= max(head.layout.columns.values()) or any(map(str.strip, cells[head.width :])):
            cause = f"the row has {len(cells)} of the table's {head.width} cells, separated by {head.separator!r}"
            return f"{cause}: {quoted(head.separator.join(cells))}"
        return ""

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        head = self._head
        skipped = min(max(head.data_start - segment.offset, 0), segment.size)
        offset = segment.offset + skipped
        records, faults = [], []
        for record in split_records(segment.data[skipped : segment.size].tobytes(), head.separator):
            if len(record.cells) != head.width and (cause := self._misshapen(record)):
                faults.append(Fault(offset + record.start, offset + record.end, cause))
            else:
                records.append(record)

        table = [record.cells for record in records]
        columns = {field: list(map(operator.itemgetter(index), table)) for field, index in head.layout.columns.items()}
        places = skipped + np.array([record.start for record in records], np.int64)
        rows, causes, changes, unrounded_scores = read_records(columns, places, head.layout, bool(options.lossy))
        for index, cause in causes.items():
            start, end, cells, _ = records[index]
            if [header_key(cell) for cell in cells] != self._header_keys:  # Joined files repeat their header.
                faults.append(Fault(offset + start, offset + end, cause))
        return Decoded(rows, sorted(faults), changes, unrounded_scores=unrounded_scores)


class _Unclear(_Lines):
    """The format of a file whose head says too little to read any of it."""

    has_order = False

    def __init__(self, cause: str, segment_bytes: int) -> None:
        self._cause, self.segment_bytes = cause, segment_bytes

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        if _BLANK.fullmatch(segment.data[: segment.size].data):
            return Decoded(empty_rows(0))
        return Decoded(empty_rows(0), [Fault(segment.offset, segment.offset + segment.size, self._cause)])


class _Headed(Framing):
    def __init__(self, separator: str) -> None:
        self._unwritten = [np.frombuffer(f"{separator.join(OWN_HEADER)}\n".encode(), np.uint8)]

    def add(self, encoded: ByteArray) -> list[ByteArray]:
        return [*self.finish(), encoded]

    def finish(self) -> list[ByteArray]:
        header, self._unwritten = self._unwritten, []
        return header


class Delimited(_Lines):
    decoding_kernels = (store_records,)
    encoding_kernels = (write_lines,)

    def __init__(self, separator: str) -> None:
        self._separator = separator

    def cutter(self, options: ReadOptions, arena: Arena) -> Cutter:
        return HeadCutter(functools.partial(self._for_file, options), HEAD_BYTES, options, arena)

    def _for_file(self, options: ReadOptions, head: bytes) -> Format:
        try:
            return _Table(read_head(head, options), self.segment_bytes)
        except UnclearTable as error:
            return _Unclear(str(error), self.segment_bytes)

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        if isinstance(segment, HeadedSegment):
            return segment.format.decode(segment, options, arena)
        return Decoded(empty_rows(0))  # A segment that stands for damage, and has no data.

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> ByteArray:
        return lines_of(rows, self._separator)

    def framing(self) -> Framing:
        return _Headed(self._separator)
