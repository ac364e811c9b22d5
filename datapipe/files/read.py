"""Every position of some files, in file order."""

import functools
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

from datapipe.board.positions import Positions
from datapipe.files.file import DataFile, SegmentLoader, compile_decoders, open_files
from datapipe.files.scan import scan
from datapipe.files.source import Source, Sources, as_sources
from datapipe.formats.base import Decoded
from datapipe.io.segment import Segment
from datapipe.runtime.arena import Arena
from datapipe.runtime.pool import ThreadPool, thread_count
from datapipe.where.syntax import checked_where


class Block(NamedTuple):
    file: DataFile
    segment: Segment
    decoded: Decoded


def load_block(file: DataFile, load: SegmentLoader) -> Block:
    segment = load()
    return Block(file, segment, file.decode(segment))


def blocks(
    files: list[DataFile], threads: int | None = None, make: Callable[[DataFile, SegmentLoader], Block] = load_block
) -> Generator[Block, None, None]:
    """Each segment in file order, decoded on worker threads, with its faults still to be dealt with."""
    compile_decoders(files)
    with ThreadPool(thread_count(threads)) as workers:
        yield from workers.in_order(functools.partial(make, file, load) for file in files for load in file.loaders())


def read(
    paths: Sources, *, where: str | None = None, on_error: str = "raise", threads: int | None = None, **options: Any
) -> Iterator[Positions]:
    """Yield every position of the files, in file order, in blocks of whole games.

    `options` are those of `Source`, for the paths that are not one. `where` applies to all.
    """
    Source("-", **options)  # A wrong option is refused even if every path is a `Source`.
    files = open_files(as_sources(paths, **options), Arena())
    found = scan(files, where=checked_where(where), on_error=on_error, threads=threads)
    return (Positions(block.rows) for block in found if len(block.rows))
