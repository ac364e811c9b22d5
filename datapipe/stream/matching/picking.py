"""Workers' jobs that move the picked rows of a task, or their weights, into a block of a window."""

from typing import NamedTuple

import numpy as np

from datapipe.board.record import PLACE_SHIFT, ROW_BYTES, ROW_WORDS, STATE_WORD, Rows
from datapipe.jit.compile import ByteArray, Float32Array, Float64Array, Int32Array, Int64Array, Int64Table, kernel
from datapipe.jit.memory import address_of, end_streaming, load8, load32, load64, prefetch, store32, stream_pair
from datapipe.jit.vectors import where
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import Job, ThreadPool
from datapipe.sampling.select import list_picks
from datapipe.stream.batching.window import WindowBlock
from datapipe.stream.reading.feed import TaskResult
from datapipe.stream.reading.survivors import block_arrays

_PREFETCHED = 32  # Rows.


class Picks(NamedTuple):
    """What a buffer gives. The tables have a line for each task, with a count for each bin."""

    cutoffs: Int64Array  # By bin. It is empty if every row is a candidate.
    candidates: Int64Table
    takes: Int64Table


class _Picking(NamedTuple):
    """The arguments of `list_picks` that follow the bins. A last bin holds the rows that are no candidates."""

    have: Int64Array
    take: Int64Array
    key: int
    turn: int
    scratch: Int32Array
    picks: Int64Array


@kernel
def copy_picks(
    survivors: WindowBlock, draws: ByteArray, cutoffs: Int64Array, picking: _Picking, to: WindowBlock
) -> int:
    """This spoils the bins of the rows that are no candidates."""
    (rows, bins, sources), (have, take, key, turn, scratch, picks) = survivors, picking
    for row in range(len(draws)):
        bin = load32(bins, row)
        store32(bins, row, where(load8(draws, row) < load64(cutoffs, bin), bin, len(cutoffs)))
    list_picks(bins, have, take, key, turn, scratch, picks)
    for at in range(len(to.rows)):
        ahead = address_of(rows, load64(picks, min(at + _PREFETCHED, len(to.rows) - 1)) * ROW_WORDS)
        prefetch(ahead)
        prefetch(ahead + ROW_BYTES - 1)
        row = load64(picks, at)
        for word in range(0, ROW_WORDS, 2):
            first = row * ROW_WORDS + word
            stream_pair(to.rows, at * ROW_WORDS + word, load64(rows, first), load64(rows, first + 1))
        store32(to.bins, at, load32(bins, row))
    for at in range(len(to.sources)):
        store32(to.sources, at, load32(sources, load64(picks, at)))
    end_streaming()
    return 0


def whole_block(task: TaskResult) -> WindowBlock:
    return WindowBlock(task.survivors.rows, task.survivors.bins, task.survivors.sources)


def _copy(
    task: TaskResult, cutoffs: Int64Array, have: Int64Array, take: Int64Array, to: WindowBlock, arena: Arena
) -> int:
    bins, draws = task.survivors.bins, task.survivors.draws
    scratch, picks = (
        arena.own("copies", np.int32, len(have) + len(bins)),
        arena.own("picks", np.int64, len(to.rows) + 2),
    )
    return copy_picks(whole_block(task), draws, cutoffs, _Picking(have, take, task.key, task.turn, scratch, picks), to)


def start_copies(
    pool: ThreadPool, arena: Arena, tasks: list[TaskResult], picks: Picks, memory: Rows
) -> tuple[list[WindowBlock], list[Job[int]]]:
    """A block for each task. `memory` has the `block_size` of all the picks."""
    sizes = picks.takes.sum(axis=1).tolist()
    haves, takes = np.zeros((2, len(tasks), picks.takes.shape[1] + 1), np.int64)
    haves[:, :-1], takes[:, :-1] = picks.candidates, picks.takes
    haves[:, -1] = [len(task.survivors.rows) for task in tasks] - picks.candidates.sum(axis=1)
    rows, bins, sources = block_arrays(memory, sum(sizes), len(tasks[0].survivors.read) > 1)
    blocks, jobs = [], []
    for task, have, take, size in zip(tasks, haves, takes, sizes, strict=True):
        blocks.append(WindowBlock(rows[:size], bins[:size], sources[:size]))
        if size:
            jobs.append(pool.submit(_copy, task, picks.cutoffs, have, take, blocks[-1], arena, urgent=True))
        rows, bins, sources = rows[size:], bins[size:], sources[size:]
    return blocks, jobs


@kernel
def write_weights(weights: Float32Array, bins: Int32Array, rows: Rows) -> int:
    """A row's place has served its purpose, and now carries its weight to the batch."""
    for row in range(len(rows)):
        rows[row, STATE_WORD] = rows[row, STATE_WORD] & 0xFFFFFFFF | load32(weights, bins[row]) << PLACE_SHIFT
    return 0


def start_weights(pool: ThreadPool, blocks: list[WindowBlock], weights: Float64Array) -> list[Job[int]]:
    narrow = weights.astype(np.float32)
    return [pool.submit(write_weights, narrow, block.bins, block.rows, urgent=True) for block in blocks]
