"""When a rank reads what. The plan is a pure function of the files' sizes, the seed and the round.

A round goes through a feed's files once, as a series of tasks. The segments are laid out in file order and divided
into about 64 tracks. Each track has one segment open at a time, and every task takes a little of each open segment.
All tracks end together, so every task holds every part of the files in proportion to its size.
"""

import functools
import heapq
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from datapipe.files.file import DataFile, SegmentLoader
from datapipe.jit.compile import Int64Array, Int64Table
from datapipe.sampling.draws import draw, draw_each, spread_order

WHOLE = 1 << 20
"""Parts of a segment count up to this. It is also the work of a full task, which is that of a binpack's segment."""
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


def _segment_work(file: DataFile) -> int:
    return WHOLE if file.format.has_chunks else WHOLE // _ROW_SEGMENTS_A_TASK


def work_of(file: DataFile, size: int) -> int:
    """For so many of a file's bytes."""
    return max(size * _segment_work(file) // file.format.segment_bytes, 1)


def total_work(inputs: Sequence[Input]) -> int:
    return sum(work_of(one.file, one.file.content_size) for one in inputs)


def _ceiling(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)


def _sums_before(amounts: Int64Array, groups: Int64Array) -> tuple[Int64Array, Int64Array]:
    """For each item of sorted groups: the sum of the amounts before it in its group, and the group's whole sum."""
    sums = np.concatenate([[0], amounts.cumsum()])
    first, stop = groups.searchsorted(groups), groups.searchsorted(groups, "right")
    return sums[:-1] - sums[first], sums[stop] - sums[first]


class Plan:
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

        counts = np.array([one.file.segment_count for one in self._on_disk], np.int64)
        self._starts = np.concatenate([[0], counts.cumsum()])
        self._files = np.repeat(np.arange(len(counts)), counts)  # This and the next have an item for each segment.
        self._work = np.repeat(np.array([_segment_work(one.file) for one in self._on_disk], np.int64), counts)
        for one, stop in zip(self._on_disk, self._starts[1:], strict=True):
            file = one.file
            self._work[stop - 1] = work_of(file, (file.content_size - 1) % file.format.segment_bytes + 1)
        self._timetable = functools.lru_cache(1)(self._make_timetable)

    def share(self, round: int) -> int:
        return (self._rank + round) % self.world_size

    def visits(self, round: int, first_task: int) -> Iterator[Visit]:
        """Those that a round's tasks need from one on, in the order of their first tasks."""
        share = self.share(round)
        table = self._timetable(share)
        lines = [self._read_through(line, share) for line in range(min(_OPEN_AT_ONCE, len(self._sequential)))]
        visits = _by_first_task(self._announced(table[table[:, 1] > first_task]), *lines)
        if self._has_own_seed:
            visits = self._begun_at_random(visits)
        return (visit for visit in visits if visit.stop_task > first_task)

    def sample(self) -> Iterator[Visit]:
        """A few segments from all over the files and all shares, each as its own task. Pipes have none to spare."""
        files = spread_order(len(self._on_disk), self.key)[:_SAMPLE]  # So that small files are seen beside huge ones.
        middles = (self._starts[files] + self._starts[files + 1] - 1) // 2
        chosen = np.union1d(spread_order(len(self._files), self.key)[:_SAMPLE], middles)
        tasks, whole = np.arange(len(chosen)), np.full(len(chosen), WHOLE)
        yield from self._announced(np.column_stack([tasks, tasks + 1, chosen, np.zeros_like(whole), whole]))
        compressed = [one for one in self._sequential[:_SAMPLE] if not one.file.is_pipe]
        for task, one in enumerate(compressed, len(chosen)):
            yield Visit(task, task + 1, one, 0, next(one.file.loaders()))

    def _own_parts(self, share: int) -> tuple[Int64Array, Int64Array]:
        """Where a share's part of each segment begins and ends.

        Neighbouring segments are dealt out whole, one to each share, for as long as they last. The rest, with each
        file's shorter last segment, is laid end to end and cut into equal parts. A part of a segment takes extra work,
        so this is done file by file only if a share has as many segments as there are files.
        """
        count, shares = len(self._work), self.world_size
        groups = self._files if count >= len(self._on_disk) * shares else np.zeros(count, np.int64)
        is_full = np.ones(count, np.bool_)
        is_full[self._starts[1:] - 1] = False
        turn, full_count = _sums_before(is_full.astype(np.int64), groups)
        is_dealt = is_full & (turn < full_count - full_count % shares)
        first_share = draw_each(self._share_key, groups << 32 | turn // shares) % shares
        low, high = np.zeros(count, np.int64), (is_dealt & ((first_share + turn) % shares == share)) * WHOLE

        rest = np.flatnonzero(~is_dealt)
        rest = rest[spread_order(len(rest), self._share_key)]
        rest = rest[np.argsort(groups[rest], kind="stable")]
        work, part = self._work[rest], (groups[rest] + share) % shares
        before, total = _sums_before(work, groups[rest])
        low[rest], high[rest] = (
            (total * at // shares - before).clip(0, work) * WHOLE // work for at in (part, part + 1)
        )
        return low, high

    def _make_timetable(self, share: int) -> Int64Table:
        """A line for each visit to a file on disk: its first and stop tasks, its segment, and its low and high ends."""
        low, high = self._own_parts(share)
        segments = np.flatnonzero(low < high)
        if not len(segments):
            return np.empty((0, 5), np.int64)
        work = np.maximum(self._work * (high - low) // WHOLE, 1)[segments]
        # With few enough files, each has tracks of its own. Otherwise a track may run through several.
        groups = self._files[segments] if len(self._on_disk) <= self._tracks else np.zeros_like(segments)
        before, size = _sums_before(work, groups)
        track_counts = np.maximum((2 * self._tracks * size + work.sum()) // (2 * work.sum()), 1)
        tracks = groups * (self._tracks + 1) + before * track_counts // size

        # A track starts at a random segment and goes on in file order, in which chunks are quickest to find.
        turn, length = _sums_before(np.ones_like(segments), tracks)
        order = np.lexsort(((turn + draw_each(self.key + 2, tracks) % length) % length, tracks))
        before, size = _sums_before(work[order], tracks[order])
        first = before * self.task_count // size
        stop = np.maximum((before + work[order]) * self.task_count // size, first + 1)
        segments = segments[order]
        by_time = np.lexsort((draw_each(self.key + 1, segments), first))
        return np.column_stack([first, stop, segments, low[segments], high[segments]])[by_time]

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

    def _announced(self, table: Int64Table) -> Iterator[Visit]:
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

    def _visit(self, line: Int64Array) -> Visit:
        first, stop, segment, low, high = line.tolist()
        file = self._files[segment]
        one, index = self._on_disk[file], segment - int(self._starts[file])
        return Visit(first, stop, one, index, functools.partial(one.file.load, index), low, high)

    def _read_through(self, line: int, share: int) -> Iterator[Visit]:
        """The visits to every eighth sequential file, in order. As many are open at once as the files have tracks."""
        turns = spread_order(len(self._sequential), self._share_key)[line::_OPEN_AT_ONCE]
        if self._has_own_seed:
            turns = np.roll(turns, draw(self.key, "line", line) % len(turns))
        inputs, shares = [self._sequential[turn] for turn in turns], self.world_size
        segments = ((one, index, load) for one in inputs for index, load in enumerate(one.file.loaders()))
        expected, part = sum(one.file.segment_count for one in inputs), (0, WHOLE)
        own: Iterator[tuple[Input, int, SegmentLoader]]
        if expected - len(inputs) < _DEALT_FROM * shares:
            own, part = segments, (share * WHOLE // shares, (share + 1) * WHOLE // shares)
        elif self._has_own_seed:  # Ranks take the files in different orders, so each file is dealt out by itself.
            own = ((one, index, load) for one, index, load in segments if (one.number + index) % shares == share)
            expected //= shares
        else:
            own, expected = itertools.islice(segments, (share + line) % shares, None, shares), expected // shares

        is_pipe = any(one.file.is_pipe for one in inputs)  # Its writer should not have to be far ahead.
        tracks = 1 if is_pipe else math.ceil(self._tracks * total_work(inputs) / total_work(self.inputs))
        firsts = list(itertools.islice(own, tracks))
        open_count = len(firsts)
        for number, segment in enumerate(itertools.chain(_emptying(firsts), own)):
            begin = number if number >= open_count else 0
            first, stop = (turn * self.task_count // expected for turn in (begin, begin + open_count))
            yield Visit(first, max(stop, first + 1), *segment, *part)


def _first_task(visit: Visit) -> int:
    return visit.first_task


def _by_first_task(*series: Iterator[Visit]) -> Iterator[Visit]:
    return iter(heapq.merge(*series, key=_first_task))


def _emptying(items: list[_Item]) -> Iterator[_Item]:
    """The list must not keep the segments in memory once they have been handed on."""
    while items:
        yield items.pop(0)
