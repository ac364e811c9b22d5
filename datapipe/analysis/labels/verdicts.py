"""Which files have labels from the wrong side, or scores on another scale.

The trees alone cannot tell: fitted to two files of which one is wrong, they miss both alike. So sides are settled
first, by material and results, and a tie between scales goes to the file that is nearer to nnue-pytorch's units.
"""

import numpy as np

from datapipe.board.measures import PAWN_VALUE
from datapipe.jit.compile import Float64Array, Int64Array

SCORE_STEPS = np.geomspace(4, 32000, 64)
RESULT_SCALES = np.geomspace(20, 30000, 64)
_USUAL_RESULT_SCALE = 700  # The mean result is about tanh(score / this): 520 in Stockfish's data, 970 in the sample.
_ALIKE = np.log(1.4)  # Scales that differ by less are taken as one.
_FEWEST_GAMES = 5

_READINGS = np.array([(1, 1), (-1, 1), (1, -1), (-1, -1)])  # The signs of score and result. The first wins ties.
_FAULTS = {(-1, -1): "negated", (1, -1): "from White's side", (-1, 1): "from Black's side"}


def find_signs(products: Float64Array, games: Int64Array) -> Int64Array:
    """For each file and mover, the signs that make score and result agree best with material and with each other."""
    sizes = np.sqrt(np.diagonal(products, axis1=2, axis2=3))
    agreement = (products / np.maximum(sizes[..., None] * sizes[..., None, :], 1))[..., None]
    score, result = _READINGS.T
    support = score * agreement[:, :, 0, 1] + result * agreement[:, :, 1, 2] + score * result * agreement[:, :, 0, 2]
    chance = 0.3 + 3 / np.sqrt(np.maximum(games, 1))  # The rows of one game are hardly more evidence than one row.
    support[..., 1:] -= chance[:, None, None]
    signs = _READINGS[support.argmax(axis=2)]
    absent = sizes[..., 0] == 0  # Some formats show every position with White to move.
    return np.where(absent[..., None], signs[:, ::-1], signs)


def side_faults(signs: Int64Array) -> list[str]:
    """From one file's signs."""
    named = zip(("scores", "results"), map(tuple, signs.T.tolist()), strict=True)
    return [f"{label} {_FAULTS[by_mover]}" for label, by_mover in named if by_mover in _FAULTS]


def medians(parts: list[tuple[Int64Array, Float64Array]], files: int) -> tuple[Float64Array, Float64Array]:
    """Each file's median of its games' values, and the median's standard error. NaN with too few games."""
    file, values = map(np.concatenate, zip(*parts, strict=True))
    found = np.full((2, files), np.nan)
    for number, own in enumerate(
        np.split(values[np.argsort(file)], np.cumsum(np.bincount(file, minlength=files))[:-1])
    ):
        if len(own) >= _FEWEST_GAMES:
            low, middle, high = np.percentile(own, (16, 50, 84))
            found[:, number] = middle, 1.25 * max((high - low) / 2, 0.25) / np.sqrt(len(own))
    return found[0], found[1]


def unit_offsets(per_pawn: Float64Array, result_errors: Float64Array) -> Float64Array:
    """The log of each file's scale over nnue-pytorch's, going by material and, with half the weight, by results."""
    by_material = per_pawn - np.log(PAWN_VALUE)
    best = result_errors.argmin(axis=1)
    inside = (best > 0) & (best < len(RESULT_SCALES) - 1)
    by_results = np.where(inside, np.log(RESULT_SCALES[best] / _USUAL_RESULT_SCALE), by_material)
    return np.where(np.isnan(by_material), by_results, (2 * by_material + by_results) / 3)


def find_scales(logs: Float64Array, errors: Float64Array, offsets: Float64Array) -> tuple[Float64Array, np.ndarray]:
    """Each file's scale over that of most files, and whether it is surely another."""
    known = np.sort(logs[~np.isnan(logs)])
    if not len(known):
        return logs, np.zeros(len(logs), bool)
    votes = np.searchsorted(known, logs + _ALIKE) - np.searchsorted(known, logs - _ALIKE)
    anchor = np.lexsort((np.abs(offsets), -votes))[0]
    party = np.abs(logs - logs[anchor]) < _ALIKE
    weights = errors[party] ** -2
    apart = logs - np.average(logs[party], weights=weights)
    return np.exp(apart), np.abs(apart) > _ALIKE + 2 * np.sqrt(errors**2 + 1 / weights.sum())
