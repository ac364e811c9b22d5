"""Looking the inputs over before the work, which may take days."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from datapipe.board.labels import set_labels
from datapipe.board.record import NO_SCORE
from datapipe.files.scan import Block
from datapipe.files.write import Writer
from datapipe.formats.table import identify
from datapipe.jit.compile import Int16Array
from datapipe.jobs.relabel.options import RelabelOptions
from datapipe.jobs.relabel.saved import NOT_ASKED, SavedScores
from datapipe.jobs.relabel.tasks import Task
from datapipe.jobs.relabel.units import TaskSample

_ROWS_OF_A_PIPE = 1 << 20


def start_of_pipe(blocks: Iterable[Block]) -> tuple[list[Block], Iterator[Block]]:
    """A pipe can be read only once, so its first blocks are held for the first pass. Return those, and then all."""
    start, rest, rows = [], iter(blocks), 0
    while rows < _ROWS_OF_A_PIPE and (block := next(rest, None)):
        start.append(block)
        rows += len(block.decoded.rows)
    return start, itertools.chain(start, rest)


class FirstPass:
    """It finds damage and what the output cannot hold, counts the positions, and fills the sample if there is one."""

    def __init__(
        self,
        out: str,
        options: RelabelOptions,
        saved: SavedScores | None = None,
        rows_a_task: int = 0,
        sample: TaskSample | None = None,
    ) -> None:
        self._out, self._options, self._saved, self._rows_a_task, self._sample = (
            out,
            options,
            saved,
            rows_a_task,
            sample,
        )
        self.total: int | None = None
        self.saved_task: tuple[Task, Int16Array] | None = None
        """The first task for which an earlier run has saved scores, with those."""

    def look_over(self, tasks: Iterable[Task], *, is_whole: bool) -> None:
        options, count = self._options, 0
        format, _ = identify(self._out, options.to, flag="--to")
        fitting: dict[str, Any] = {"lossy": options.lossy, "drop_unfit": options.drop_unfit}
        with Writer(os.devnull, format=format, name=self._out, threads=options.threads, **fitting) as writer:
            for task in tasks:
                count += len(task.rows)
                if self._sample:
                    self._sample.add(task)
                self.saved_task = self.saved_task or self._saved_part(task)
                # The labels that are still to be found get values that fit any format.
                set_labels(task.rows, 1, np.nan_to_num(task.results) if options.syzygy else None)
                writer.add(task.rows)
        self.total = count if is_whole else None

    def _saved_part(self, large: Task) -> tuple[Task, Int16Array] | None:
        if self._saved is None:
            return None
        for first in self._saved.firsts(large.first, large.first + len(large.rows)):
            task = large.part(first - large.first, self._rows_a_task)
            scores = self._saved.get(first, task.rows)
            if ((scores != NOT_ASKED) & (scores != NO_SCORE)).any():
                return task.copy(), scores
        return None
