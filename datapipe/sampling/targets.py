"""Targets: a weight for each bin."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from datapipe.jit.compile import Float64Array, Float64Table, Int64Table

NNUE_PYTORCH_RATE = 0.025
_NNUE_PYTORCH_MEMORY = 15_000  # Its running counts cover about so many rows.
_PLACES_IN_A_CHUNK = ((np.arange(8) + 0.5) / 8) ** 2  # They lie closest near its start, where the rates change most.
_PIECES = np.arange(33)


def spline_target(knots: Sequence[float]) -> Float64Array:
    """Weights by piece count: a cubic Hermite spline through values at 0, 8, 16, 24 and 32 pieces."""
    values = np.asarray(knots, np.float64)
    slopes = np.gradient(values)
    left = np.minimum(_PIECES // 8, 3)
    t = _PIECES / 8 - left
    curve = (1 - t) ** 2 * ((1 + 2 * t) * values[left] + t * slopes[left])
    curve += t**2 * ((3 - 2 * t) * values[left + 1] + (t - 1) * slopes[left + 1])
    return np.where(_PIECES < 2, 0, curve.clip(0))


PIECE_COUNT_TARGETS = {
    "default": spline_target((0, 0.4, 1, 1, 0.75)),
    "heavy": spline_target((0, 0.4, 1, 1, 0.8)),
    "parabola": np.where(_PIECES < 2, 0, 2 - ((_PIECES - 16) / 16) ** 2),
}
TARGET_NAMES = (*PIECE_COUNT_TARGETS, "uniform")


def checked_weights(target: ArrayLike) -> Float64Array:
    try:
        weights = np.array(target, np.float64)
    except (TypeError, ValueError):
        raise TypeError(f"a target's weights must be numbers, not {target!r}") from None
    if not weights.ndim or not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError("a target needs a finite weight, not below 0, for each bin")
    if not weights.any():
        raise ValueError("a target needs a weight above 0 for some bin")
    return weights / weights.max() if weights.max() > 1e300 else weights  # Their sum must not overflow.


def shares(amounts: ArrayLike) -> Float64Array:
    """Amounts as shares of their sum; zeros when there is nothing."""
    amounts = np.asarray(amounts, np.float64)
    total = amounts.sum()
    return amounts / total if total else np.zeros_like(amounts)


def nnue_pytorch_mix(weights: Float64Array, have: ArrayLike) -> Float64Array:
    """The amounts that nnue-pytorch delivers from rows with these counts, when it aims at these weights.

    It keeps 2.5% of the most abundant bin, and the others in proportion to their weights as far as their rows go.
    """
    have = np.asarray(have, np.float64)
    usable = (weights > 0) & (have > 0)
    most_rows_for_a_weight = np.max(have[usable] / weights[usable], initial=0)
    return np.minimum(have, NNUE_PYTORCH_RATE * most_rows_for_a_weight * weights)


def nnue_pytorch_rates(weights: Float64Array, have: Int64Table, chunk_rows: Float64Array) -> Float64Table:
    """The share that nnue-pytorch keeps of each bin of each of several files, which `have` has a line for.

    `chunk_rows` is how many rows of a file's chunk reach that loader's match. Its counts cover only the latest rows, so
    the farther it is into a chunk, the more a file is matched by its own piece counts and not by those of all files.
    The rates are averaged over the chunk.
    """
    own = -np.expm1(-_PLACES_IN_A_CHUNK[:, None, None] * chunk_rows[:, None] / _NNUE_PYTORCH_MEMORY)
    seen = own * have / np.maximum(have.sum(axis=1, keepdims=True), 1) + (1 - own) * shares(have.sum(axis=0))
    ratios = np.divide(weights, seen, out=np.zeros(seen.shape), where=seen > 0)
    smallest = np.min(ratios, axis=-1, keepdims=True, where=ratios > 0, initial=np.inf)
    return np.average(np.minimum(1, NNUE_PYTORCH_RATE * ratios / smallest), 0, np.sqrt(_PLACES_IN_A_CHUNK))


def distance(amounts: ArrayLike, weights: ArrayLike) -> float:
    """Total variation: the share of rows that would have to change bins. It is 0 when there are no rows."""
    return float(np.abs(shares(amounts) - shares(weights)).sum() / 2) if np.any(amounts) else 0.0
