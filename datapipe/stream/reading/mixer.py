"""Taking tasks from the feeds, in the proportions that were asked for."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from datapipe.errors import DataError
from datapipe.jit.compile import Int64Array
from datapipe.runtime.pool import ThreadPool
from datapipe.stream.options import StreamOptions
from datapipe.stream.progress import Place
from datapipe.stream.reading.feed import Feed, TaskResult
from datapipe.stream.reading.plan import total_work
from datapipe.stream.reading.rule_filter import RuleFilter
from datapipe.stream.reading.sources import StageSources

_COUNTED_AHEAD = 2048  # Tasks. With more to come, each bin returns often enough for buffers to make up for each other.
_MANY_ROUNDS = 10  # Of one source in an epoch.
_SIZE_DOUBT = 64  # By at most this factor, the sizes of two files mislead about their counts of positions.


class OpenStage(NamedTuple):
    """What it takes to read one stage."""

    stream: StreamOptions
    sources: StageSources
    rule_filter: RuleFilter
    pool: ThreadPool


class Mixer:
    """An epoch lasts until every feed has ended a round. Feeds that end sooner go round again meanwhile.

    A feed's level is how far it has come in the epoch: the positions read over its weight, or without weights, the
    share of a round. The feed whose next task leaves it at the lowest level goes next.
    """

    def __init__(self, stage: OpenStage, place: Place, stop_round: int | None) -> None:
        self._stage, self._place = stage, place
        stream, (_, plans, weights), rule_filter, pool = stage
        self._is_weighted = weights is not None
        self._weights = weights or {feed: float(plan.task_count) for feed, plan in plans.items()}
        lengths = {feed: total_work(plan.inputs) / self._weights[feed] for feed, plan in plans.items()}
        longest = max(lengths.values())
        self._feeds: dict[int, Feed] = {}
        self._coming: dict[int, Iterator[TaskResult]] = {}
        self._heads: dict[int, TaskResult] = {}  # The next task of each feed, once it has been waited for.
        for number, plan in plans.items():
            laps = int(longest / lengths[number] / _SIZE_DOUBT) if weights and plan.world_size == 1 else 1
            feed = self._feeds[number] = Feed(plan, stream, rule_filter, pool, laps)
            ahead = max(round(pool.threads * self._weights[number] / sum(self._weights.values())), 1)
            self._coming[number] = feed.results(int(place.rounds[number]), int(place.tasks[number]), stop_round, ahead)
        self.epoch_ended = False

    @property
    def names(self) -> str:
        """The files, for a message."""
        names = [one.file.name for one in self._stage.sources.inputs]
        return f"{names[0]} and {len(names) - 1} more" if len(names) > 1 else names[0]

    @property
    def tasks_left(self) -> int:
        """About how many it takes for every feed to end its round."""
        return sum(max(feed.plan.task_count - int(self._place.tasks[n]), 1) for n, feed in self._feeds.items())

    def take(self) -> TaskResult:
        """The next task, or what is left of it."""
        numbers = [number for number in self._feeds if not self._is_empty(number)] or list(self._feeds)
        number = min(numbers, key=self._level_after_next) if len(numbers) > 1 else numbers[0]
        return self._take(number, self._head(number).survivors.read_count)

    def even_out(self) -> list[TaskResult]:
        """The parts of tasks that bring all feeds to one level, to a position."""
        if len(self._feeds) == 1:
            return []
        place, parts = self._place, []
        level = max(place.done[number] / weight for number, weight in self._weights.items())
        for number, weight in self._weights.items():
            count = self._head(number).survivors.read_count
            lacking = round((level * weight - place.done[number]) * (1 if self._is_weighted else count))
            if lacking > 0 and count:
                parts.append(self._take(number, min(int(place.used[number]) + lacking, count)))
        return parts

    def sample(self) -> Iterator[TaskResult]:
        return itertools.chain.from_iterable(feed.sample() for feed in self._feeds.values())

    @property
    def can_count_ahead(self) -> bool:
        """Whether reading the rest of the epoch twice is possible, and does not take too long."""
        return self.tasks_left <= _COUNTED_AHEAD and not any(one.file.is_pipe for one in self._stage.sources.inputs)

    def count_ahead(self) -> Int64Array | None:
        """The survivors in each bin from here to the epoch's end, or None if that is too far after all."""
        scout, coming = Mixer(self._stage, self._place.copy(), None), np.zeros_like(self._place.taken)
        for _ in range(2 * _COUNTED_AHEAD):  # Feeds may go round again, and compressed ones be longer than guessed.
            coming += scout.take().survivors.have
            if scout.epoch_ended:
                return coming + sum(part.survivors.have for part in scout.even_out())
        return None

    def _is_empty(self, number: int) -> bool:
        """Whether a weighted feed has tried every share in this epoch, and has found no position."""
        tried_all = self._place.finished[number] > self._feeds[number].plan.world_size
        return self._is_weighted and bool(tried_all) and not self._place.done[number]

    def _head(self, number: int) -> TaskResult:
        if number not in self._heads:
            self._heads[number] = next(self._coming[number])
        return self._heads[number]

    def _progress(self, number: int, stop: int) -> float:
        """What taking a feed's next task up to a position adds to what the feed has done."""
        positions, count = stop - int(self._place.used[number]), self._head(number).survivors.read_count
        return positions if self._is_weighted else positions / count if count else 1

    def _level_after_next(self, number: int) -> float:
        more = self._progress(number, self._head(number).survivors.read_count)
        return float(self._place.done[number] + more) / self._weights[number]

    def _take(self, number: int, stop: int) -> TaskResult:
        place, task = self._place, self._head(number)
        start, count = int(place.used[number]), task.survivors.read_count
        if start > count:
            raise ValueError("the state does not fit these files: it is past the end of a task")
        place.done[number] += self._progress(number, stop)
        place.used[number] = stop if stop < count else 0
        if stop - start < count:
            task = task._replace(survivors=task.survivors.part(start, stop), key=task.key ^ start)
        if start:
            task = task._replace(findings=[], warnings=[])
        if stop == count:
            del self._heads[number]
            place.tasks[number] = 0 if task.rounds_ended else place.tasks[number] + 1
            if task.rounds_ended:
                task.warnings.extend(self._end_rounds(number, task.rounds_ended))
        return task

    def _end_rounds(self, number: int, count: int) -> list[str]:
        """Return any warning that is due."""
        place, plan = self._place, self._feeds[number].plan
        before = int(place.finished[number])
        place.rounds[number] += count
        place.finished[number] += count
        self.epoch_ended = all(place.finished[feed] for feed in self._feeds)
        name = plan.inputs[0].file.source.name
        if self._is_empty(number):
            stream = self._stage.stream
            if not stream.holdout:
                raise DataError(f"{name}: has a weight, but no positions to read")
            if stream.split == "train":
                return [f"{name} has no game that is not held out, so the other sources share its weight"]
        if place.done[number] and before <= _MANY_ROUNDS < before + count:
            return [
                f"{name} is read more than {_MANY_ROUNDS} times in an epoch, since it is small for its weight. "
                "A network may learn its positions by heart: lower the weight, or add data"
            ]
        return []
