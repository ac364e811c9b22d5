"""From a scorer's numbers to the scores that are written."""

import numpy as np

from datapipe.board.record import NO_SCORE, Rows, fields
from datapipe.jit.compile import Int16Array
from datapipe.jobs.relabel.tasks import has_evaluation


def blended(rows: Rows, found: Int16Array, scale: float, old_share: float, decisive: int) -> Int16Array:
    """`found` times `scale`, mixed with the rows' own scores.

    Only evaluations are scaled and mixed, and they stay below `decisive`. Where either is no evaluation, the new score
    stands alone. Where nothing was found, the old one does.
    """
    old, new = fields(rows)["score"].astype(np.float64), found.astype(np.float64)
    share = np.where(has_evaluation(rows, decisive), old_share, 0)
    mixed = np.rint(share * old + (1 - share) * scale * new).clip(1 - decisive, decisive - 1)
    return np.select([new == NO_SCORE, np.abs(new) >= decisive], [old, new], mixed).astype(np.int16)
