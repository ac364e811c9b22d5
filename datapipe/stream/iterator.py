"""An open stream."""

import contextlib
import copy
import functools
import os
import weakref
from collections.abc import Mapping, Sequence
from typing import Any, Self

from datapipe import checks
from datapipe.board.order import hash_games
from datapipe.files.file import compile_decoders
from datapipe.files.preview import holdout_unit
from datapipe.io.damage import warn
from datapipe.jit.compile import compile_kernels
from datapipe.jit.precompile import compiling_meanwhile
from datapipe.rules.skip import as_skip
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import ThreadPool, thread_count
from datapipe.sampling.draws import draw_into
from datapipe.stream import state as states
from datapipe.stream.batch import Batch
from datapipe.stream.batching.cutter import BatchCutter
from datapipe.stream.batching.filling import Filler
from datapipe.stream.batching.prefetcher import WindowPrefetcher
from datapipe.stream.match import as_match
from datapipe.stream.matching.sampler import compile_matching
from datapipe.stream.options import StreamOptions, stage_streams
from datapipe.stream.progress import Progress, Tally
from datapipe.stream.reading.mixer import OpenStage
from datapipe.stream.reading.needs import check_labels
from datapipe.stream.reading.pawns import scale_warnings, stage_pawns
from datapipe.stream.reading.rule_filter import RuleFilter, rule_names
from datapipe.stream.reading.sources import OpenSources
from datapipe.stream.report import report
from datapipe.stream.stages import staged_windows


def _compile_after_reading(filler: Filler) -> None:
    filler.compile()
    compile_matching()
    compile_kernels(draw_into, hash_games)


def _compile(sources: OpenSources, rule_filters: Sequence[RuleFilter], filler: Filler, threads: int) -> None:
    the_rest, has_second_core = functools.partial(_compile_after_reading, filler), min(threads, thread_count(None)) > 1
    with compiling_meanwhile(the_rest) if has_second_core else contextlib.nullcontext():
        compile_decoders(one.file for one in sources.inputs)
        for rule_filter in rule_filters:
            rule_filter.compile()
    the_rest()


class Batches:
    """The iterator from `Stream.open`. Leaving its `with` block, an error, or dropping it stops its threads."""

    def __init__(
        self,
        stream: StreamOptions,
        *,
        threads: int | None,
        epochs: int | None,
        rank: int,
        world_size: int,
        state: Mapping[str, Any] | None,
        filler: Filler | None = None,
        share_seed: int | None = None,
    ) -> None:
        """Ranks with one `share_seed` get disjoint parts of the data even if their streams' seeds differ."""
        threads = thread_count(threads)
        epochs = None if epochs is None else checks.whole_number("epochs", epochs, 1)
        world_size = checks.whole_number("world_size", world_size, 1)
        rank = checks.whole_number("rank", rank, 0, world_size - 1)
        self._process, self._has_stages, arena = os.getpid(), bool(stream.stages), Arena()

        stage_rows, stages = zip(*stage_streams(stream), strict=True)
        sources = OpenSources(stages, rank, world_size, arena, share_seed)
        for one in sources.inputs:
            if one.file.is_pipe and (epochs != 1 or sources.feed_count > 1 or len(stages) > 1):
                raise ValueError(
                    f"{one.file.name} can be read only once, so it needs epochs=1 and no weights or stages"
                )
        self._source_names, self._matches = sources.names, [as_match(stage.match) for stage in stages]
        names = rule_names(stages)
        rule_filters = []
        for stage, of_stage in zip(stages, sources.stages, strict=True):
            pawns = stage_pawns(of_stage, as_skip(stage.skip), len(sources.names))
            rule_filters.append(
                RuleFilter(stage, of_stage.sources, len(sources.names), names, arena, pawns, of_stage.plans.values())
            )

        self._shape = states.CounterSizes(
            sources.feed_count, len(sources.names), names, [(one.key.size, one.bin_sets) for one in rule_filters]
        )
        source_numbers = [list(stage.sources) for stage in sources.stages]
        # It calls the user's functions on trial positions, which only a stream whose state is used has to bear.
        self._fingerprint = functools.cache(
            functools.partial(states.fingerprint, stream, sources.inputs, source_numbers, rank, world_size)
        )
        progress, offset = self._shape.start(), 0
        if state is not None:
            progress, offset = states.restore(state, self._fingerprint(), self._shape, sources.inputs)
        self._first = progress.copy()
        warn(sources.sharing_warnings(world_size))

        filler = filler or Filler.of(stream)
        _compile(sources, rule_filters, filler, threads)
        self._unusable = check_labels(stages, sources.stages)
        warn([file.warning for file in self._unusable])
        self._holdout = holdout_unit([one.file for one in sources.inputs]) if stream.holdout else None
        if state is None and rank == 0:  # So that a run says it once.
            warn(scale_warnings(sources))
        pool = ThreadPool(threads)
        open_stages = [OpenStage(*parts, pool) for parts in zip(stages, sources.stages, rule_filters, strict=True)]
        windows = staged_windows(
            list(zip(stage_rows, open_stages, strict=True)), progress, arena.part("picks"), rank=rank, epochs=epochs
        )
        self._windows = WindowPrefetcher(windows, pool, arena)
        self._finalizer = weakref.finalize(self, self._windows.stop, wait=False)
        self._cutter = BatchCutter(self._windows, pool, arena.part("batches"), stream.batch_size, filler, offset)
        self._warned: set[str] = set()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Batch:
        if os.getpid() != self._process:
            raise RuntimeError("threads do not survive a fork: open the stream in the process that reads it")
        if not self._finalizer.alive:
            raise StopIteration
        try:
            return self._cutter.next()
        except BaseException:
            self.close()
            raise
        finally:
            if messages := self._cutter.warnings:
                self._cutter.warnings = []
                new = [message for message in dict.fromkeys(messages) if message not in self._warned]
                self._warned.update(new)
                warn(new)

    def close(self) -> None:
        """Stop the threads. `state` and `report` still work."""
        if self._finalizer.detach():
            self._cutter.clear()
            self._windows.stop(wait=True)
            if window := self._cutter.window:
                self._cutter.window = window.without_rows()

    def state(self) -> dict[str, Any]:
        """JSON data from which `Stream.open(state=...)` goes on after the last batch that was handed over."""
        window, offset = self._cutter.window, self._cutter.offset
        progress = window.before if window else self._first
        if window and offset == window.size:
            progress, offset = window.after, 0
        return states.save(copy.deepcopy(self._fingerprint()), self._shape, progress, offset)

    def report(self) -> dict[str, Any]:
        """JSON data on the rows handed over so far, and on the reading that their windows took."""
        self._cutter.find_window()
        window = self._cutter.window
        return self._report(window.after, window.tally(self._cutter.offset)) if window else window_report(self)

    def _report(self, progress: Progress, tally: Tally) -> dict[str, Any]:
        found = report(tally, self._matches[progress.stage], self._shape.rules, self._source_names)
        found["holdout"] = self._holdout
        found["unusable_files"] = [file.report for file in self._unusable]
        return found | {"stage": progress.stage + 1} if self._has_stages else found


def window_report(batches: Batches) -> dict[str, Any]:
    """The report as it will be at the end of the current window, where what was read and delivered belong together."""
    window = batches._cutter.window
    progress = window.after if window else batches._first
    return batches._report(progress, progress.tally)


def skip_rows(batches: Batches, rows: int) -> int:
    """Pass over rows before the first batch, which spares making them. Return fewer only at the stream's end."""
    return batches._cutter.skip(rows)
