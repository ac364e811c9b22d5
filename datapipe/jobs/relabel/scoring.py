"""Getting the scores of tasks: from an earlier run where it saved them, and otherwise from the workers."""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from datapipe.board.record import NO_SCORE
from datapipe.jit.compile import Int16Array
from datapipe.jobs.relabel.saved import NOT_ASKED, SavedScores
from datapipe.jobs.relabel.tasks import Task
from datapipe.jobs.relabel.workers import Workers
from datapipe.progress import Meter
from datapipe.runtime.pool import ThreadPool

COUNTS = ("scored", "resumed", "masked", "unscored", "restarts")
_TASKS_AHEAD = 8  # For each worker, so that one slow task does not leave the others idle.
_FEWEST_RETRIED, _LONGEST_STEP = 4, 64  # An engine gets 4 rows of a saved task again, and a function 256.
_MOST_NOISE = 4  # A scorer differs from an earlier run of itself on at most so many times more rows than from a repeat.


def is_same_scorer(workers: Workers, task: Task, saved: Int16Array) -> bool:
    """Whether the workers give the scores that were saved for a task, as far as they repeat themselves at all.

    This sees what no name or checksum does, such as a model's new weights or another engine behind the same script.
    """
    has_score = (saved != NOT_ASKED) & (saved != NO_SCORE)
    rows, saved = task.rows[has_score], saved[has_score]
    few = slice(None, None, max(min(len(rows) // _FEWEST_RETRIED, _LONGEST_STEP), 1))
    if np.array_equal(workers.score(rows[few]).scores, saved[few]):
        return True
    once, again = (workers.score(rows).scores for _ in range(2))  # Rounding may depend on the size of a batch.
    return bool(np.count_nonzero(once != saved) <= _MOST_NOISE * np.count_nonzero(once != again))


class _Finished(NamedTuple):
    task: Task
    scores: Int16Array
    counts: dict[str, int]


class Scoring:
    """A task that is asked for twice, as those of a sample are, is scored and counted once."""

    def __init__(self, workers: Workers, saved: SavedScores, pool: ThreadPool, meter: Meter) -> None:
        self._workers, self._saved, self._pool, self._meter = workers, saved, pool, meter
        self._ahead_of_turn: set[int] = set()
        self.counts = dict.fromkeys(COUNTS, 0)

    def sample(self, tasks: Iterable[Task]) -> list[tuple[Task, Int16Array]]:
        """Score some tasks ahead of their turn."""
        scored = list(self.scores(tasks))
        self._ahead_of_turn = {task.first for task, _ in scored}
        return scored

    def scores(self, tasks: Iterable[Task]) -> Iterator[tuple[Task, Int16Array]]:
        """Each task in turn, with the scorer's numbers. A masked row, or one on which it failed, has `NO_SCORE`."""
        calls = (functools.partial(self._finish, task) for task in tasks)
        if self._workers.count == 1:  # On the caller's thread, a function is inside the caller's torch.no_grad().
            finished: Iterator[_Finished] = (call() for call in calls)
        else:
            finished = self._pool.in_order(calls, _TASKS_AHEAD * self._workers.count)
        for task, scores, counts in finished:
            if task.first not in self._ahead_of_turn:
                self.counts = {name: self.counts[name] + counts[name] for name in COUNTS}
                self._meter.advance(len(task.rows), resumed=counts["resumed"] > counts["scored"])
            yield task, scores

    def _finish(self, task: Task) -> _Finished:
        scores, restarts = self._saved.get(task.first, task.rows), 0
        is_new = task.wanted & (scores == NOT_ASKED)
        if is_new.any():
            scores[is_new], restarts = self._workers.score(task.rows[is_new])
            self._saved.put(task.first, task.rows, scores)
        scores[~task.wanted] = NO_SCORE
        has_score = scores != NO_SCORE
        rows = {
            "scored": has_score & is_new,
            "resumed": has_score & ~is_new,
            "masked": ~task.wanted,
            "unscored": task.wanted & ~has_score,
        }
        return _Finished(
            task, scores, {name: int(which.sum()) for name, which in rows.items()} | {"restarts": restarts}
        )
