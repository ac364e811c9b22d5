"""When a rank reads what. The plan is a pure function of the files' sizes, the seed and the round.

A round goes through a feed's files once, as a series of tasks. `shares` divides the segments among the ranks, and
`timetable` spreads a share over the tasks. Files that can only be read in order are spread here, as they are read.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from datapipe.files.file import DataFile, SegmentLoader
from datapipe.sampling.draws import draw, spread_order
from datapipe.stream.reading.shares import WHOLE as WHOLE
from datapipe.stream.reading.shares import FeedSegments, share_of
from datapipe.stream.reading.timetable import Timetable, one_task_each, timetable

TRACKS = 64

_ROW_SEGMENTS_A_TASK = 8  # The segments of the other formats hold fewer positions.
_DEALT_FROM = 8  # Sequential segments for each rank. With fewer, whole ones would make the shares too unequal.
_OPEN_AT_ONCE = 8  # Sequential files, each of which holds a descriptor and a decompressor.
_SAMPLE = 3  # Segments, and files. The first buffer has already seen a little of every track.

_Item = TypeVar("_Item")


class Input(NamedTuple):
    file: DataFile
    source: int  # The number of its source in the stream.
    number: int  # Among that source's files.


class Visit(NamedTuple):
    """A segment, or a rank's part of one, and the tasks that it is spread over."""

    first_task: int
    stop_task: int
    input: Input
    segment: int
    load: SegmentLoader
    low: int = 0
    high: int = WHOLE


class _SequentialShare(NamedTuple):
    """A rank's share of some files that can only be read in order."""

    segments: Iterator[tuple[Input, int, SegmentLoader]]  # Each with its file, and its number in that.
    expected: int  # A guess at how many they are.
    low: int = 0  # The rank's part of each.
    high: int = WHOLE


def _segment_work(file: DataFile) -> int:
    return WHOLE if file.format.has_chunks else WHOLE // _ROW_SEGMENTS_A_TASK


def work_of(file: DataFile, size: int) -> int:
    """For so many of a file's bytes."""
    return max(size * _segment_work(file) // file.format.segment_bytes, 1)


def total_work(inputs: Sequence[Input]) -> int:
    return sum(work_of(one.file, one.file.content_size) for one in inputs)


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _segments_of(inputs: Sequence[Input]) -> FeedSegments:
    files = [one.file for one in inputs]
    counts = np.array([file.segment_count for file in files], np.int64)
    work = np.repeat(np.array([_segment_work(file) for file in files], np.int64), counts)
    for file, stop in zip(files, counts.cumsum(), strict=True):
        last_segment_bytes = (file.content_size - 1) % file.format.segment_bytes + 1
        work[stop - 1] = work_of(file, last_segment_bytes)
    return FeedSegments(np.repeat(np.arange(len(files)), counts), work)


class FeedPlan:
    """For one feed: files that are read through together, round after round.

    Every round has the same tasks, so that a match can go on through each task's rows from one round to the next. The
    data is divided into as many shares as there are ranks, and a rank moves on to the next share with each round.

    With a `share_seed`, that seed divides the data, and `seed` only orders this rank's share. So ranks may have seeds
    of their own. A round then also begins within its first segments, so that each seed begins at other positions even
    if the files have so few segments that all are open at once.
    """

    def __init__(
        self,
        inputs: Sequence[Input],
        seed: int,
        rank: int,
        world_size: int,
        *,
        tracks: int,
        task_work: int,
        share_seed: int | None = None,
    ) -> None:
        self.inputs, self.task_work, self.world_size = inputs, task_work, world_size
        self.key = draw(seed, "plan", inputs[0].source)
        self._has_own_seed = share_seed is not None
        self._share_key = self.key if share_seed is None else draw(share_seed, "plan", inputs[0].source)
        self._rank, self._tracks = rank, tracks
        self._on_disk = [one for one in inputs if not one.file.sequential]
        self._sequential = [one for one in inputs if one.file.sequential]
        self.task_count = _ceiling(total_work(inputs), task_work * world_size)
        """In each round. Sequential files can turn out to need more tasks or fewer."""

        self._segments = _segments_of(self._on_disk)
        self._first_segments = self._segments.files.searchsorted(np.arange(len(self._on_disk) + 1))  # By file.
        self._timetable = functools.lru_cache(1)(self._make_timetable)

    def share(self, round: int) -> int:
        return (self._rank + round) % self.world_size

    def visits(self, round: int, first_task: int) -> Iterator[Visit]:
        """Those that a round's tasks need from one on, in the order of their first tasks."""
        share = self.share(round)
        table = self._timetable(share)
        series = [self._read_through(number, share) for number in range(min(_OPEN_AT_ONCE, len(self._sequential)))]
        visits = _by_first_task(self._announced(table[table["stop_task"] > first_task]), *series)
        if self._has_own_seed:
            visits = self._begun_at_random(visits)
        return (visit for visit in visits if visit.stop_task > first_task)

    def sample(self) -> Iterator[Visit]:
        """A few segments from all over the files and all shares, each as its own task. Pipes have none to spare."""
        files = spread_order(len(self._on_disk), self.key)[:_SAMPLE]  # So that small files are seen beside huge ones.
        middles = (self._first_segments[files] + self._first_segments[files + 1] - 1) // 2
        chosen = np.union1d(spread_order(len(self._segments.files), self.key)[:_SAMPLE], middles)
        yield from self._announced(one_task_each(chosen))
        compressed = [one for one in self._sequential[:_SAMPLE] if not one.file.is_pipe]
        for task, one in enumerate(compressed, len(chosen)):
            yield Visit(task, task + 1, one, 0, next(one.file.loaders()))

    def _make_timetable(self, number: int) -> Timetable:
        share = share_of(self._segments, number, self.world_size, self._share_key)
        return timetable(self._segments, share, tracks=self._tracks, tasks=self.task_count, key=self.key)

    def _begun_at_random(self, visits: Iterator[Visit]) -> Iterator[Visit]:
        """Cut each of a round's first visits in two at a random task, and swap the halves.

        A visit of 10 tasks that is cut at task 7 reads its last three tenths in tasks 0 to 2, and then the rest.
        """
        postponed: list[Visit] = []
        for visit in visits:
            if visit.first_task:
                visits = itertools.chain([visit], visits)
                break
            tasks = visit.stop_task
            cut_task = draw(self.key, "begin", visit.input.source, visit.input.number, visit.segment) % tasks
            cut = visit.low + (visit.high - visit.low) * cut_task // tasks
            yield visit._replace(stop_task=tasks - cut_task, low=cut)
            if cut_task:
                postponed.append(visit._replace(first_task=tasks - cut_task, high=cut))
        postponed.sort(key=_first_task)
        yield from _by_first_task(_emptying(postponed), visits)

    def _announced(self, table: Timetable) -> Iterator[Visit]:
        """The visits of a timetable. Each file hears of a visit well before it, so that a server's delay is hidden.

        At first only one visit for each track is announced, so that little is fetched before the first batch. Once
        those have been made, two are announced for each visit, until two for each track are on their way.
        """
        visits, ahead = itertools.tee(map(self._visit, table))
        tracks = self._tracks
        for count in itertools.chain([tracks + 1], [0] * tracks, [2] * 2 * tracks, itertools.repeat(1)):
            for coming in itertools.islice(ahead, count):
                coming.input.file.announce(coming.segment, reads_whole=self.world_size == 1)
            if (visit := next(visits, None)) is None:
                return
            yield visit

    def _visit(self, line: np.void) -> Visit:
        file_number = self._segments.files[line["segment"]]
        one, index = self._on_disk[file_number], int(line["segment"] - self._first_segments[file_number])
        first_task, stop_task, low, high = (int(line[name]) for name in ("first_task", "stop_task", "low", "high"))
        return Visit(first_task, stop_task, one, index, functools.partial(one.file.load, index), low, high)

    def _read_through(self, series: int, share: int) -> Iterator[Visit]:
        """The visits to one series of sequential files, in order. As many are open at once as the files have tracks."""
        inputs = self._files_of_series(series)
        own = self._own_segments(inputs, series, share)
        is_pipe = any(one.file.is_pipe for one in inputs)  # Its writer should not have to be far ahead.
        tracks = 1 if is_pipe else math.ceil(self._tracks * total_work(inputs) / total_work(self.inputs))
        firsts = list(itertools.islice(own.segments, tracks))
        open_count = len(firsts)
        for number, segment in enumerate(itertools.chain(_emptying(firsts), own.segments)):
            # A segment stays open while the reading goes on by `open_count` segments. The first ones open together.
            opens_at = number if number >= open_count else 0
            first_task = opens_at * self.task_count // own.expected
            stop_task = (opens_at + open_count) * self.task_count // own.expected
            yield Visit(first_task, max(stop_task, first_task + 1), *segment, own.low, own.high)

    def _files_of_series(self, series: int) -> list[Input]:
        """Every eighth sequential file. A series reads its files one after another."""
        numbers = spread_order(len(self._sequential), self._share_key)[series::_OPEN_AT_ONCE]
        if self._has_own_seed:
            numbers = np.roll(numbers, draw(self.key, "line", series) % len(numbers))
        return [self._sequential[number] for number in numbers]

    def _own_segments(self, inputs: list[Input], series: int, share: int) -> _SequentialShare:
        """Whole segments, dealt out in turn; or if there are too few for that, a part of each."""
        segments = ((one, index, load) for one in inputs for index, load in enumerate(one.file.loaders()))
        expected, shares = sum(one.file.segment_count for one in inputs), self.world_size
        if expected - len(inputs) < _DEALT_FROM * shares:
            return _SequentialShare(segments, expected, share * WHOLE // shares, (share + 1) * WHOLE // shares)
        if self._has_own_seed:  # Ranks take the files in different orders, so each file is dealt out by itself.
            dealt = ((one, index, load) for one, index, load in segments if (one.number + index) % shares == share)
            return _SequentialShare(dealt, expected // shares)
        return _SequentialShare(itertools.islice(segments, (share + series) % shares, None, shares), expected // shares)


def _first_task(visit: Visit) -> int:
    return visit.first_task


def _by_first_task(*series: Iterator[Visit]) -> Iterator[Visit]:
    return iter(heapq.merge(*series, key=_first_task))


def _emptying(items: list[_Item]) -> Iterator[_Item]:
    """The list must not keep the segments in memory once they have been handed on."""
    while items:
        yield items.pop(0)
