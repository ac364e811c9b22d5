"""The split into training and holdout, which depends on each game's own positions and nothing else."""

import numpy as np
from numpy.typing import NDArray

from datapipe.board.order import game_hashes
from datapipe.board.record import Rows
from datapipe.jit.compile import Int64Array


def hashes_held_out(hashes: Int64Array, share: float) -> NDArray[np.bool_]:
    return hashes & 0xFFFFFFFF < share * 2**32


def held_out(rows: Rows, share: float) -> NDArray[np.bool_]:
    """Which rows, of whole games in file order, are held out. A larger share holds out the same games and more."""
    return hashes_held_out(game_hashes(rows), share)
