"""A segment's chunks as spans that are known to be sound, and as rows in file order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from datapipe.board.messages import move_and_fen
from datapipe.board.record import ROW_WORDS, Rows
from datapipe.board.tile import new_tile
from datapipe.formats.base import Decoded, take_rows
from datapipe.formats.binpack.guesses import carry_suspicion, guess_cuts, repair_cuts
from datapipe.formats.binpack.plies import BITS_A_ROW, fill_tile, open_spans
from datapipe.formats.binpack.stem import BAD_MOVE, CAUSES, STEM_BYTES
from datapipe.formats.lanes.chains import sort_tile, spans_fit
from datapipe.formats.lanes.state import new_state
from datapipe.formats.spans import (
    END,
    LIMIT,
    MISFIT,
    NEXT_PLY,
    NO_GUESS,
    NO_ROOM,
    ROW,
    SPAN_FIELDS,
    START,
    STATUS,
    STOP,
    SUSPICION,
    most_rows,
    new_spans,
)
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, kernel
from datapipe.jit.memory import copy_words
from datapipe.jit.vectors import LANES
from datapipe.runtime.arena import Arena

HEADER_BYTES = 8

_SHORTEST_SPAN = 128  # Bytes.
_TELLING_STEMS = 32
_NO_ROWS = np.empty((0, ROW_WORDS), np.int64)


def whole_chunks(extents: Sequence[tuple[int, int, int]]) -> Int64Table:
    """A span for each start, stop and suspicion."""
    spans = new_spans(len(extents))
    spans[:, [START, STOP, SUSPICION]] = np.array(extents, np.int64).reshape(-1, 3)
    spans[:, LIMIT], spans[:, NEXT_PLY] = spans[:, STOP], NO_GUESS
    return spans


@dataclass
class Chunks(Segment):
    """A segment of a binpack."""

    chunks: Int64Table = field(default_factory=lambda: new_spans(0))  # A span for each.

    def parts(self) -> list[tuple[int, int]]:
        return [(self.offset + chunk[START], self.offset + chunk[STOP]) for chunk in self.chunks.tolist()]

    def keeping(self, kept: Sequence[bool], faults: list[Fault]) -> Self:
        return replace(self, faults=faults, chunks=self.chunks[np.array(kept, np.bool_)])

    @property
    def has_lone_positions(self) -> bool:
        """Whether its first chains have one position each, as they do if it is shuffled or has no moves."""
        start, stop = self.chunks[0, [START, STOP]] if len(self.chunks) else (0, 0)
        count = min((stop - start) // STEM_BYTES, _TELLING_STEMS)
        stems = self.data[start : start + count * STEM_BYTES].reshape(count, STEM_BYTES)
        return not stems[:, -2:].any()  # A stem ends with the count of its followers.

    def guess_spans(self, count: int) -> Int64Table:
        """About so many, and at least one for each chunk."""
        size = int(self.chunks[-1, STOP] - self.chunks[0, START]) if len(self.chunks) else 0
        step = max(size // count + 1, _SHORTEST_SPAN)
        spans = np.empty((size // step + len(self.chunks), SPAN_FIELDS), np.int64)
        return spans[: guess_cuts(self.data, self.chunks, step, spans)]

    def starts_soundly(self, spans: Int64Table, number: int) -> bool:
        """Whether decoding its chunk up to a span shows no damage and no wrong cut."""
        ends = np.flatnonzero(spans[:number, NEXT_PLY] == NO_GUESS)
        return _decode(self.data, spans[ends[-1] + 1 if len(ends) else 0 : number].copy()) != MISFIT

    def prove(self, spans: Int64Table) -> list[Fault]:
        """Put guessed spans right, in place. Those of a damaged chunk become empty, and it gets a fault."""
        return self.repair(spans) if _decode(self.data, spans) == MISFIT else []

    def repair(self, spans: Int64Table) -> list[Fault]:
        """As `prove`, for spans that are known not to fit."""
        stems = np.empty((len(spans), ROW_WORDS), np.int64)
        repair_cuts(self.data, spans, new_state(), new_tile(), stems)
        faults, first = [], 0
        for last in np.flatnonzero(spans[:, NEXT_PLY] == NO_GUESS).tolist():
            if status := spans[last, STATUS]:
                start, stop, chain = (self.offset + int(at) for at in (spans[first, START], *spans[last, [LIMIT, END]]))
                move = f": {move_and_fen(stems, last)}" if status == BAD_MOVE else ""
                cause = f"damaged chunk: {CAUSES[status]}{move} (the chain at offset {chain})"
                faults.append(Fault(start - HEADER_BYTES, stop, cause))
                damaged = spans[first : last + 1]
                damaged[:, STOP], damaged[:, NEXT_PLY] = damaged[:, START], NO_GUESS
            first = last + 1
        return faults


@kernel
def decode_spans(
    data: ByteArray, spans: Int64Table, bits_a_row: int, state: Int64Array, tile: Int64Array, scratch: Rows, rows: Rows
) -> int:
    """Return the count of rows, NO_ROOM or MISFIT. With no `rows` to fill, only check the spans."""
    again, had_room = True, True
    while again:
        for number in range(len(spans)):
            spans[number, ROW] = 8 * spans[number, START] // bits_a_row
        open_spans(data, spans, state, tile, 0, len(spans), 0)
        used = 1
        while used:
            used = fill_tile(data, spans, state, tile)
            if len(rows):
                had_room &= sort_tile(tile, used, spans, bits_a_row, scratch)
        if not spans_fit(spans, state):
            return MISFIT
        again = carry_suspicion(data, spans)
    if not had_room:
        return NO_ROOM
    count = 0
    for number in range(len(spans)):
        first = 8 * spans[number, START] // bits_a_row
        size = spans[number, ROW] - first
        if size:
            copy_words(scratch, first * ROW_WORDS, rows, count * ROW_WORDS, size * ROW_WORDS)
            count += size
    return count


def _decode(
    data: ByteArray, spans: Int64Table, bits_a_row: int = 1, scratch: Rows = _NO_ROWS, rows: Rows = _NO_ROWS
) -> int:
    return decode_spans(data, spans, bits_a_row, new_state(), new_tile(), scratch, rows)


def decode_segment(segment: Segment, arena: Arena) -> Decoded:
    if not isinstance(segment, Chunks):
        return Decoded(take_rows(arena, 0))
    spans, faults = segment.guess_spans(LANES), []
    for bits_a_row in BITS_A_ROW:
        rows = take_rows(arena, most_rows(segment.size, bits_a_row))
        scratch = take_rows(arena.scratch, len(rows))
        count = _decode(segment.data, spans, bits_a_row, scratch, rows)
        if count == MISFIT:
            faults = segment.repair(spans)
            count = _decode(segment.data, spans, bits_a_row, scratch, rows)
        if count != NO_ROOM:
            break
    return Decoded(arena.fit(rows[:count]), faults)
