"""The stream's serial part: it passes buffers from the mixer to the sampler, and makes windows of what is picked."""

import math
from collections.abc import Generator

import numpy as np

from datapipe.errors import DataError
from datapipe.io.damage import Damage
from datapipe.jit.compile import Int64Array
from datapipe.rules.skip import as_skip
from datapipe.runtime.arena import Arena
from datapipe.sampling.draws import draw
from datapipe.sampling.select import count_bins
from datapipe.stream.batching.window import Window, WindowBlock
from datapipe.stream.empty_epochs import EmptyEpochs
from datapipe.stream.match import as_match
from datapipe.stream.matching.candidates import Thinner
from datapipe.stream.matching.matcher import Matcher
from datapipe.stream.matching.sampler import BufferSampler
from datapipe.stream.progress import Progress
from datapipe.stream.reading.feed import TaskResult
from datapipe.stream.reading.mixer import Mixer, OpenStage

BUFFER_ROWS = 850_000
_BUFFER_COUNTS = 1 << 22  # Bounds the tasks' histograms when a key has very many bins.
_TELLING_ROWS = 500  # A smaller task can lack many bins by chance.


class WindowMaker:
    """For one stage, which has so many `rows`, or else no end but that of the epochs."""

    def __init__(
        self,
        stage: OpenStage,
        progress: Progress,
        damage: Damage,
        arena: Arena,
        *,
        rank: int,
        rows: int | None,
        epochs: int | None,
    ) -> None:
        self._stage, self._progress, self._damage = stage, progress, damage
        self._rank, self._rows, self._epochs = rank, rows or math.inf, epochs or math.inf
        # A stream's only feed has a round for each epoch. Reading past the last would be wasted, and a pipe cannot.
        self._mixer = Mixer(
            stage, progress.place, epochs if len(progress.place.rounds) == 1 and not progress.stage else None
        )
        match = as_match(stage.stream.match)
        self._matcher = Matcher(match, as_skip(stage.stream.skip), progress) if match else None
        thinner = Thinner(stage.rule_filter, stage.pool) if stage.rule_filter.thins else None
        self._sampler = BufferSampler(self._matcher, thinner, stage.pool, arena, progress)
        self._bin_count = stage.rule_filter.key.size * stage.rule_filter.bin_sets
        self._window_rows = stage.stream.shuffle_rows
        # A window has one set of weights, so a match that weighs takes it as one buffer.
        self._buffer_rows = (
            self._window_rows if match and match.mode == "weigh" else min(self._window_rows, BUFFER_ROWS)
        )
        self._warnings: list[str] = []
        world_size = max(plan.world_size for plan in stage.sources.plans.values())
        self._empty_epochs = EmptyEpochs(world_size, self._epochs, begins_late=progress.stage > 0)

    def windows(self) -> Generator[Window | None, None, None]:
        """Before each window comes None, when its first buffer has been read and it is about to take memory."""
        while self._progress.epoch < self._epochs and self._progress.stage_rows < self._rows:
            yield from self._window()

    def _window(self) -> Generator[Window | None, None, None]:
        """An epoch's end also ends a window, so that epochs do not mix."""
        progress, sampler, mixer = self._progress, self._sampler, self._mixer
        before, rows, rows_left = progress.copy(), 0, self._rows - progress.stage_rows
        blocks: list[WindowBlock] = []
        while rows < min(self._window_rows, rows_left) and not mixer.epoch_ended:
            sampler.wait(but=self._stage.pool.threads // 2)  # Waiting for every block would leave many workers idle.
            tasks = self._buffer(self._survivors_for(rows_left - rows))
            if progress.place.buffers == before.place.buffers:
                yield None
            picked = self._sample(tasks)
            del tasks
            blocks += [block for block in picked if len(block.rows)]
            added = sum(len(block.rows) for block in picked)
            rows += added
            if added and sampler.weights is not None:
                break
            if rows + added / 2 > self._window_rows:  # Another buffer would take it farther from its size than it is.
                break
        if mixer.epoch_ended:
            self._end_epoch()
        sampler.end_window()
        self._count_sources(blocks, rows)
        progress.stage_rows += int(min(rows, rows_left))
        key = draw(self._stage.stream.seed, "window", self._rank, before.stage, before.epoch, before.place.buffers)
        warnings, self._warnings = self._warnings, []
        window = Window(blocks, key, before, progress.copy(), sampler.weights, warnings)
        if rows > rows_left:
            window.shorten(int(rows_left))
            progress.tally = window.after.tally.copy()
        yield window

    def _survivors_for(self, rows: float) -> float:
        """The size of the next buffer. It is smaller near a stage's end, since the rows past that are not delivered."""
        tally = self._progress.tally
        if rows >= self._buffer_rows:
            return self._buffer_rows
        return min(rows * max(int(tally.available.sum()), 1) / max(int(tally.delivered.sum()), 1), self._buffer_rows)

    def _buffer(self, size: float) -> list[TaskResult]:
        tasks: list[TaskResult] = []
        mixer, rows, taken = self._mixer, 0, 0
        while not mixer.epoch_ended and len(tasks) * self._bin_count < _BUFFER_COUNTS:
            task = self._counted(mixer.take())
            survivors = task.survivors.total
            tasks += [task] if survivors else []
            rows, taken = rows + survivors, taken + 1
            # A buffer ends when another task like this would overfill it.
            # A small remainder of the epoch would be a poor buffer, so this one takes it in.
            remainder_is_small = 4 * mixer.tasks_left * rows < taken * size
            if rows + survivors >= (1.25 if remainder_is_small else 1) * size:
                break
        return tasks + [part for part in map(self._counted, mixer.even_out()) if part.survivors.total]

    def _counted(self, task: TaskResult) -> TaskResult:
        """Count what was read, and raise or warn for what was found in it."""
        tally, damage = self._progress.tally, self._damage
        for file, segment, faults in task.findings:
            self._warnings += damage.meet(file, segment, faults)
            tally.lost_ranges, tally.lost_bytes = damage.ranges, damage.bytes
        self._warnings += task.warnings
        self._progress.place.read += task.survivors.read_count
        tally.source_read += task.survivors.read
        tally.skipped += task.survivors.skipped
        if len(tally.by_file):
            tally.by_file += task.survivors.counts.ravel()
            tally.file_sizes += task.survivors.sizes
        return task

    def _sample(self, tasks: list[TaskResult]) -> list[WindowBlock]:
        progress, matcher = self._progress, self._matcher
        haves = np.array([task.survivors.counts for task in tasks], np.int64).reshape(-1, self._bin_count)
        if matcher:
            have = progress.tally.by_bin(haves)
            matcher.serve(have)
            if not self._mixer.epoch_ended and not progress.place.looked_ahead:
                self._look_ahead(matcher, tasks, have)
        key = draw(self._stage.stream.seed, "split", self._rank, progress.stage, progress.epoch, progress.place.buffers)
        blocks = self._sampler.sample(tasks, haves, key, is_last=self._mixer.epoch_ended)
        if matcher:
            self._warnings += matcher.warnings(self._mixer.epoch_ended)
        return blocks

    def _look_ahead(self, matcher: Matcher, tasks: list[TaskResult], have: Int64Array) -> None:
        """Where the data is sorted, a buffer says little about its epoch, so count what is to come."""
        progress, lopsided = self._progress, False
        if not progress.tally.available.any() and not progress.place.buffers and matcher.may_lack_bins:
            sample = [task.survivors.have for task in self._mixer.sample()]
            matcher.serve(sum(sample, have))
            haves = [task.survivors.have for task in tasks] + sample
            # Sorted files can hide a rare bin from any sample.
            lopsided = any(matcher.wanted[one == 0].sum() > 0.5 for one in haves if one.sum() > _TELLING_ROWS)
            matcher.serve(have)
        if (lopsided or matcher.lacks(have)) and self._mixer.can_count_ahead:
            progress.place.looked_ahead = 1
            if (coming := self._mixer.count_ahead()) is not None:
                matcher.expect(coming + have)

    def _count_sources(self, blocks: list[WindowBlock], rows: int) -> None:
        delivered, pool = self._progress.tally.source_delivered, self._stage.pool
        if len(delivered) == 1:
            delivered += rows
        else:
            for job in [pool.submit(count_bins, block.sources, len(delivered), urgent=True) for block in blocks]:
                delivered += job.result()

    def _end_epoch(self) -> None:
        if self._empty_epochs.show_that_none_will_come(self._progress):
            raise DataError(self._why_nothing())
        self._progress.next_epoch()
        self._mixer.epoch_ended = False

    def _why_nothing(self) -> str:
        place, stream = self._progress.place, self._stage.stream
        if place.seen:
            cause = f"the match took none of {place.seen} survivors: the target gives their bins no weight, or too few"
        elif place.read:
            names = self._stage.rule_filter.names
            counts = sorted(zip(self._progress.tally.skipped.tolist(), names, strict=True), reverse=True)
            takers = ", ".join(f"{name} ({count})" for count, name in counts if count)
            cause = f"every position was skipped, by the rule {takers}; turn it off with dp.Skip or --skip none"
        else:
            cause = (
                f"there are no positions in the {stream.split} split" if stream.holdout else "there are no positions"
            )
        return f"{self._mixer.names}: an epoch gave no rows: {cause}"
