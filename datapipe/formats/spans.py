"""Spans: runs of positions in memory that can be read without their neighbours.

A span is a line of an int64 table, so that one kernel call can read spans from many segments. Its positions are either
rows, or still packed as in their file.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, inline

(
    START,  # These two are in bytes. The span has the chains or records that begin between them.
    STOP,
    SALT,  # It is added to the place of each position, which then names the position in random draws.
    SOURCE,  # The number of the stream's source that the span is from.
    FIRST_BIN,  # Where the bins of the span's file begin, if a match keeps files apart.
    SCORE_TABLE,  # The number of the table that scales the scores of packed positions, or 0 for none.
    READ,  # The decoder leaves the count of positions here.
    HASH,  # When the decoder lists games as spans, it leaves the hash of the game's boards here.
    # The other fields are for formats that hold chains.
    LIMIT,  # No chain may go past this offset.
    SUSPICION,  # What the false-zero rule carries into the span.
    NEXT_PLY,  # The ply of the chain at STOP, if that cut is a guess; otherwise NO_GUESS.
    END,  # The decoder fills in where the last chain ended,
    END_SUSPICION,  # what the false-zero rule carries out,
    LAST_PLY,  # the ply of the last position,
    CLAMPED,  # and the count of scores that did not fit.
    STATUS,  # What is wrong with the chain at END, once the span has been decoded alone.
    ROW,  # Where the span's next row goes, when rows are put in file order.
    SPAN_FIELDS,
) = range(18)
NO_GUESS = -1

NO_ROOM, MISFIT = -1, -2
"""What a kernel returns in place of a count when its rows had no room, or when its spans did not fit."""


@dataclass(frozen=True, eq=False)
class SpanReader:
    """The parts of a kernel that bring one kind of span into tiles. All take a scratch, the spans and a state."""

    name: str
    begin: Callable[[ByteArray, Int64Table, Int64Array, Int64Array, int, int], None]
    """It also takes the tile, the count of spans, and 0 or the line from which to list games as further spans."""
    fill: Callable[[ByteArray, Int64Table, Int64Array, Int64Array], int]
    """It also takes the tile. It returns the count of its rows, in whole vectors; 0 at the end or at damage."""
    fits: Callable[[Int64Table, Int64Array], bool]
    """After the last tile. If not, the data is damaged or a cut was a wrong guess, and the rows mean nothing."""
    bits_a_row: tuple[int, ...]
    """Room is made for rows of the first size, and failing that, of the next. No row is smaller than the last."""
    scratch_bytes: Callable[[int], int]
    """For spans of so many bytes."""
    take_again: Callable[[ByteArray, Int64Table, Int64Array, Int64Array, int, int, int], None] | None = None
    """Only if it can list games: it begins again with the spans from one line up to another, and takes a 0."""


def new_spans(count: int) -> Int64Table:
    return np.zeros((count, SPAN_FIELDS), np.int64)


def most_rows(size: int, bits_a_row: int) -> int:
    return 8 * size // bits_a_row + 1


@inline
def copy_span(span: Int64Array, to: Int64Array) -> None:
    for field in range(SPAN_FIELDS):
        to[field] = span[field]
