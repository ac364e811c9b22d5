"""A look at parts of files before the work begins: which labels they have, and whether their rows are shuffled.

A pipe cannot be looked at, and damage is left for the reading itself to report.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from datapipe.board.order import is_shuffled
from datapipe.board.record import HAS_PLY, NO_MOVE, NO_RESULT, NO_SCORE, Rows, fields
from datapipe.files.file import DataFile
from datapipe.where.missing import LABEL_FIELDS

BY_GAME, BY_POSITION = "by game", "by position"
MOST_SEGMENTS = 64
"""A label that so many segments from all over a file lack is taken to be missing from all of it."""
MOST_FILES = 64
"""The order of the rows is tested in so many files."""


def _evenly(count: int, most: int) -> list[int]:
    """Up to `most` of the numbers below `count`, with the first and the last among them."""
    return np.unique(np.linspace(0, count - 1, min(count, most)).round().astype(int)).tolist()


def _some_rows(file: DataFile) -> Iterator[Rows]:
    """The rows of one segment after another. Those of a sequential file are its first."""
    if file.is_pipe:
        return
    if file.sequential:
        segments = (load() for load in itertools.islice(file.loaders(), MOST_SEGMENTS))
    else:
        segments = (file.load(index) for index in _evenly(file.segment_count, MOST_SEGMENTS))
    for segment in segments:
        if len(rows := file.decode(segment, warns=False).rows):
            yield rows


def _labels_in(rows: Rows) -> set[str]:
    named = fields(rows)
    present = {
        "score": named["score"] != NO_SCORE,
        "result": named["flags"] >> 1 & 3 != NO_RESULT,
        "ply": named["flags"] & HAS_PLY,
        "move": named["move"] != NO_MOVE,
    }
    return {label for label, rows_have in present.items() if rows_have.any()}


def missing_labels(file: DataFile, matter: Callable[[frozenset[str]], bool]) -> frozenset[str]:
    """The labels that none of a file's rows has, if `matter` is true of them; otherwise none.

    It reads only until the labels that are still missing do not matter, for which the first position is usually enough.
    """
    missing, has_rows = frozenset(LABEL_FIELDS), False
    if not matter(missing):
        return frozenset()
    for rows in itertools.chain([file.first_rows()], _some_rows(file)):
        missing, has_rows = missing - _labels_in(rows), has_rows or len(rows) > 0
        if not matter(missing):
            return frozenset()
    return missing if has_rows else frozenset()


def first_shuffled(files: Sequence[DataFile]) -> DataFile | None:
    """The first file whose rows are not in the order of their games."""
    for number in _evenly(len(files), MOST_FILES):
        if any(map(is_shuffled, itertools.islice(_some_rows(files[number]), 1))):
            return files[number]
    return None


def holdout_unit(files: Sequence[DataFile]) -> str:
    """How a holdout splits these files, as reports say it."""
    return BY_POSITION if first_shuffled(files) else BY_GAME
