"""Thinning: leaving out most rows of the bins that will give few, before their quotas are known.

Each row has a random draw, and a bin's candidates are its rows whose draws are below a cutoff. The cutoff follows from
the quota alone, and is high enough that candidates are hardly ever lacking. A random choice among the candidates is
then a random choice among all the rows, and the others need never be stored.
"""

import numpy as np

from datapipe.jit.bits import shr
from datapipe.jit.compile import ByteArray, Int32Array, Int64Array, Word, inline, kernel
from datapipe.jit.memory import load8, load32, load64, store64
from datapipe.sampling.draws import draw_half

ALL = 256
"""The cutoff that every draw is below."""
_SPARE_DEVIATIONS, _SPARE_ROWS = 5, 10  # Fewer than one bin in a million then lacks candidates.


@inline
def thinning_draw(key: int, place: Word) -> Word:
    return shr(draw_half(key, place), 24)


def cutoffs_for(quotas: Int64Array, have: Int64Array) -> Int64Array:
    candidates = (quotas + _SPARE_DEVIATIONS * np.sqrt(quotas) + _SPARE_ROWS) * (quotas > 0)
    return np.minimum(np.ceil(ALL * candidates / np.maximum(have, 1)), ALL).astype(np.int64)


@kernel
def count_candidates(bins: Int32Array, draws: ByteArray, cutoffs: Int64Array, counts: Int64Array) -> None:
    for row in range(len(bins)):
        bin = load32(bins, row)
        store64(counts, bin, load64(counts, bin) + (load8(draws, row) < load64(cutoffs, bin)))
