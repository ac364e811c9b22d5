"""The records of delimited text, and what its first lines say about the others."""

import csv
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from datapipe.formats.columns import header_key
from datapipe.formats.options import ReadOptions
from datapipe.formats.tabular.layout import Layout, UnclearTable, fen_header, find_layout, refuse_games

HEAD_BYTES = 1 << 18
"""So much of a file's start is looked at to find its layout."""
_SEPARATORS = ",;\t|"
_MOST_BEFORE_DATA = 50  # Rows of titles and headers.
_FEN_LIKE = re.compile(r"\s*\w{1,9}(?:/\w{1,9}){4,9}(?: [\w -]*)?\s*")  # Loose, so that a bad FEN is no title.


class Record(NamedTuple):
    start: int
    end: int
    cells: list[str]
    cause: str = ""  # Why the text could not be split into cells.


class Head(NamedTuple):
    separator: str
    header: list[str]  # Empty if there is none.
    width: int
    data_start: int
    layout: Layout


def split_records(data: bytes, separator: str) -> Iterator[Record]:
    """Every record but empty rows and comments. A record has several lines if a quoted cell has."""
    lines = data.splitlines(keepends=True)
    ends = [0, *itertools.accumulate(map(len, lines))]
    texts = (line.decode(errors="replace").lstrip("\ufeff\x1a") for line in lines)
    reader, start = csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True), 0
    while start < len(data):
        try:
            cells = next(reader)
            if any(map(str.strip, cells)) and not _is_comment(cells):
                yield Record(start, ends[reader.line_num], cells)
        except csv.Error as error:
            yield Record(start, ends[reader.line_num], [], f"a quote is unpaired, or a cell is too long ({error})")
        start = ends[reader.line_num]


def _is_comment(cells: list[str]) -> bool:
    """A mate such as `#3` may open a record, and `#` a header."""
    return cells[0].startswith(("# ", "//")) and not any(map(_FEN_LIKE.fullmatch, cells))


def has_fen(record: Record) -> bool:
    return any(map(_FEN_LIKE.fullmatch, record.cells))


class _Opening(NamedTuple):
    """A file's first records, if it has this separator."""

    separator: str
    header: Record | None
    first: Record | None  # The first with a FEN.

    @property
    def width(self) -> int:
        record = self.header or self.first
        return len(record.cells) if record else 0


def _opening(data: bytes, separator: str, wanted: str) -> _Opening:
    """The header is the last row before the data that names the FEN's column, or else the last as wide as the data."""
    before, first = [], None
    for record in itertools.islice(split_records(data, separator), _MOST_BEFORE_DATA + 1):
        if has_fen(record):
            first = record
            break
        before.append(record)
    headers = [record for record in before if wanted in map(header_key, record.cells)]
    if first and not headers:
        headers = [record for record in before[-1:] if len(record.cells) == len(first.cells)]
    return _Opening(separator, headers[-1] if headers else None, first)


def read_head(data: bytes, options: ReadOptions) -> Head:
    """`data` is the whole lines at a file's start. Raises UnclearTable."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise UnclearTable("the text is UTF-16 or UTF-32; save it as UTF-8")
    openings = [_opening(data, separator, fen_header(options)) for separator in _SEPARATORS]
    opening = max(openings, key=lambda one: (one.width > 1, one.first is not None, one.width))
    separator, header, first = opening
    if header:
        data_start = header.end
    elif first:
        data_start = first.start
    else:
        for one in _SEPARATORS:
            rows = [record.cells for record in itertools.islice(split_records(data, one), 2)]
            refuse_games(rows[0] if rows else [], rows[1] if rows[1:] else [])
        raise UnclearTable(
            f"none of the first {_MOST_BEFORE_DATA} rows has a cell with a FEN, or a header that names one"
        )

    sample = [record.cells for record in split_records(data[data_start:], separator) if has_fen(record)]
    names = header.cells if header else []
    layout = find_layout(
        names, opening.width, options, lambda index: [row[index] for row in sample if index < len(row)]
    )
    return Head(separator, names, opening.width, data_start, layout)
