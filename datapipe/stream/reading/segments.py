"""Segments that are held in memory while tasks take their spans."""

from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES
from datapipe.files.file import DataFile
from datapipe.formats.base import Decoded
from datapipe.formats.binpack.decode import Chunks
from datapipe.formats.binpack.guesses import any_carries_suspicion
from datapipe.formats.lanes.records import ROWS
from datapipe.formats.spans import FIRST_BIN, SALT, SCORE_TABLE, SOURCE, SPAN_FIELDS, START, STOP, SpanReader, new_spans
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import Int64Array, Int64Table
from datapipe.rules.holdout import held_out
from datapipe.sampling.draws import draw
from datapipe.stream.options import StreamOptions
from datapipe.stream.reading.plan import WHOLE, Visit, work_of
from datapipe.stream.reading.rule_filter import RuleFilter
from datapipe.stream.reading.scores import UNSCALED

_FEWEST_SPANS = 16  # So that even a small packed segment can fill the decoder's lanes and go to several ranks.
_SHORTEST_SPAN = 1 << 10  # Bytes.


class Finding(NamedTuple):
    """The damage in a segment."""

    file: DataFile
    segment: Segment
    faults: list[Fault]


class OpenSegment:
    """A segment stays packed if its format has a reader of spans, and is held as rows otherwise."""

    reader: SpanReader

    def __init__(
        self,
        visit: Visit,
        stream: StreamOptions,
        rule_filter: RuleFilter,
        *,
        round: int,
        first_task: int,
        span_bytes: int,
    ) -> None:
        """This reads the segment, on a worker. No task of the round before `first_task` will be read."""
        self.visit = visit
        file, segment, name = visit.input.file, visit.load(), (visit.input.source, visit.input.number, visit.segment)
        self.work = work_of(file, segment.size) * (visit.high - visit.low) // WHOLE if segment.size else 0
        self._salt, self._rounding = draw(stream.seed, "places", round, *name) >> 31, draw("rounding", *name)
        self._first_bin, self._score_table = (
            rule_filter.first_bin(visit.input),
            rule_filter.score_tables.number(file.source),
        )
        self._unproven: Segment | None = None
        self._span_count = max(segment.size // span_bytes, _FEWEST_SPANS)
        # Only a scale above 1 can make a score as large as a mate.
        self._may_overflow = abs(file.source.score_scale) > 1 and not file.source.lossy

        if isinstance(segment, Chunks):
            faults = self._hold_chunks(segment, stream, first_task)
        elif self._may_stay_packed(segment, stream) and len(spans := self._cut(segment)) >= _FEWEST_SPANS // 2:
            self._unproven, faults = segment, []
            self._deal_packed(segment, spans)
        else:
            faults = self._hold_rows(file.decode(segment), stream)
        was_counted = visit.first_task < first_task and stream.on_error == "skip"
        self.findings = [Finding(file, segment, faults)] if faults and not was_counted else []

    def spans_of(self, task: int) -> bytes:
        """The bytes of a task's spans. Their START and STOP are addresses, which hold while this object lives."""
        number, (spans, starts) = task - self.visit.first_task, self._dealt
        return spans[starts[number] : starts[number + 1]]

    def _deal(self, reader: SpanReader, spans: Int64Table, bounds: Int64Array) -> None:
        """Several workers read what is dealt. Without the GIL, they could not share a memoryview safely."""
        self.reader = reader
        self._dealt: tuple[bytes, list[int]] = spans.tobytes(), (bounds * SPAN_FIELDS * spans.itemsize).tolist()

    def prove(self) -> list[Finding]:
        """After a task's spans did not fit: mend wrong guesses, and find damage and scores that are too large."""
        file, segment, self._unproven = self.visit.input.file, self._unproven, None
        if segment is None:
            return []
        # A finding ends the run, but the task has to be read for it to be met.
        if isinstance(segment, Chunks):
            spans = segment.guess_spans(self._span_count)
            faults = segment.prove(spans)
            if self._may_overflow and (faults := file.decode(segment).faults):
                self._score_table = UNSCALED
            self._deal_packed(segment, spans)
        elif faults := file.decode(segment).faults:
            self._deal_packed(segment, new_spans(0))
        return [Finding(file, segment, faults)] if faults else []

    def _may_stay_packed(self, segment: Segment, stream: StreamOptions) -> bool:
        """It takes the rows to find games, to clamp a number, to pass over one bad record, or to divide among ranks."""
        file, is_whole = self.visit.input.file, self.visit.high - self.visit.low == WHOLE
        needs_rows = stream.holdout or file.source.lossy or stream.on_error == "skip" or segment.faults
        return bool(file.format.span_reader and is_whole and not needs_rows)

    def _cut(self, segment: Segment) -> Int64Table:
        return self.visit.input.file.format.cut_spans(segment, max(segment.size // self._span_count, _SHORTEST_SPAN))

    def _bounds(self, count: int) -> Int64Array:
        """Where each task's stretch of so many spans or rows begins, and where the last one ends."""
        low, high = (count * edge // WHOLE for edge in (self.visit.low, self.visit.high))
        tasks = self.visit.stop_task - self.visit.first_task
        return low + (np.arange(tasks + 1) * (high - low) + self._rounding % tasks) // tasks

    def _hold_rows(self, decoded: Decoded, stream: StreamOptions) -> list[Fault]:
        rows = decoded.rows
        if stream.holdout:
            rows = rows.compress(held_out(rows, stream.holdout) == (stream.split == "holdout"), axis=0)
        self._memory: np.ndarray = rows
        addresses = rows.ctypes.data + ROW_BYTES * self._bounds(len(rows))
        spans = new_spans(len(addresses) - 1)
        spans[:, START], spans[:, STOP] = addresses[:-1], addresses[1:]
        spans[:, SALT], spans[:, SOURCE], spans[:, FIRST_BIN] = self._salt, self.visit.input.source, self._first_bin
        self._deal(ROWS, spans, np.arange(len(addresses)))
        return decoded.faults

    def _hold_chunks(self, segment: Chunks, stream: StreamOptions, first_task: int) -> list[Fault]:
        # Spans are cut by plies alone. Without chains, it takes all the rows to find the games, or that there are none.
        needs_games = bool(stream.holdout) and segment.has_lone_positions
        if needs_games or (self._may_overflow and stream.on_error == "skip"):
            decoded = self.visit.input.file.decode(segment)
            if needs_games or decoded.faults:
                return self._hold_rows(decoded, stream)

        # Reading spans in order proves them. They need a proof beforehand only if they will not be read so.
        spans, tasks_passed = segment.guess_spans(self._span_count), first_task - self.visit.first_task
        first_span = self._bounds(len(spans))[max(tasks_passed, 0)] if tasks_passed > 0 or self.visit.low else 0
        needs_proof = (
            stream.on_error == "skip"  # Nothing of a damaged chunk is delivered then.
            or any_carries_suspicion(segment.data, spans)
            or (first_span and not segment.starts_soundly(spans, first_span))
        )
        faults = segment.prove(spans) if needs_proof else []
        if not needs_proof or self._may_overflow:  # This proof says nothing of scaled scores.
            self._unproven = segment
        self._deal_packed(segment, spans)
        return sorted(segment.faults + faults)

    def _deal_packed(self, segment: Segment, spans: Int64Table) -> None:
        format = self.visit.input.file.format
        assert format.span_reader
        self._memory = segment.data
        spans[:, SALT] = self._salt + format.places_a_byte * spans[:, START]
        spans[:, SOURCE], spans[:, FIRST_BIN] = self.visit.input.source, self._first_bin
        spans[:, SCORE_TABLE] = self._score_table
        spans[:, START : STOP + 1] += segment.data.ctypes.data
        self._deal(format.span_reader, spans, self._bounds(len(spans)))
