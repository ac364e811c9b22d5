"""Where games begin."""

import numpy as np
from numpy.typing import NDArray

from datapipe.board.order import continues, starts_game
from datapipe.board.record import STARTS_CHAIN, Rows, clear_flags, set_flags
from datapipe.jit.compile import BoolArray, kernel


@kernel
def mark_game_starts(rows: Rows, starts: BoolArray) -> None:
    for row in range(len(rows)):
        clear_flags(rows, row, STARTS_CHAIN)
        if row == 0 or not continues(rows, row):
            set_flags(rows, row, STARTS_CHAIN)
        starts[row] = starts_game(rows, row)


def game_starts(before: Rows, rows: Rows) -> NDArray[np.intp]:
    """The rows that open a game when they follow `before`. Their flags are not trusted: rows may have been dropped."""
    joined = np.concatenate([before[-1:], rows])
    starts = np.empty(len(joined), np.bool_)
    mark_game_starts(joined, starts)
    return np.flatnonzero(starts[len(joined) - len(rows) :])
