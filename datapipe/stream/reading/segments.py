"""Segments that are held in memory while tasks take their spans."""

import itertools
from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES, Rows
from datapipe.files.file import DataFile
from datapipe.formats.binpack.decode import Chunks
from datapipe.formats.binpack.guesses import any_carries_suspicion
from datapipe.formats.spans import SALT, SCORE_TABLE, SOURCE, START, STOP, new_spans
from datapipe.io.segment import Fault, Segment
from datapipe.jit.compile import Int64Table
from datapipe.rules.holdout import held_out
from datapipe.sampling.draws import draw
from datapipe.stream.options import StreamOptions
from datapipe.stream.reading.plan import WHOLE, Visit, work_of
from datapipe.stream.reading.scores import UNSCALED, ScoreTables

_FEWEST_SPANS = 16  # So that even a small packed segment can fill the decoder's lanes and go to several ranks.


class Finding(NamedTuple):
    """The damage in a segment."""

    file: DataFile
    segment: Segment
    faults: list[Fault]


class OpenSegment:
    """A binpack's segment stays packed, at about 2.4 bytes a position. That of another format is held as rows."""

    spans: dict[int, Int64Table]
    """By task. Their START and STOP are addresses, which hold for as long as this object lives."""

    def __init__(
        self,
        visit: Visit,
        stream: StreamOptions,
        score_tables: ScoreTables,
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
        self._score_table = score_tables.number(file.source)
        self._unproven: tuple[Chunks, int] | None = None  # And the count of spans that it was asked for.

        # Only a scale above 1 can make a score as large as a mate. It takes the rows to pass over that one position.
        self._may_overflow = abs(file.source.score_scale) > 1 and not file.source.lossy
        needs_rows = not isinstance(segment, Chunks) or (self._may_overflow and stream.on_error == "skip")
        # Spans are cut by plies alone. Without chains, it takes all the rows to find the games, or that there are none.
        needs_games = bool(stream.holdout) and isinstance(segment, Chunks) and segment.has_lone_positions
        decoded = file.decode(segment) if needs_rows or needs_games else None
        if isinstance(segment, Chunks) and not needs_games and not (decoded and decoded.faults):
            self.is_packed = True
            faults = sorted(segment.faults + self._hold_packed(segment, stream, first_task, span_bytes))
        else:
            assert decoded
            self.is_packed, faults = False, decoded.faults
            self._hold_rows(decoded.rows, stream)
        was_counted = visit.first_task < first_task and stream.on_error == "skip"
        self.findings = [Finding(file, segment, faults)] if faults and not was_counted else []

    def prove(self) -> list[Finding]:
        """After a task's spans did not fit: mend wrong guesses, and find damage and scores that are too large."""
        if not self._unproven:
            return []
        (segment, count), self._unproven = self._unproven, None
        spans = segment.guess_spans(count)
        file, faults = self.visit.input.file, segment.prove(spans)
        if self._may_overflow and (faults := file.decode(segment).faults):
            self._score_table = UNSCALED  # The finding ends the run, but the task has to be read for it to be met.
        self._deal_packed(spans)
        return [Finding(file, segment, faults)] if faults else []

    def _bounds(self, count: int) -> list[int]:
        """Where each task's stretch of so many spans or rows begins, and where the last one ends."""
        low, high = (count * edge // WHOLE for edge in (self.visit.low, self.visit.high))
        tasks = self.visit.stop_task - self.visit.first_task
        return (low + (np.arange(tasks + 1) * (high - low) + self._rounding % tasks) // tasks).tolist()

    def _hold_rows(self, rows: Rows, stream: StreamOptions) -> None:
        if stream.holdout:
            rows = rows.compress(held_out(rows, stream.holdout) == (stream.split == "holdout"), axis=0)
        self._memory: np.ndarray = rows
        addresses = rows.ctypes.data + ROW_BYTES * np.array(self._bounds(len(rows)))
        spans = new_spans(len(addresses) - 1)
        spans[:, START], spans[:, STOP] = addresses[:-1], addresses[1:]
        spans[:, SALT], spans[:, SOURCE] = self._salt, self.visit.input.source
        self.spans = dict(enumerate(spans[:, None], self.visit.first_task))

    def _hold_packed(self, segment: Chunks, stream: StreamOptions, first_task: int, span_bytes: int) -> list[Fault]:
        """Reading spans in order proves them. They need a proof beforehand only if they will not be read so."""
        self._memory, faults = segment.data, []
        count = max(segment.size // span_bytes, _FEWEST_SPANS)
        spans = segment.guess_spans(count)
        first_span = self._bounds(len(spans))[max(first_task - self.visit.first_task, 0)]
        needs_proof = (
            stream.on_error == "skip"  # Nothing of a damaged chunk is delivered then.
            or any_carries_suspicion(segment.data, spans)
            or (first_span and not segment.starts_soundly(spans, first_span))
        )
        if needs_proof:
            faults = segment.prove(spans)
        if not needs_proof or self._may_overflow:  # This proof says nothing of scaled scores.
            self._unproven = segment, count
        self._deal_packed(spans)
        return faults

    def _deal_packed(self, spans: Int64Table) -> None:
        spans[:, SALT], spans[:, SOURCE] = self._salt + 8 * spans[:, START], self.visit.input.source
        spans[:, SCORE_TABLE] = self._score_table
        spans[:, START : STOP + 1] += self._memory.ctypes.data
        stretches = enumerate(itertools.pairwise(self._bounds(len(spans))), self.visit.first_task)
        self.spans = {task: spans[start:stop] for task, (start, stop) in stretches}
