"""Every position of some files, in file order."""

import functools
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import NamedTuple

from datapipe.board.positions import Positions
from datapipe.files.file import DataFile, SegmentLoader, compile_decoders, open_files
from datapipe.files.selection import selected_rows, where_filters
from datapipe.files.source import Sources, as_sources
from datapipe.formats.base import Decoded
from datapipe.io.damage import Damage, warn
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


def sound_blocks(all_blocks: Iterable[Block], damage: Damage) -> Iterator[Block]:
    try:
        for block in all_blocks:
            warn(damage.meet(block.file, block.segment, block.decoded.faults))
            yield block
    finally:
        if isinstance(all_blocks, Generator):  # An error that the caller keeps must not keep the threads.
            all_blocks.close()


def read(
    paths: Sources,
    *,
    format: str | None = None,
    lossy: bool = False,
    score_scale: float = 1.0,
    book_score: str = "white",
    columns: str | None = None,
    view: str | None = None,
    where: str | None = None,
    on_error: str = "raise",
    threads: int | None = None,
) -> Iterator[Positions]:
    """Yield every position of the files, in file order, in blocks of whole games.

    `Source` explains the options. They are for the paths that are not a `Source`, but `where` applies to all.
    """
    sources = as_sources(
        paths, format=format, lossy=lossy, score_scale=score_scale, book_score=book_score, columns=columns, view=view
    )
    files = open_files(sources, Arena())
    filters = where_filters(files, checked_where(where))
    found = sound_blocks(blocks(files, thread_count(threads)), Damage(on_error))
    return (Positions(rows) for block in found if len(rows := selected_rows(block.decoded.rows, filters[block.file])))
