"""The one way to read files in order, with threads, filters, damage, progress and counts."""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np

from datapipe.board.record import STARTS_CHAIN, Rows, fields
from datapipe.files.file import DataFile, SegmentLoader, compile_decoders
from datapipe.formats.base import Decoded
from datapipe.io.damage import Damage, warn
from datapipe.io.segment import Segment
from datapipe.jit.compile import BoolArray
from datapipe.progress import Meter, ShowProgress
from datapipe.runtime.pool import ThreadPool, thread_count
from datapipe.where.filter import where_filter


@dataclasses.dataclass
class Block:
    """One segment of a file. `decoded` has all its sound rows, with their scores scaled, and its faults."""

    file: DataFile
    segment: Segment
    decoded: Decoded
    masks: dict[str, BoolArray] = dataclasses.field(default_factory=dict)
    """The rows that each filter keeps, by the filter's name."""
    result: Any = None
    """What the scan's `work` returned for it."""
    warnings: list[str] = dataclasses.field(default_factory=list)

    @property
    def kept(self) -> BoolArray:
        """Which of the decoded rows every filter keeps."""
        return functools.reduce(np.logical_and, self.masks.values(), np.ones(len(self.decoded.rows), np.bool_))

    @functools.cached_property
    def rows(self) -> Rows:
        """The rows that every filter keeps. One that follows a dropped row starts a chain."""
        if not self.masks:
            return self.decoded.rows
        places = np.flatnonzero(self.kept)
        rows = self.decoded.rows.take(places, axis=0)
        fields(rows)["flags"][np.diff(places, prepend=-2) != 1] |= STARTS_CHAIN
        return rows


class scan:
    """Iterate it once, for every block of the files. A `with` block ends its threads if the loop is left early.

    The filters are each source's `where` and the one given here. The counts are those of the blocks given so far.
    """

    def __init__(
        self,
        files: Sequence[DataFile],
        *,
        where: str | None = None,
        on_error: str = "raise",
        threads: int | None = None,
        meter: Meter | None = None,  # From `reading_meter`.
        warns: bool = True,  # Otherwise warnings are only left in the blocks, as for a second pass.
        limit: int | None = None,  # Stop at so many kept rows. What lies past the last is neither counted nor damage.
        prepare: Callable[[Block], None] | None = None,  # On a worker, before `where`. It may add masks or drop rows.
        work: Callable[[Block], Any] | None = None,  # On a worker, after the filters.
        segments: Iterable[tuple[DataFile, SegmentLoader]] | None = None,  # Another order than the files' own.
    ) -> None:
        self._files, self._threads, self._damage = files, thread_count(threads), Damage(on_error)
        self._filters = {file: where_filter(file.source.where, where) for file in files}
        self._meter, self._warns, self._limit, self._prepare, self._work = meter, warns, limit, prepare, work
        self._segments = segments or _in_file_order(files, tests_frames=on_error == "skip" and limit is None)
        self._bytes_shown: dict[DataFile, int] = {}
        self._cleanup = contextlib.ExitStack()
        self.read = self.kept = 0
        self.left_out = Counter[str]()  # By the first filter that dropped each row.
        self.changes = Counter[str]()  # What the decoders left out or altered, by description.

    @property
    def lost(self) -> dict[str, int]:
        """The damage that was passed over, as reports give it."""
        return {"ranges": self._damage.ranges, "bytes": self._damage.bytes}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: Any) -> None:
        self._cleanup.__exit__(*error)

    def __iter__(self) -> Generator[Block, None, None]:
        compile_decoders(self._files)
        with ThreadPool(self._threads) as workers:
            self._cleanup.push(workers)
            for block in workers.in_order(functools.partial(self._load, *segment) for segment in self._segments):
                if self._limit is not None:
                    _cut(block, self._limit - self.kept)
                self._count(block)
                yield block
                if self.kept == self._limit:
                    return

    def _load(self, file: DataFile, load: SegmentLoader) -> Block:
        segment = load()
        block = Block(file, segment, file.decode(segment, warns=False))
        if self._prepare:
            self._prepare(block)
        if where := self._filters[file]:
            block.masks["where"] = where(block.decoded.rows)
        if self._work:
            block.result = self._work(block)
        return block

    def _count(self, block: Block) -> None:
        file, segment, count = block.file, block.segment, len(block.decoded.rows)
        file.warn_of_doubt(segment, block.decoded)  # Here, so that the first is quoted whatever the threads do.
        block.warnings += self._damage.meet(file, segment, block.decoded.faults)
        warn(block.warnings if self._warns else [])
        self.read += count
        self.changes += block.decoded.changes
        kept = np.ones(count, np.bool_)
        for name, mask in block.masks.items():
            self.left_out[name] += int(np.count_nonzero(kept & ~mask))
            kept &= mask
        self.kept += int(np.count_nonzero(kept))
        if self._meter:
            reached = file.bytes_read if file.compression and not file.is_pipe else segment.offset + segment.size
            self._meter.advance(count, on_bar=reached - self._bytes_shown.get(file, 0))
            self._bytes_shown[file] = reached


def reading_meter(progress: ShowProgress, files: Sequence[DataFile], passes: int = 1) -> Meter:
    """For scans of these files. A function gets counts of positions, but the bar shows bytes, whose total is known."""
    is_known = not any(file.is_pipe for file in files)
    return Meter(progress, passes * sum(file.size for file in files) if is_known else None, "B")


def _in_file_order(files: Sequence[DataFile], *, tests_frames: bool) -> Iterator[tuple[DataFile, SegmentLoader]]:
    for file in files:
        if tests_frames and not file.is_pipe:
            file.survey()  # To pass over a compressed frame whose checksum fails, one must know before its start.
        yield from ((file, load) for load in file.loaders())


def _cut(block: Block, count: int) -> None:
    """End the block at its `count`-th kept row, if it has so many."""
    places, decoded = np.flatnonzero(block.kept), block.decoded
    if len(places) >= count:
        end = places[count - 1] + 1
        decoded.rows, block.masks = decoded.rows[:end], {name: mask[:end] for name, mask in block.masks.items()}
        last_byte = block.segment.offset + int(fields(decoded.rows)["place"][-1]) // block.file.format.places_a_byte
        decoded.faults = [fault for fault in decoded.faults if fault.start <= last_byte]
