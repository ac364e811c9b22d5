"""From a scorer's numbers to the scores that are written."""

import numpy as np

from datapipe.board.record import FALSE_ZERO, NO_SCORE, Rows, fields
from datapipe.formats.scale import LOWEST_MATE
from datapipe.jit.compile import Int16Array


def blended(rows: Rows, found: Int16Array, scale: float, old_share: float) -> Int16Array:
    """`found` times `scale`, mixed with the rows' own scores.

    Only two evaluations can be mixed. Where either is a mate, or the old one is missing or a placeholder, the new one
    stands alone. Where nothing was found, the old one does.
    """
    named = fields(rows)
    old, new = named["score"].astype(np.float64), found.astype(np.float64)
    share = np.where((np.abs(old) < LOWEST_MATE) & (named["flags"] & FALSE_ZERO == 0), old_share, 0)
    mixed = np.rint(share * old + (1 - share) * scale * new).clip(1 - LOWEST_MATE, LOWEST_MATE - 1)
    return np.select([new == NO_SCORE, np.abs(new) >= LOWEST_MATE], [old, new], mixed).astype(np.int16)
