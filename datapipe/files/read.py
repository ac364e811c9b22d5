"""Every position of some files, in file order."""

from collections.abc import Iterator
from typing import Any

from datapipe.board.positions import Positions
from datapipe.files.file import open_files
from datapipe.files.scan import scan
from datapipe.files.source import Source, Sources, as_sources
from datapipe.runtime.arena import Arena
from datapipe.where.syntax import checked_where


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
