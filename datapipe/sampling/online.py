"""The baseline that the match is compared with: judging each row as it comes, as nnue-pytorch does."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from datapipe.jit.bits import shr
from datapipe.jit.compile import Float64Array, Int64Array, kernel
from datapipe.sampling.draws import draw, draw_at
from datapipe.sampling.targets import checked_weights

_HALVING = 10_000
_FIRST_REFRESHES = 100  # Before the first halving there is no smallest ratio yet, so find one this often.


@kernel
def _accept(
    bins: Int64Array,
    weights: Float64Array,
    floor: float,
    key: int,
    seen: int,
    counts: Float64Array,
    scale: Float64Array,
    accepted: NDArray[np.bool_],
) -> None:
    """`scale` holds the sum of the counts and the smallest ratio."""
    for row, bin in enumerate(bins):
        counts[bin] += 1
        scale[0] += 1
        number = seen + row + 1
        if number % _HALVING == 0 or (number < _HALVING and number % _FIRST_REFRESHES == 0):
            scale[1] = np.inf
            for other in range(len(counts)):
                if counts[other] > 0 and weights[other] > 0:
                    scale[1] = min(scale[1], weights[other] * scale[0] / counts[other])
        chance = floor * weights[bin] * scale[0] / counts[bin] / scale[1]
        accepted[row] = shr(draw_at(key, number), 11) < chance * 2.0**53
        if number % _HALVING == 0:
            scale[0] /= 2
            for other in range(len(counts)):
                counts[other] /= 2


class OnlineBaseline:
    """`floor` is the chance for a row of the most abundant bin. A higher one keeps more, farther from the target."""

    def __init__(self, weights: ArrayLike, *, floor: float = 0.025, seed: int = 0) -> None:
        self._weights = checked_weights(weights).ravel()
        self._floor, self._key, self._seen = float(floor), draw(seed, "online"), 0
        self._counts, self._scale = np.zeros(len(self._weights)), np.array([0, np.inf])

    def accept(self, keys: ArrayLike) -> NDArray[np.bool_]:
        """Which of the next rows, in file order, are kept."""
        bins = np.ascontiguousarray(keys, np.int64)
        if len(bins) and not 0 <= bins.min() <= bins.max() < len(self._weights):
            raise ValueError(f"keys must be from 0 to {len(self._weights) - 1}")
        accepted = np.empty(len(bins), np.bool_)
        _accept(bins, self._weights, self._floor, self._key, self._seen, self._counts, self._scale, accepted)
        self._seen += len(bins)
        return accepted
