"""One run of `relabel`: read, score in small tasks that are saved as they end, and write in order."""

import contextlib
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from datapipe.board.record import NO_SCORE, Rows, fields
from datapipe.cluster.engine import open_engine
from datapipe.errors import UsageError, usage_errors
from datapipe.files.file import DataFile
from datapipe.files.guard import Guard, check_outputs, is_stream
from datapipe.files.outputs import Outputs
from datapipe.files.scan import Block, scan
from datapipe.files.write import Writer
from datapipe.formats.table import identify
from datapipe.io.damage import warn
from datapipe.io.paths import PathLike
from datapipe.io.urls import is_url
from datapipe.jobs.inputs import Inputs, files_read, filtered_sources, one_stage_of, open_inputs
from datapipe.jobs.relabel.blending import blended
from datapipe.jobs.relabel.network import NetworkScorer
from datapipe.jobs.relabel.options import USUAL_NODES, USUAL_SCALE, RelabelOptions
from datapipe.jobs.relabel.saved import SavedScores, work_folder
from datapipe.jobs.relabel.scorer import Scored, Scorer
from datapipe.jobs.relabel.uci import UciScorer
from datapipe.jobs.relabel.workers import Workers
from datapipe.network.exported import load_network
from datapipe.progress import Meter, ShowProgress
from datapipe.runtime.pool import MAX_THREADS, ThreadPool

_TASKS_AHEAD = 8  # For each worker, so that one slow task does not leave the others idle.


class _Task(NamedTuple):
    rows: Rows
    scored: Scored
    was_saved: bool


def _count_positions(files: list[DataFile], out: str, options: RelabelOptions, on_error: str) -> int | None:
    """How many there are to score, or None for a pipe.

    They are also encoded and thrown away, so that damage, and what the output cannot hold, are found before the work.
    """
    if any(file.is_pipe for file in files):
        return None
    format, _ = identify(out, options.to, flag="--to")
    writer = Writer(
        os.devnull, format=format, name=out, lossy=options.lossy, drop_unfit=options.drop_unfit, threads=options.threads
    )
    with writer, scan(files, on_error=on_error, threads=options.threads, warns=False) as found:
        for block in found:
            fields(block.rows)["score"] = 1
            writer.add(block.rows)
    return found.kept


def _score(first: int, rows: Rows, workers: Workers, saved: SavedScores) -> _Task:
    if (scores := saved.get(first, rows)) is not None:
        return _Task(rows, Scored(scores), True)
    scored = workers.score(rows)
    saved.put(first, rows, scored.scores)
    return _Task(rows, scored, False)


def _tasks(found: Iterable[Block], size: int, workers: Workers, saved: SavedScores) -> Iterator[Callable[[], _Task]]:
    first = 0
    for block in found:
        for start in range(0, len(block.rows), size):
            yield functools.partial(_score, first + start, block.rows[start : start + size], workers, saved)
        first += len(block.rows)


def _chosen_scorer(options: RelabelOptions, on_error: str) -> tuple[Callable[[], Scorer], int, float]:
    """What makes a scorer, the size of its tasks, and the factor for its numbers."""
    if search := options.search(nodes=USUAL_NODES):
        make = functools.partial(UciScorer, search, on_error == "skip")
        return make, UciScorer.ROWS_A_TASK, options.uci_scale or USUAL_SCALE
    return functools.partial(NetworkScorer, load_network(options.network)), NetworkScorer.ROWS_A_TASK, 1.0


def relabel(
    inputs: Inputs = None, out: PathLike | None = None, *, progress: ShowProgress = None, **keywords: Any
) -> dict[str, Any]:
    """Score positions again and write them to `out`, as `datapipe relabel` does. The keywords are its flags."""
    options = RelabelOptions.from_keywords(keywords)
    if (options.uci is None) == (options.network is None):
        raise UsageError("give either --uci or --network")
    if out is None or is_stream(out := os.fspath(out)) or is_url(out):
        raise UsageError("the output must be a local file, beside which finished work can be kept")
    stream = one_stage_of(inputs, options)
    files, protected = open_inputs(filtered_sources(stream)), files_read(stream, options)
    check_outputs([out], protected, force=options.force)
    make, rows_a_task, scale = _chosen_scorer(options, stream.on_error)
    total = _count_positions(files, out, options, stream.on_error)
    counts = {"scored": 0, "resumed": 0, "unscored": 0, "restarts": 0}
    with contextlib.ExitStack() as stack:
        with usage_errors():
            engine = open_engine(options.engine or ("ray" if options.address else "local"), options.address)
        count = options.workers or options.threads or min(engine.cores(), MAX_THREADS)
        workers = Workers(stack.enter_context(engine), make, count)
        settings = workers.settings()
        saved = stack.enter_context(work_folder(out, settings, discard=options.force))
        outputs = Outputs(
            Guard(protected, force=options.force),
            format=options.to,
            lossy=options.lossy,
            drop_unfit=options.drop_unfit,
            threads=options.threads,
            partial_folder=saved.path.parent,
        )
        writer = stack.enter_context(stack.enter_context(outputs).open(out))
        meter, pool = stack.enter_context(Meter(progress, total)), stack.enter_context(ThreadPool(count))
        stack.callback(workers.close)  # That ends the searches for which the pool's threads are waiting.
        found = stack.enter_context(scan(files, on_error=stream.on_error, threads=options.threads))
        tasks = _tasks(found, rows_a_task, workers, saved)
        for rows, (scores, restarts), was_saved in pool.in_order(tasks, _TASKS_AHEAD * count):
            fields(rows)["score"] = blended(rows, scores, scale, options.blend)
            writer.add(rows)
            unscored = int(np.count_nonzero(scores == NO_SCORE))
            counts["resumed" if was_saved else "scored"] += len(rows) - unscored
            counts["unscored"] += unscored
            counts["restarts"] += restarts
            meter.advance(len(rows), resumed=was_saved)
    if counts["unscored"]:
        warn([f"the engine kept failing on {counts['unscored']:,} of the positions, which keep their old scores"])
    return {
        "read": found.read,
        "written": writer.positions,
        **counts,
        "scorer": settings,
        "scale": scale,
        "blend": options.blend,
        "lost": found.lost,
        "changes": dict(found.changes + writer.changes),
        "outputs": outputs.written,
    }
