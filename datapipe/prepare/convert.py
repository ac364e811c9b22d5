"""One run of `datapipe convert`: read, interleave, drop repeats, filter, shuffle, split and write, in that order."""

import contextlib
import os
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from datapipe.board.record import Rows, empty_rows, fields
from datapipe.errors import DataWarning
from datapipe.formats.damage import Damage, warn
from datapipe.formats.file import DataFile
from datapipe.formats.read import Block, blocks
from datapipe.prepare.dedup import distinct
from datapipe.prepare.interleave import interleaved
from datapipe.prepare.outputs import Outputs, is_stream
from datapipe.prepare.parts import Parts
from datapipe.prepare.piles import Room
from datapipe.prepare.shuffle import shuffled

if TYPE_CHECKING:
    from datapipe.stream.filtering import Filter

_HELD_OUT = 128  # The spare bit of a row's flags. Games are split while they are whole, and written much later.


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """The command's options, which it has checked."""

    output: str
    format: str | None
    lossy: bool
    force: bool
    on_error: str
    threads: int
    interleave: bool
    dedup: bool
    filter: "Filter | None"
    shuffle: bool
    seed: int
    holdout: float
    holdout_output: str | None
    part_size: int | None
    memory: int  # Bytes.
    temp_dir: str | None

    @property
    def room(self) -> Room:
        """Beside the output unless told otherwise: the system's temporary folder is often small, or in memory."""
        beside = tempfile.gettempdir() if is_stream(self.output) else os.path.dirname(os.path.realpath(self.output))
        return Room(self.memory, self.temp_dir or beside)


class _Reading:
    def __init__(self, job: Conversion, on_block: Callable[[Block], None]) -> None:
        self._job, self._on_block = job, on_block
        self.damage, self.positions, self.changes = Damage(job.on_error), 0, Counter[str]()

    def rows(self, files: list[DataFile]) -> Generator[Rows, None, None]:
        job = self._job
        if job.holdout:
            _mark_holdout(empty_rows(0), job.holdout)  # Compile before threads start.
        # To pass over a compressed frame whose checksum fails, one must know of it before reading its start.
        sizes = [file.survey() for file in files if not file.is_pipe and (job.interleave or job.on_error == "skip")]
        if job.interleave:
            yield from interleaved(files, sizes, self._accept, job.threads, job.room)
        else:
            with contextlib.closing(blocks(files, job.threads)) as found:
                yield from map(self._accept, found)

    def _accept(self, block: Block) -> Rows:
        rows = block.decoded.rows
        warn(self.damage.meet(block.file, block.piece, block.decoded.faults))
        self.positions += len(rows)
        self.changes += block.decoded.changes
        if self._job.holdout:
            _mark_holdout(rows, self._job.holdout)
        self._on_block(block)
        return rows


def _mark_holdout(rows: Rows, share: float) -> None:
    from datapipe.rules.holdout import held_out

    fields(rows)["flags"][held_out(rows, share)] |= _HELD_OUT


def _counted(all_rows: Iterable[Rows], counts: Counter[str], name: str) -> Iterator[Rows]:
    for rows in all_rows:
        counts[name] += len(rows)
        yield rows


def convert(
    files: list[DataFile], job: Conversion, *, on_block: Callable[[Block], None], on_written: Callable[[int], None]
) -> dict[str, Any]:
    """Return the report. The two functions are for showing progress."""
    reading, counts = _Reading(job, on_block), Counter[str]()
    outputs = Outputs(files, format=job.format, lossy=job.lossy, force=job.force, threads=job.threads)
    with outputs, contextlib.ExitStack() as stack:
        parts = stack.enter_context(Parts(outputs, job.output, job.part_size)) if job.part_size else None
        holdout = stack.enter_context(outputs.open(job.holdout_output)) if job.holdout_output else None
        main = parts or stack.enter_context(outputs.open(job.output))

        flow: Iterator[Rows] = stack.enter_context(contextlib.closing(reading.rows(files)))
        if job.dedup:
            flow = _counted(distinct(flow, job.room), counts, "distinct")
        if job.filter:
            flow = job.filter.apply(flow)
        if job.shuffle:
            flow = shuffled(flow, job.seed, job.room)
        for rows in flow:
            on_written(len(rows))
            if holdout:
                held = fields(rows)["flags"] >= _HELD_OUT
                fields(rows)["flags"] &= _HELD_OUT - 1
                holdout.add(rows[held])
                rows = rows[~held]
            main.add(rows)

    written = sorted(outputs.written, key=lambda output: output["path"] == job.holdout_output)
    if parts and (stale := sorted({*parts.on_disk()} - {output["path"] for output in written})):
        warnings.warn(f"{stale[0]} and any later parts are left from an earlier run", DataWarning, stacklevel=1)
    return {
        "read": reading.positions,
        "written": sum(output["positions"] for output in written),
        "duplicates": reading.positions - counts["distinct"] if job.dedup else None,
        "filter": job.filter.report() if job.filter else None,
        "damage": {"ranges": reading.damage.ranges, "bytes": reading.damage.bytes},
        "changes": dict(sum((Counter(output["changes"]) for output in written), reading.changes)),
        "outputs": written,
    }
