"""A feed's tasks, which workers read ahead and which are taken in the plan's order."""

import functools
import itertools
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from datapipe.files.file import DataFile
from datapipe.formats.spans import SALT, SPAN_FIELDS, SpanReader
from datapipe.jit.compile import Int64Table
from datapipe.runtime.pool import ThreadPool
from datapipe.sampling.draws import draw
from datapipe.stream.options import StreamOptions
from datapipe.stream.reading.plan import TRACKS, FeedPlan, Visit
from datapipe.stream.reading.rule_filter import RuleFilter
from datapipe.stream.reading.segments import Finding, OpenSegment
from datapipe.stream.reading.survivors import Survivors

_SPANS_A_TASK = 32  # At least, so that the decoder's lanes are busy.
_SPAN_BYTES = 1 << 10, 1 << 13  # The least and the most.
_TASKS_A_BUFFER, _MOST_SEGMENTS_KEPT = 6, 16
_LAP_SALT = 0x9E3779B1


class _Task(NamedTuple):
    round: int
    number: int
    segments: list[OpenSegment]
    visits: list[Visit]  # Of the segments.
    rounds_ended: int  # 1 for a round's last task, or more if the task reads a tiny feed several times over.
    proofs: int  # How often the feed had proved its segments when the task was made.
    findings: list[Finding]  # These two are for the segments that no earlier task had.
    warnings: list[str]


class TaskResult(NamedTuple):
    survivors: Survivors
    turn: int  # How often the task has been read before. Each turn picks the next rows of each bin.
    key: int  # For picking among the survivors. It is the same in every turn.
    rounds_ended: int
    findings: list[Finding]
    warnings: list[str]
    read_whole: Callable[[], Survivors] | None  # Only for survivors that are thinned: it reads them all.


class Feed:
    def __init__(
        self, plan: FeedPlan, stream: StreamOptions, rule_filter: RuleFilter, pool: ThreadPool, most_laps: int
    ) -> None:
        """If a round is a single small task, a task may hold up to `most_laps` rounds."""
        self.plan, self._stream, self._rule_filter, self._pool = plan, stream, rule_filter, pool
        self._most_laps, self._proofs, self._unmixed = most_laps, 0, ""
        self._span_bytes = int(np.clip(plan.task_work // _SPANS_A_TASK, *_SPAN_BYTES))

    def results(self, round: int, first_task: int, stop_round: int | None, ahead: int) -> Iterator[TaskResult]:
        return self._results(self._rounds(round, first_task, stop_round), ahead)

    def sample(self) -> Iterator[TaskResult]:
        return self._results(self._tasks(self.plan.sample(), 0, 0), self._pool.threads)

    def _rounds(self, round: int, first_task: int, stop_round: int | None) -> Iterator[_Task]:
        while stop_round is None or round < stop_round:
            for task in self._tasks(self.plan.visits(round, first_task), round, first_task):
                round += task.rounds_ended
                yield task
            first_task = 0

    def _open(self, visit: Visit, round: int, first_task: int) -> OpenSegment:
        return OpenSegment(
            visit, self._stream, self._rule_filter, round=round, first_task=first_task, span_bytes=self._span_bytes
        )

    def _tasks(self, visits: Iterator[Visit], round: int, first_task: int) -> Iterator[_Task]:
        """There is at least one, even if it has no segments."""
        loaded = self._pool.in_order(functools.partial(self._open, visit, round, first_task) for visit in visits)
        coming, segments = next(loaded, None), list[OpenSegment]()
        for number in itertools.count(first_task):
            findings, warnings = [], []
            while coming and coming.visit.first_task <= number:
                segments.append(coming)
                findings += coming.findings
                warnings += self._warnings(coming.visit)
                coming = next(loaded, None)
            staying = [segment for segment in segments if segment.visit.stop_task > number + 1]
            is_last = not coming and not staying
            work = sum(segment.work for segment in segments) if is_last and not number else 0
            rounds = max(min(self._most_laps, self.plan.task_work // work), 1) if work else int(is_last)
            yield _Task(
                round, number, segments, [one.visit for one in segments], rounds, self._proofs, findings, warnings
            )
            if is_last:
                return
            segments = staying

    def _results(self, tasks: Iterator[_Task], ahead: int) -> Iterator[TaskResult]:
        jobs = (functools.partial(self._read, task) for task in tasks)
        return map(self._checked, self._pool.in_order(jobs, ahead))

    def _read(self, task: _Task) -> tuple[_Task, Survivors | None]:
        """A worker's job. A thinned task may be read again, so it keeps its segments in memory until it is matched.

        When many are about to make way for others, that would take too much memory, so the task is not thinned.
        """
        matched_by = task.number + _TASKS_A_BUFFER + self._pool.threads
        ending = sum(visit.stop_task <= matched_by for visit in task.visits)
        survivors = self._rule_filter.filter_spans(_spans_of(task), thinned=ending <= _MOST_SEGMENTS_KEPT)
        if survivors and not survivors.are_thinned:
            task.segments.clear()
        return task, survivors

    def _read_whole(self, task: _Task) -> Survivors:
        survivors = self._rule_filter.filter_spans(_spans_of(task), thinned=False)
        assert survivors
        return survivors

    def _checked(self, outcome: tuple[_Task, Survivors | None]) -> TaskResult:
        """Read a task again if its spans did not fit, or if they may have been put right since it was made."""
        task, survivors = outcome
        if survivors and task.proofs != self._proofs:
            reopened = [self._open(visit, task.round, task.number) for visit in task.visits]
            task, survivors = self._read(task._replace(segments=reopened))
        if not survivors:
            self._proofs += 1
            task.findings.extend(finding for segment in task.segments for finding in segment.prove())
            _, survivors = self._read(task)
        assert survivors
        key = draw(self.plan.key, "pick", self.plan.share(task.round), task.number)
        read_whole = functools.partial(self._read_whole, task) if survivors.are_thinned else None
        return TaskResult(survivors, task.round, key, task.rounds_ended, task.findings, task.warnings, read_whole)

    def _warnings(self, visit: Visit) -> list[str]:
        """For the first compressed file that is too large to be open all at once."""
        file = visit.input.file
        if not file.sequential or file.is_pipe or max(file.segment_count, visit.segment + 1) <= TRACKS:
            return []
        self._unmixed = self._unmixed or _unmixed_warning(file)
        return [self._unmixed]


def _spans_of(task: _Task) -> dict[SpanReader, Int64Table]:
    parts, laps = defaultdict[SpanReader, bytearray](bytearray), task.rounds_ended
    for segment in task.segments:  # Joining bytes is several times quicker than joining so many small arrays.
        parts[segment.reader] += segment.spans_of(task.number)
    tables = {reader: np.frombuffer(spans, np.int64).reshape(-1, SPAN_FIELDS) for reader, spans in parts.items()}
    if laps > 1:
        tables = {reader: np.tile(spans, (laps, 1)) for reader, spans in tables.items()}
        for spans in tables.values():
            spans[:, SALT] += np.arange(laps).repeat(len(spans) // laps) * _LAP_SALT
    return tables


def _unmixed_warning(file: DataFile) -> str:
    return (
        f"{file.name} can only be decompressed from its start, so each batch mixes only a stretch of it, every rank "
        f"reads all of it, and so does resuming. `datapipe convert {shlex.quote(file.name)} seekable.binpack.zst` "
        "writes a compressed file without these limits"
    )
