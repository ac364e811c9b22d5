"""Fitting the factor that turns an engine's centipawns into the units of the old scores."""

from collections.abc import Iterable

import numpy as np

from datapipe.board.record import fields
from datapipe.jit.compile import BoolArray, Int16Array
from datapipe.jobs.relabel.options import USUAL_SCALE
from datapipe.jobs.relabel.tasks import Task, has_evaluation
from datapipe.sampling.draws import draw, draw_each

_SAMPLED_TASKS = 256  # They cost nothing, because their scores are written like any others.
_LARGEST_LEFT_OUT = 0.1  # Engines differ most in how they count a position that is clearly won.


def _shows_units(task: Task) -> BoolArray:
    return has_evaluation(task.rows, task.decisive) & (fields(task.rows)["score"] != 0)


class TaskSample:
    """A seeded sample of the tasks of `size` rows that have old evaluations. It keeps those with the lowest draws."""

    def __init__(self, size: int, seed: int) -> None:
        self._size, self._key = size, draw(seed, "units")
        self._drawn: list[tuple[int, Task]] = []

    def add(self, large: Task) -> None:
        starts = np.unique(np.flatnonzero(_shows_units(large)) // self._size) * self._size
        draws = draw_each(self._key, large.first + starts)
        if len(self._drawn) == _SAMPLED_TASKS:
            is_low = draws < self._drawn[-1][0]
            starts, draws = starts[is_low], draws[is_low]
        for at in np.argsort(draws)[:_SAMPLED_TASKS]:
            self._drawn.append((int(draws[at]), large.part(int(starts[at]), self._size).copy()))
        self._drawn = sorted(self._drawn, key=lambda drawn: drawn[0])[:_SAMPLED_TASKS]

    def tasks(self) -> list[Task]:
        """In the order of the inputs."""
        return sorted((task for _, task in self._drawn), key=lambda task: task.first)


def fitted_scale(scored: Iterable[tuple[Task, Int16Array]]) -> tuple[float, int]:
    """The factor, and the number of positions that it rests on. With none, it is the usual one.

    It makes the new scores as large as the old ones on average. A regression would shrink them wherever the two
    disagree.
    """
    pairs = [np.empty((2, 0))]
    for task, found in scored:
        usable = _shows_units(task) & (found != 0) & (np.abs(found) < task.decisive)
        pairs.append(np.abs([fields(task.rows)["score"][usable], found[usable]]))
    sizes = np.sort(np.hstack(pairs), axis=1)
    count = sizes.shape[1]
    old, new = sizes[:, : count - int(_LARGEST_LEFT_OUT * count)].sum(axis=1)
    return (float(f"{old / new:.4g}") if count else USUAL_SCALE), count
