"""Applying each source's `where` to files that are read through in order."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from datapipe.board.record import STARTS_CHAIN, Rows, fields
from datapipe.files.file import DataFile
from datapipe.where.filter import Where, where_filter


def where_filters(files: Iterable[DataFile], where: str | None = None) -> dict[DataFile, Where | None]:
    """Each file's own filter, joined with one for all. It may compile, so call it before starting workers."""
    return {file: where_filter(file.source.where, where) for file in files}


def selected_rows(rows: Rows, where: Where | None) -> Rows:
    """The rows that the filter keeps."""
    return rows if where is None else rows_at(rows, np.flatnonzero(where(rows)))


def rows_at(rows: Rows, places: NDArray[np.intp]) -> Rows:
    """The rows at rising places. One that follows a dropped row starts a chain."""
    kept = rows.take(places, axis=0)
    fields(kept)["flags"][np.diff(places, prepend=-2) != 1] |= STARTS_CHAIN
    return kept
