"""Finding the games that may share a tablebase's result.

Joining two games would give one of them the other's result. So, unlike the holdout, this goes by moves and plies, and
never by boards alone.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

import numpy as np

from datapipe.board.order import FIRST_MOVE_PLY, continues, is_new_game, is_shuffled
from datapipe.board.record import HAS_PLY, Rows, load_board, load_label
from datapipe.files.file import DataFile
from datapipe.jit.compile import BoolArray, kernel

_LONGEST_GAP = 32  # Plies that a filter may have taken out of a game.

FilteredRows: TypeAlias = tuple[DataFile, Rows, BoolArray]
"""Some rows of a file, and which of them the filters keep."""


class Links(NamedTuple):
    """How each row stands to the row before it."""

    is_next: BoolArray
    """It comes of playing that row's move."""
    in_same_game: BoolArray


@kernel
def _mark_links(rows: Rows, is_next: BoolArray, is_later: BoolArray) -> None:
    for row in range(1, len(rows)):
        before, label = load_label(rows, row - 1), load_label(rows, row)
        is_next[row] = continues(rows, row)
        if before.flags & HAS_PLY and label.ply > FIRST_MOVE_PLY and 0 < label.ply - before.ply <= _LONGEST_GAP:
            is_later[row] = not is_new_game(load_board(rows, row - 1), before, load_board(rows, row), label)


def links(rows: Rows) -> Links:
    is_next, is_later = np.zeros((2, len(rows)), np.bool_)
    _mark_links(rows, is_next, is_later)
    return Links(is_next, is_next if is_shuffled(rows) else is_next | is_later)


def with_whole_games(blocks: Iterable[FilteredRows]) -> Iterator[FilteredRows]:
    """A game that two blocks share, as Parquet's row groups may, is moved into the later one."""
    held = None
    for file, rows, kept in blocks:
        if held:
            held_file, held_rows, held_kept = held
            cut = len(held_rows)
            if held_file is file and links(np.concatenate([held_rows[-1:], rows[:1]])).in_same_game.any():
                cut = np.flatnonzero(~links(held_rows).in_same_game)[-1]
                rows, kept = np.concatenate([held_rows[cut:], rows]), np.concatenate([held_kept[cut:], kept])
            yield held_file, held_rows[:cut], held_kept[:cut]
        held = file, rows, kept
    if held:
        yield held
