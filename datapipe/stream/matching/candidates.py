"""Finding a buffer's candidates, and telling the workers which survivors are worth storing."""

import numpy as np

from datapipe.jit.compile import Int64Array, Int64Table
from datapipe.runtime.pool import ThreadPool
from datapipe.sampling.thinning import ALL, count_candidates, cutoffs_for
from datapipe.stream.reading.feed import TaskResult
from datapipe.stream.reading.rule_filter import RuleFilter

# Storing a row in vain costs far less than reading a task twice, so the forecast is generous and falls slowly.
_MARGIN, _SPARE = 1.25, 16
_DECAY = 0.995  # With each buffer.


class Thinner:
    """Workers read ahead with a forecast of the cutoffs. A task that lacks candidates for it is read again, whole.

    So the forecast changes no pick, and need not be the same from run to run.
    """

    def __init__(self, rule_filter: RuleFilter, pool: ThreadPool) -> None:
        self._rule_filter, self._pool = rule_filter, pool
        self._forecast = np.zeros(len(rule_filter.cutoffs))

    def candidates(
        self, tasks: list[TaskResult], have: Int64Array, quotas: Int64Array
    ) -> tuple[Int64Array, Int64Table]:
        """The cutoffs, and each task's candidates by bin. This replaces the tasks that had to be read again."""
        cutoffs = cutoffs_for(quotas, have)
        # A bin with few rows now may need them all next time, and storing them costs little.
        needed = np.maximum(cutoffs, cutoffs_for(np.ones_like(have), have))
        self._forecast = np.maximum(_MARGIN * needed + _SPARE, _DECAY * self._forecast)
        self._rule_filter.cutoffs = np.minimum(self._forecast, ALL).astype(np.int64)

        counts = self._count(tasks, cutoffs)
        if (lacking := counts.sum(axis=0) < np.minimum(quotas, have)).any():
            cutoffs[lacking] = ALL
            counts = self._count(tasks, cutoffs)
        return cutoffs, counts

    def _count(self, tasks: list[TaskResult], cutoffs: Int64Array) -> Int64Table:
        jobs = {
            number: self._pool.submit(task.read_whole, urgent=True)
            for number, task in enumerate(tasks)
            if task.read_whole and task.survivors.counts.ravel()[task.survivors.cutoffs < cutoffs].any()
        }
        for number, job in jobs.items():
            tasks[number] = tasks[number]._replace(survivors=job.result())
        counts = np.zeros((len(tasks), len(cutoffs)), np.int64)
        for task, of_task in zip(tasks, counts, strict=True):
            count_candidates(task.survivors.bins, task.survivors.draws, cutoffs, of_task)
        return counts
