"""One run of `relabel`: look the inputs over, score them in tasks that are saved as they end, and write in order."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from datapipe.board.labels import set_labels
from datapipe.board.positions import Positions
from datapipe.board.record import fields
from datapipe.cluster.engine import open_engine
from datapipe.errors import UsageError, usage_errors
from datapipe.files.guard import Guard, check_outputs, is_stream
from datapipe.files.outputs import Outputs
from datapipe.files.scan import Block, scan
from datapipe.files.write import Writer
from datapipe.io.damage import warn
from datapipe.io.paths import PathLike
from datapipe.io.urls import is_url
from datapipe.jobs.inputs import Inputs, files_read, filtered_sources, one_stage_of, open_inputs
from datapipe.jobs.relabel.blending import blended
from datapipe.jobs.relabel.choice import ScorerChoice, chosen_scorer
from datapipe.jobs.relabel.first_pass import FirstPass, start_of_pipe
from datapipe.jobs.relabel.options import RelabelOptions
from datapipe.jobs.relabel.saved import work_folder
from datapipe.jobs.relabel.scoring import COUNTS, Scoring, is_same_scorer
from datapipe.jobs.relabel.tablebases import Tablebases
from datapipe.jobs.relabel.tasks import Task, TaskMaker
from datapipe.jobs.relabel.units import TaskSample, fitted_scale
from datapipe.jobs.relabel.workers import Workers
from datapipe.progress import Meter, ShowProgress
from datapipe.runtime.pool import MAX_THREADS, ThreadPool


def relabel(
    inputs: Inputs = None,
    out: PathLike | None = None,
    *,
    scorer: Callable[[Positions], Any] | None = None,
    progress: ShowProgress = None,
    **keywords: Any,
) -> dict[str, Any]:
    """Write the inputs to `out` with new scores, new results or both, as `datapipe relabel` does.

    The keywords are its flags. `scorer` takes the place of `uci` or `network`: it is a function from a block of
    positions to the mover's score for each. After an interruption, the same call goes on.
    """
    options = RelabelOptions.from_keywords(keywords)
    if out is None or is_stream(os.fspath(out)) or is_url(os.fspath(out)):
        raise UsageError("the output must be a local file, beside which finished work can be kept")
    with contextlib.ExitStack() as cleanup:
        run = _Run(inputs, os.fspath(out), options, scorer, cleanup)
        labelling = run.write_with_old_scores(progress) if run.choice is None else run.score(run.choice, progress)
    if labelling["unscored"]:
        warn([f"the scorer kept failing on {labelling['unscored']:,} of the positions, which keep their old scores"])
    return run.report(labelling)


class _Run:
    """What it opens stays open until `cleanup` ends. Only then does the output appear."""

    def __init__(
        self, inputs: Inputs, out: str, options: RelabelOptions, function: Any, cleanup: contextlib.ExitStack
    ) -> None:
        # The features are the network's, and must not be taken for the recipe's.
        stream = one_stage_of(inputs, dataclasses.replace(options, features=None, given=options.given - {"features"}))
        self.choice = chosen_scorer(options, function, pass_over=stream.on_error == "skip")
        self._out, self._options, self._seed, self._cleanup = out, options, stream.seed, cleanup
        self._files = open_inputs(filtered_sources(stream))
        self._tablebases = None
        self._protected = [*files_read(stream, options), *(self.choice.files if self.choice else [])]
        if options.syzygy is not None:
            self._tablebases = cleanup.enter_context(contextlib.closing(Tablebases(options.syzygy)))
            self._protected += self._tablebases.files
        check_outputs([out], self._protected, force=options.force)
        self._scan = functools.partial(scan, self._files, on_error=stream.on_error, threads=options.threads)
        self._found = cleanup.enter_context(self._scan())
        self._maker, self._results_changed = TaskMaker(self._tablebases, unmask=options.unmask), 0

    def write_with_old_scores(self, progress: ShowProgress) -> dict[str, Any]:
        first_pass = FirstPass(self._out, self._options)
        tasks = self._tasks_after(first_pass)
        self._open_output(None)
        meter = self._cleanup.enter_context(Meter(progress, first_pass.total))
        for task in tasks:
            self._write(task)
            meter.advance(len(task.rows))
        return dict.fromkeys(COUNTS, 0) | {"scorer": None, "scale": 1.0, "scale_fitted_on": 0}

    def score(self, choice: ScorerChoice, progress: ShowProgress) -> dict[str, Any]:
        options, enter, workers = self._options, self._cleanup.enter_context, self._start_workers(choice)
        settings = workers.settings()
        saved = enter(work_folder(self._out, settings, with_labels=choice.sees_labels, discard=options.force))
        sample = TaskSample(choice.rows_a_task, self._seed) if choice.scale is None else None
        first_pass = FirstPass(self._out, options, saved, choice.rows_a_task, sample)
        tasks = self._tasks_after(first_pass)
        if not first_pass.saved_task:
            saved.clear()
        elif choice.repeats_itself and not is_same_scorer(workers, *first_pass.saved_task):
            saved.refuse("which differ from those that the scorer gives now")
        saved.claim()

        self._open_output(saved.path.parent)
        scoring = Scoring(workers, saved, enter(ThreadPool(workers.count)), enter(Meter(progress, first_pass.total)))
        self._cleanup.callback(workers.close)  # That ends the searches for which the pool's threads are waiting.
        scale, fitted_on = fitted_scale(scoring.sample(sample.tasks())) if sample else (choice.scale or 1.0, 0)
        for task, found in scoring.scores(part for large in tasks for part in large.parts(choice.rows_a_task)):
            fields(task.rows)["score"] = blended(task.rows, found, scale, options.blend, task.decisive)
            self._write(task)
        return scoring.counts | {"scorer": settings, "scale": scale, "scale_fitted_on": fitted_on}

    def report(self, labelling: dict[str, Any]) -> dict[str, Any]:
        return {
            "read": self._found.read,
            "written": self._writer.positions,
            **labelling,
            "blend": self._options.blend,
            "results_changed": self._results_changed,
            "probes": self._tablebases.probes if self._tablebases else 0,
            "missing_tables": sorted(self._tablebases.missing) if self._tablebases else [],
            "lost": self._found.lost,
            "changes": dict(self._found.changes + self._writer.changes),
            "outputs": self._outputs.written,
        }

    def _start_workers(self, choice: ScorerChoice) -> Workers:
        options = self._options
        with usage_errors():
            engine = open_engine(options.engine or ("ray" if options.address else "local"), options.address)
        self._cleanup.enter_context(engine)
        return Workers(engine, choice.make, options.workers or choice.workers or min(engine.cores(), MAX_THREADS))

    def _tasks_after(self, first_pass: FirstPass) -> Iterator[Task]:
        """Make the first pass, and return the tasks of the second."""
        blocks: Iterable[Block] = self._found
        if any(file.is_pipe for file in self._files):
            start, blocks = start_of_pipe(self._found)
            first_pass.look_over(self._maker.tasks(start, probes=False), is_whole=False)
        else:
            with self._scan(warns=False) as found:
                first_pass.look_over(self._maker.tasks(found, probes=False), is_whole=True)
        return self._maker.tasks(blocks, probes=True)

    def _open_output(self, partial_folder: PathLike | None) -> None:
        options = self._options
        self._outputs = Outputs(
            Guard(self._protected, force=options.force),
            format=options.to,
            lossy=options.lossy,
            drop_unfit=options.drop_unfit,
            threads=options.threads,
            partial_folder=partial_folder,
        )
        self._cleanup.enter_context(self._outputs)
        self._writer: Writer = self._cleanup.enter_context(self._outputs.open(self._out))

    def _write(self, task: Task) -> None:
        if self._tablebases:
            is_changed = (task.results != Positions(task.rows).result) & ~np.isnan(task.results)
            self._results_changed += int(np.count_nonzero(is_changed))
            set_labels(task.rows, None, task.results)
        self._writer.add(task.rows)
