"""Mixing files game by game, so that all run out together.

A game's time is the share of its file that lies before its middle, and games come out in order of time.
"""

import heapq
import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from datapipe.board.record import ROW_BYTES, Rows, empty_rows
from datapipe.files.file import DataFile, SegmentLoader
from datapipe.files.scan import Block
from datapipe.jit.compile import Float64Array, compile_kernels
from datapipe.jobs.convert.games import game_starts, mark_game_starts
from datapipe.jobs.convert.piles import Workspace

_BYTES_A_ROW = 3 * (ROW_BYTES + 8) // 2  # A row, its time, and a share of those that have left the same array.
_SORTED_AT_ONCE = 1 << 18


class _Turn(NamedTuple):
    """A segment to read. None of its games is earlier than `time`, and none of the next segment's than `next_time`."""

    time: float
    next_time: float
    file: DataFile
    load: SegmentLoader


class _Waiting(NamedTuple):
    rows: Rows
    times: Float64Array


_NOTHING = _Waiting(empty_rows(0), np.empty(0))


class Interleaver:
    """A scan of its `segments` gives the blocks for `mixed`."""

    def __init__(self, files: list[DataFile], workspace: Workspace) -> None:
        compile_kernels(mark_game_starts)
        self._sizes, self._memory = {file: max(file.survey(), 1) for file in files}, workspace.memory
        self._turns, to_load = itertools.tee(heapq.merge(*map(self._turns_of, files), key=lambda turn: turn.time))
        self.segments = ((turn.file, turn.load) for turn in to_load)

    def _turns_of(self, file: DataFile) -> Iterator[_Turn]:
        step = file.format.segment_bytes / self._sizes[file]
        return (_Turn(index * step, (index + 1) * step, file, load) for index, load in enumerate(file.loaders()))

    def mixed(self, blocks: Iterable[Block]) -> Iterator[Rows]:
        waiting: dict[DataFile, _Waiting] = {}
        for block, turn in zip(blocks, self._turns, strict=True):
            yield from _due(waiting, turn.time)
            if _BYTES_A_ROW * sum(len(games.rows) for games in waiting.values()) > self._memory:
                yield from _due(waiting, np.inf)
            if len(block.rows):
                span = (block.segment.offset + np.array([0, block.segment.size])) / self._sizes[turn.file]
                waiting[turn.file] = _joined(waiting.get(turn.file, _NOTHING), block.rows, span, turn.next_time)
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


def _due(waiting: dict[DataFile, _Waiting], time: float) -> Iterator[Rows]:
    """Take out the games before a time, in order."""
    sample = np.sort(np.concatenate([_NOTHING.times, *(games.times[::256] for games in waiting.values())]))
    for stop in (*sample[sample < time][:: _SORTED_AT_ONCE // 256], time):
        yield from _take_before(waiting, stop)


def _take_before(waiting: dict[DataFile, _Waiting], time: float) -> Iterator[Rows]:
    due = []
    for file, (rows, times) in list(waiting.items()):
        if count := int(times.searchsorted(time)):
            due.append(_Waiting(rows[:count], times[:count]))
            waiting[file] = _Waiting(rows[count:], times[count:])
        if count == len(rows):
            del waiting[file]
    if due:
        rows, times = map(np.concatenate, zip(*due, strict=True))
        yield rows.take(times.argsort(kind="stable"), 0)
