"""Elo differences and their 95% errors."""

import functools
import math
from collections.abc import Sequence

import numpy as np

_ELO_PER_LOGIT = 400 / math.log(10)
_NORMAL_95 = 1.96


@functools.cache
def students_t(degrees: int) -> float:
    """The multiple of a standard error that covers 95%. It integrates over the angle atan(t / sqrt(degrees))."""
    edges = np.linspace(0, math.pi / 2, 100_001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (degrees - 1))
    return math.sqrt(degrees) * math.tan(np.interp(0.95 * mass[-1], mass, edges[1:]))


def error_of_mean(values: Sequence[float]) -> float:
    """Of two or more independent values."""
    return students_t(len(values) - 1) * float(np.std(values, ddof=1)) / math.sqrt(len(values))


def elo_of_pairs(scores: Sequence[float]) -> tuple[float, float]:
    """The difference and its error, from the share of the points that was won in each pair of games.

    A clean sweep counts as if one game had been drawn, and the error is never less than that draw would cause.
    """
    pairs = len(scores)
    one_draw = 0.25 / pairs
    score = min(max(float(np.mean(scores)), one_draw), 1 - one_draw)
    margin = max(error_of_mean(scores), _NORMAL_95 * one_draw) if pairs > 1 else 1.0
    return _ELO_PER_LOGIT * math.log(score / (1 - score)), _ELO_PER_LOGIT * margin / (score * (1 - score))


def elo_of_seeds(matches: Sequence[Sequence[float]]) -> tuple[float, float]:
    """The same for several matches, each between networks that were trained under a seed of their own.

    The spread between the matches holds the chance of both training and games. A few matches can agree by luck, so
    the error is never less than that of the games alone.
    """
    elo, games_error = elo_of_pairs([score for scores in matches for score in scores])
    return elo, max(games_error, error_of_mean([elo_of_pairs(scores)[0] for scores in matches]))
