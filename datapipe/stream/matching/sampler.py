"""Deciding what each task of a buffer gives to the window."""

from collections import deque

import numpy as np

from datapipe.board.record import ROW_BYTES, Rows, empty_rows
from datapipe.formats.base import take_rows
from datapipe.jit.compile import Float64Array, Int64Table, compile_kernels
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import Job, ThreadPool
from datapipe.sampling.draws import permute_first
from datapipe.sampling.quotas import quota_kernel, share_kernel, share_quotas
from datapipe.sampling.thinning import count_candidates
from datapipe.stream.batching.window import WindowBlock
from datapipe.stream.matching.candidates import Thinner
from datapipe.stream.matching.matcher import Matcher
from datapipe.stream.matching.picking import Picks, copy_picks, start_copies, start_weights, whole_block, write_weights
from datapipe.stream.progress import Progress
from datapipe.stream.reading.feed import TaskResult
from datapipe.stream.reading.survivors import block_size

_WINDOW_MEMORY = (64 << 20) // ROW_BYTES  # In rows.
_NO_CUTOFFS = np.empty(0, np.int64)


def compile_matching() -> None:
    compile_kernels(share_kernel, count_candidates, quota_kernel, copy_picks, write_weights, permute_first)


class BufferSampler:
    def __init__(
        self, matcher: Matcher | None, thinner: Thinner | None, pool: ThreadPool, arena: Arena, progress: Progress
    ) -> None:
        self._matcher, self._pool, self._arena, self._progress = matcher, pool, arena, progress
        self._thinner = thinner
        self._jobs: deque[Job[int]] = deque()
        self._free = empty_rows(0)  # What the current window has left of its memory.
        self.weights: Float64Array | None = None  # Of the last buffer's rows, by bin.

    def sample(self, tasks: list[TaskResult], haves: Int64Table, key: int, *, is_last: bool) -> list[WindowBlock]:
        """`haves` has each task's survivors by set and bin. Workers go on filling the blocks until the window ends."""
        matcher, have = self._matcher if tasks else None, haves.sum(axis=0)
        counts = have.reshape(-1, len(self._progress.tally.served))
        if matcher and matcher.picks:
            quotas = matcher.quotas(counts, key)
            if is_last and not quotas.any() and not self._progress.place.taken.any():
                quotas = matcher.single_row(counts, key)
            cutoffs, candidates = (
                self._thinner.candidates(tasks, have, quotas) if self._thinner else (_NO_CUTOFFS, haves)
            )
            takes = share_quotas(quotas, candidates, key)
            self._progress.count_buffer(haves, takes)
            memory = self._take_memory(int(takes.sum()), is_last)
            blocks, jobs = start_copies(self._pool, self._arena, tasks, Picks(cutoffs, candidates, takes), memory)
            self._jobs += jobs
            return blocks
        blocks = [whole_block(task) for task in tasks]
        if matcher:
            self.weights = matcher.weigh(counts)
            self._jobs += start_weights(self._pool, blocks, self.weights)
        self._progress.count_buffer(haves, haves, self.weights)
        return blocks

    def _take_memory(self, rows: int, is_last: bool) -> Rows:
        """A window's buffers lie end to end in one array if they can, so that few pages are only partly used."""
        size = block_size(rows)
        if len(self._free) < size:
            self._free = take_rows(self._arena, size if is_last else max(size, _WINDOW_MEMORY))
        memory, self._free = self._free[:size], self._free[size:]
        return memory

    def end_window(self) -> None:
        self.wait()
        self._free = empty_rows(0)

    def wait(self, but: int = 0) -> None:
        """Until all blocks but the last few are filled. A task's memory is free once its block is filled."""
        jobs = self._jobs
        if len(jobs) > but:
            jobs[-but - 1].result()  # So as to wake only once.
        while len(jobs) > but or (jobs and jobs[0].done()):
            jobs.popleft().result()
