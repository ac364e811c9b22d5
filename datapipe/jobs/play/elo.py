"""Elo differences and their 95% errors."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

ELO_PER_LOGIT = 400 / math.log(10)
_NORMAL_95 = 1.96
_DECIDING_ERRORS, _DECIDING_PAIRS = 3, 32
_MOST_DEGREES = 2000  # More change t by less than a thousandth.
_SEEDS_TO_PAIR = 10
_PAIRS_TO_MEASURE = 100


class Spread(NamedTuple):
    """Standard deviations, in Elo, of a difference between two recipes that is measured from one seed or one pair."""

    seed: float
    pair: float


TYPICAL_SPREAD = Spread(seed=20.0, pair=215.0)


def students_t(degrees: int) -> float:
    """The multiple of a standard error that covers 95%."""
    return _integrated_t(min(degrees, _MOST_DEGREES))


@functools.cache
def _integrated_t(degrees: int) -> float:
    """It integrates over the angle atan(t / sqrt(degrees))."""
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))


def error_of_mean(values: Sequence[float] | NDArray[np.float64]) -> float:
    """Of two or more independent values."""
    return students_t(len(values) - 1) * float(np.std(values, ddof=1)) / math.sqrt(len(values))


def _score_and_margin(scores: ArrayLike) -> tuple[float, float]:
    """A clean sweep counts as if one game had been drawn, and the margin is never less than that draw would cause."""
    scores = np.ravel(scores)
    one_draw = 0.25 / len(scores)
    score = min(max(float(scores.mean()), one_draw), 1 - one_draw)
    return score, max(error_of_mean(scores), _NORMAL_95 * one_draw) if len(scores) > 1 else 1.0


def _in_elo(score: float, margin: float) -> tuple[float, float]:
    return ELO_PER_LOGIT * math.log(score / (1 - score)), ELO_PER_LOGIT * margin / (score * (1 - score))


def elo_of_pairs(scores: ArrayLike) -> tuple[float, float]:
    """The difference and its error, from the share of the points that was won in each pair of games."""
    return _in_elo(*_score_and_margin(scores))


def _variance_between_seeds(scores: NDArray[np.float64]) -> tuple[float, int]:
    """Of one seed's two networks together, as their games measure them; and its degrees of freedom.

    Two networks of one seed start from the same weights, and so share some luck that cancels in their difference. With
    few seeds it is better to forgo that, and to have twice the degrees of freedom (by Welch's formula).
    """
    seeds, own, other = len(scores), scores.mean(axis=(1, 2)), scores.mean(axis=(0, 2))
    if seeds >= _SEEDS_TO_PAIR:
        return float(np.var(own + other, ddof=1)), seeds - 1
    parts = np.var([own, other], axis=1, ddof=1) + 1e-30
    return float(parts.sum()), round((seeds - 1) * parts.sum() ** 2 / (parts**2).sum())


def elo_of_seeds(scores: NDArray[np.float64]) -> tuple[float, float]:
    """The same for two recipes. The axes are the first one's seed, the other's seed, and their pairs of games.

    Each game counts for two networks, so the variance between seeds holds the games' chance twice, and it is taken out
    once. A few seeds can agree by luck, so the error is never less than that of the games alone.
    """
    score, games_margin = _score_and_margin(scores)
    variance, degrees = _variance_between_seeds(scores)
    squared_margin = students_t(degrees) ** 2 * variance / len(scores) - games_margin**2
    return _in_elo(score, math.sqrt(max(squared_margin, games_margin**2)))


def spread_of(scores: NDArray[np.float64]) -> Spread:
    """For planning. `scores` are as for `elo_of_seeds`, and the spread is typical unless they clearly show another."""
    if scores.size < _PAIRS_TO_MEASURE:
        return TYPICAL_SPREAD
    elo_per_score = 4 * ELO_PER_LOGIT  # Where two sides are level.
    from_games = 2 * scores.var() / scores[0].size
    beyond_games = max(_variance_between_seeds(scores)[0] - 2 * from_games, 0)
    return Spread(
        max(elo_per_score * math.sqrt(beyond_games), TYPICAL_SPREAD.seed), elo_per_score * float(scores.std())
    )


def is_decided(elo: float, error: float, pairs: int) -> bool:
    """Whether the score is so far from even that looking at it after every round cannot have caused that."""
    score = 1 / (1 + math.exp(-elo / ELO_PER_LOGIT))
    margin = error * score * (1 - score) / ELO_PER_LOGIT
    return pairs >= _DECIDING_PAIRS and abs(score - 0.5) > _DECIDING_ERRORS * margin
