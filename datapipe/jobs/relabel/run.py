"""One run of `datapipe relabel`: read, score in small tasks that are saved as they end, and write in order."""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from datapipe.board.record import NO_SCORE, Rows, fields
from datapipe.files.file import DataFile
from datapipe.files.read import blocks
from datapipe.files.selection import selected_rows, where_filters
from datapipe.files.write import Writer
from datapipe.formats.table import identify
from datapipe.io.damage import Damage, warn
from datapipe.io.paths import PathLike
from datapipe.io.seal import remove_seal
from datapipe.jobs.relabel.blending import blended
from datapipe.jobs.relabel.saved import SavedScores
from datapipe.jobs.relabel.scorer import Scored
from datapipe.jobs.relabel.workers import Workers
from datapipe.runtime.pool import ThreadPool

_TASKS_AHEAD = 8  # For each worker, so that one slow task does not leave the others idle.
_STAGED = "output"  # The output's name in the work folder.


@dataclass(frozen=True, kw_only=True)
class Relabelling:
    """The command's options, which it has checked."""

    output: str
    format: str | None
    lossy: bool
    drop_unfit: bool
    force: bool
    on_error: str
    threads: int
    """For reading and writing."""
    rows_a_task: int
    scale: float
    """Multiplies the scorer's numbers, but not mates."""
    blend: float
    """The old score's share."""

    @property
    def work_folder(self) -> Path:
        return Path(f"{os.path.realpath(self.output)}.relabel")

    def writer(self, path: PathLike, *, compress: bool = True) -> Writer:
        """Writes to `path` what is meant for the output."""
        format, compression = identify(self.output, self.format, flag="--to")
        options: dict[str, Any] = {"lossy": self.lossy, "drop_unfit": self.drop_unfit, "threads": self.threads}
        return Writer(path, format=format + compression if compress else format, name=self.output, **options)


class _Task(NamedTuple):
    rows: Rows
    scored: Scored
    was_saved: bool


def count_positions(files: list[DataFile], job: Relabelling) -> int | None:
    """How many there are to score, or None for a pipe.

    They are also encoded and thrown away, so that damage, and what the output cannot hold, are found before the work.
    """
    if any(file.is_pipe for file in files):
        return None
    if job.on_error == "skip":  # To pass over a compressed frame whose checksum fails, one must know of it beforehand.
        for file in files:
            file.survey()
    count = 0
    with (
        job.writer(os.devnull, compress=False) as writer,
        contextlib.closing(_Reading(files, job, warns=False).rows()) as found,
    ):
        for rows in found:
            fields(rows)["score"] = 1
            writer.add(rows)
            count += len(rows)
    return count


class _Reading:
    def __init__(self, files: list[DataFile], job: Relabelling, *, warns: bool) -> None:
        self._files, self._threads, self._warns = files, job.threads, warns
        self.damage, self.changes, self.count = Damage(job.on_error), Counter[str](), 0

    def rows(self) -> Generator[Rows, None, None]:
        filters = where_filters(self._files)
        with contextlib.closing(blocks(self._files, self._threads)) as found:
            for file, segment, decoded in found:
                warnings = self.damage.meet(file, segment, decoded.faults)
                warn(warnings if self._warns else [])
                self.count += len(decoded.rows)
                self.changes += decoded.changes
                yield selected_rows(decoded.rows, filters[file])


def _score(first: int, rows: Rows, workers: Workers, saved: SavedScores) -> _Task:
    if (scores := saved.get(first, rows)) is not None:
        return _Task(rows, Scored(scores), True)
    scored = workers.score(rows)
    saved.put(first, rows, scored.scores)
    return _Task(rows, scored, False)


def _tasks(found: Iterator[Rows], size: int, workers: Workers, saved: SavedScores) -> Iterator[Callable[[], _Task]]:
    first = 0
    for rows in found:
        for start in range(0, len(rows), size):
            yield functools.partial(_score, first + start, rows[start : start + size], workers, saved)
        first += len(rows)


@contextlib.contextmanager
def _work_folder(job: Relabelling, settings: dict[str, Any]) -> Iterator[SavedScores]:
    """It stays only if the block fails after some scores were saved. Nothing in it is removed but our own files."""
    folder = job.work_folder
    folder.mkdir(exist_ok=True)
    saved, keep = SavedScores(folder, settings, discard=job.force), True
    with contextlib.closing(saved):
        for partial in folder.glob(f".{_STAGED}.*.partial"):  # Left by a run that was killed.
            partial.unlink()
        try:
            yield saved
            keep = False
        finally:
            if not keep or saved.is_empty():
                saved.close()
                saved.path.unlink()
                with contextlib.suppress(OSError):
                    folder.rmdir()


def relabel(
    files: list[DataFile], job: Relabelling, workers: Workers, progress: Callable[[int, bool], None]
) -> dict[str, Any]:
    """Return the report, and close the workers.

    `progress` is told of each further number of positions, and whether an earlier run had scored them.
    """
    reading, staged = _Reading(files, job, warns=True), job.work_folder / _STAGED
    found = reading.rows()
    counts = {"scored": 0, "resumed": 0, "unscored": 0, "restarts": 0}
    format = "".join(identify(job.output, job.format, flag="--to"))
    writer, settings = job.writer(staged), workers.settings()
    with _work_folder(job, settings) as saved:
        # The workers close before the pool does, which ends the searches that its threads are waiting for.
        with writer, ThreadPool(workers.count) as pool, contextlib.closing(workers), contextlib.closing(found):
            tasks = _tasks(found, job.rows_a_task, workers, saved)
            for rows, (scores, restarts), was_saved in pool.in_order(tasks, _TASKS_AHEAD * workers.count):
                fields(rows)["score"] = blended(rows, scores, job.scale, job.blend)
                writer.add(rows)
                unscored = int(np.count_nonzero(scores == NO_SCORE))
                counts["resumed" if was_saved else "scored"] += len(rows) - unscored
                counts["unscored"] += unscored
                counts["restarts"] += restarts
                progress(len(rows), was_saved)
        staged.replace(os.path.realpath(job.output))
        remove_seal(job.output)
    if counts["unscored"]:
        warn([f"the engine kept failing on {counts['unscored']:,} of the positions, which keep their old scores"])
    output = {"path": job.output, "format": format, "positions": writer.positions, "bytes": writer.bytes}
    return {
        "read": reading.count,
        "written": writer.positions,
        **counts,
        "scorer": settings,
        "scale": job.scale,
        "blend": job.blend,
        "lost": {"ranges": reading.damage.ranges, "bytes": reading.damage.bytes},
        "changes": dict(reading.changes + writer.changes),
        "outputs": [output],
    }
