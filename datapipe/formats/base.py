"""What a format provides, and what passes between it and the code that reads and writes files."""

import copy
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np

from datapipe.board.record import ROW_WORDS, STARTS_CHAIN, Rows, fields
from datapipe.formats.options import ReadOptions
from datapipe.formats.spans import SpanReader, new_spans
from datapipe.io.readers import ForwardReader
from datapipe.io.segment import Fault, Reader, Segment
from datapipe.jit.compile import ByteArray, Float64Array, Int64Array, Int64Table
from datapipe.runtime.arena import Arena


@dataclass
class Decoded:
    rows: Rows  # All that is sound, in file order.
    faults: list[Fault] = field(default_factory=list)
    changes: Counter[str] = field(default_factory=Counter)  # What `lossy` changed, by description.
    doubt: Fault | None = None  # Text that is sound but was not understood. The user is warned of one for each file.
    unrounded_scores: Float64Array | None = None  # For each row, if text may be finer than a centipawn and is scaled.


def take_rows(arena: Arena, count: int) -> Rows:
    return arena.empty(np.int64, count, ROW_WORDS)


Cutter = Callable[[Reader, int], Segment]
"""Gives a file's n-th segment, which lies about `n * segment_bytes` in. Every byte is in just one.

Any thread may call it. When segments are asked for in order, it reads nothing before that segment's place.
"""


ReadAt = Callable[[int, int], bytes]
"""Gives so many of a file's bytes from an offset on, or raises EOFError if they fail a seal or a checksum."""

Encoded: TypeAlias = Any
"""Bytes, as a `ByteArray`, unless the format has a `Framing` of its own that needs more."""


class Framing:
    """Turns what one file's rows were encoded to, in order, into the file's bytes."""

    def add(self, encoded: Encoded) -> list[ByteArray]:
        return [encoded]

    def finish(self) -> list[ByteArray]:
        return []


class Format:
    text = False  # Faults are placed by line.
    has_chains = False  # Its decoder flags STARTS_CHAIN; otherwise chains are found from the rows.
    has_order = True  # It has plies or moves, so that a row's neighbours say something about it.
    cut_by_boards = False  # Without plies or moves, its segments are still cut between games, which the boards show.
    has_chunks = False  # Its segments are whole chunks, in which its decoder marks the false zeros.
    places_a_byte = 1  # A row's place counts bytes, or else bits.
    segment_bytes = 1 << 20
    short_segment_bytes = 1 << 20  # For a stream, which holds the rows of many segments: about 20,000 rows.
    reach = 0  # How many bytes on a cut between games may lie, if that is more than a segment.
    span_reader: SpanReader | None = None  # With one, a stream decodes the format as it applies its rules.
    decoding_kernels: tuple[Any, ...] = ()
    encoding_kernels: tuple[Any, ...] = ()
    packing = 3.0  # How much smaller compression usually makes it; spreads such a file through an epoch.

    def for_file(self, read: ReadAt, size: int) -> Self:
        """The format of one file, if the size of its segments depends on what the file holds."""
        return self

    def for_sequential_file(self, reader: ForwardReader) -> Self:
        """The same for one reading of a file that can only be read through."""
        return self

    def with_short_segments(self, *, whole_games: bool) -> Self:
        """Without `whole_games`, no time is spent on finding games where only a holdout would need them."""
        short = copy.copy(self)
        short.cut_by_boards &= whole_games
        short.segment_bytes, short.reach = self.short_segment_bytes, self.reach or self.segment_bytes
        return short

    def align(self, data: ByteArray, offset: int) -> int:
        """Where the first record, line or game after `data[0]` begins, or -1. `data` is from `offset` and padded."""
        raise NotImplementedError

    def decode(self, segment: Segment, options: ReadOptions, arena: Arena) -> Decoded:
        """Decode whole records, going on past damage. Any thread may call it, and it raises no DataError.

        A row's place rises through the segment, and for a row that can open a game it is the offset of its record in
        the segment.
        """
        raise NotImplementedError

    def whole_start(self, start: bytes) -> bytes:
        """A file's first bytes, as a small file of which the first position can be read."""
        return start

    def cut_spans(self, segment: Segment, step: int) -> Int64Table:
        """Spans of about `step` bytes for the `span_reader`; or none, if the segment has to be decoded first."""
        return new_spans(0)

    def cutter(self, options: ReadOptions, arena: Arena) -> Cutter | None:
        """A way of its own to find segments. Without one they are cut between games."""
        return None

    def units(self, segment: Segment, rows: Rows) -> tuple[Int64Array, Int64Array]:
        """Where in a segment each chunk, game or record begins and ends. One fault spoils one of them."""
        named = fields(rows)
        starts = (named["place"][named["flags"] & STARTS_CHAIN != 0] if self.has_chains else named["place"]).astype(int)
        return starts, np.append(starts[1:], segment.size)

    @property
    def writable(self) -> bool:
        return type(self).encode is not Format.encode

    def encode(self, rows: Rows, lossy: bool, changes: Counter[str]) -> Encoded:
        """The bytes of whole chains. Any thread may call it. `changes` counts what was left out or altered.

        It begins with `capacity.fit`, and may change the rows. Their STARTS_CHAIN flags can be stale.
        """
        raise NotImplementedError

    def framing(self) -> Framing:
        return Framing()
