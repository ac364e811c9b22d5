"""Mixing files game by game, so that all run out together.

A game's time is the share of its file that lies before its middle, and games come out in order of time.
"""

import functools
import heapq
import itertools
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES, Rows, empty_rows
from datapipe.files.file import DataFile, SegmentLoader, compile_decoders
from datapipe.files.read import Block, load_block
from datapipe.jit.compile import Float64Array, compile_kernels
from datapipe.jobs.convert.games import game_starts, mark_game_starts
from datapipe.jobs.convert.piles import Workspace
from datapipe.runtime.pool import ThreadPool

_BYTES_A_ROW = 3 * (ROW_BYTES + 8) // 2  # A row, its time, and a share of those that have left the same array.
_SORTED_AT_ONCE = 1 << 18


class _Turn(NamedTuple):
    """A segment to read. None of its games is earlier than `time`, and none of the next segment's than `next_time`."""

    time: float
    next_time: float
    number: int  # Of its file.
    load: SegmentLoader


class _Waiting(NamedTuple):
    rows: Rows
    times: Float64Array


_NOTHING = _Waiting(empty_rows(0), np.empty(0))


def _turns(file: DataFile, number: int, size: int) -> Iterator[_Turn]:
    step = file.format.segment_bytes / size
    return (_Turn(index * step, (index + 1) * step, number, load) for index, load in enumerate(file.loaders()))


def interleaved(
    files: list[DataFile], sizes: list[int], accept: Callable[[Block], Rows], threads: int, workspace: Workspace
) -> Generator[Rows, None, None]:
    """`sizes` are those of the files' content, and `accept` gives the rows to use of each block that is read."""
    compile_decoders(files)
    compile_kernels(mark_game_starts)
    sizes = [max(size, 1) for size in sizes]
    each_file = (_turns(file, number, sizes[number]) for number, file in enumerate(files))
    turns, to_load = itertools.tee(heapq.merge(*each_file, key=lambda turn: turn.time))
    waiting: dict[int, _Waiting] = {}
    with ThreadPool(threads) as workers:
        tasks = (functools.partial(load_block, files[turn.number], turn.load) for turn in to_load)
        for block, turn in zip(workers.in_order(tasks), turns, strict=True):
            yield from _due(waiting, turn.time)
            if _BYTES_A_ROW * sum(len(games.rows) for games in waiting.values()) > workspace.memory:
                yield from _due(waiting, np.inf)
            if len(rows := accept(block)):
                span = np.array([block.segment.offset, block.segment.offset + block.segment.size]) / sizes[turn.number]
                waiting[turn.number] = _joined(waiting.get(turn.number, _NOTHING), rows, span, turn.next_time)
    yield from _due(waiting, np.inf)


def _joined(before: _Waiting, rows: Rows, span: Float64Array, next_time: float) -> _Waiting:
    """A file's waiting rows, with those of a segment that covers a span of time."""
    borders = np.concatenate([[0], game_starts(before.rows, rows), [len(rows)]])
    times = np.interp((borders[:-1] + borders[1:]) / 2, (0, len(rows)), span)
    if len(before.rows):
        times[0] = before.times[-1]  # The rows before the first start end a game that a chunk's end has cut.
    if next_time < 1 and len(times) > 1:
        times[-1] = max(times[-1], next_time)  # The last game waits for the next segment, which may hold its end.
    times = np.concatenate([before.times, times.repeat(np.diff(borders))])
    return _Waiting(np.concatenate([before.rows, rows]), np.maximum.accumulate(times))


def _due(waiting: dict[int, _Waiting], time: float) -> Iterator[Rows]:
    """Take out the games before a time, in order."""
    sample = np.sort(np.concatenate([_NOTHING.times, *(games.times[::256] for games in waiting.values())]))
    for stop in (*sample[sample < time][:: _SORTED_AT_ONCE // 256], time):
        yield from _take_before(waiting, stop)


def _take_before(waiting: dict[int, _Waiting], time: float) -> Iterator[Rows]:
    due = []
    for number, (rows, times) in list(waiting.items()):
        if count := int(times.searchsorted(time)):
            due.append(_Waiting(rows[:count], times[:count]))
            waiting[number] = _Waiting(rows[count:], times[count:])
        if count == len(rows):
            del waiting[number]
    if due:
        rows, times = map(np.concatenate, zip(*due, strict=True))
        yield rows.take(times.argsort(kind="stable"), 0)
