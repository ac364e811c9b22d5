"""What the trials so far say about each candidate."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datapipe.jobs.play.elo import ELO_PER_LOGIT, TYPICAL_SPREAD

_ITERATIONS = 500
_DROPPED_AT = 2  # Standard errors, on each side, between a candidate and the leader.


@dataclasses.dataclass
class Trial:
    """It is saved as JSON."""

    choice: list[int]
    candidate: int
    """The number of the first trial whose choice gave the same recipe. The starting recipe's is 0."""
    results: list[list[float]]
    """For each opponent: its trial's number, the pairs played, and the sum of this trial's scores in them."""
    failure: str | None = None


class Standing(NamedTuple):
    candidate: int
    trials: int
    elo: float
    """The mean of its networks' ratings."""
    deviation: float
    """The standard error of that."""

    def bound(self, deviations: float) -> float:
        return self.elo + deviations * self.deviation


def ratings_of(trials: Sequence[Trial]) -> NDArray[np.float64]:
    """The Elo of each trial's network that fits all games best (Bradley and Terry's model). The first has 0."""
    results = [(number, *result) for number, trial in enumerate(trials) for result in trial.results]
    if not results:
        return np.zeros(len(trials))
    own, other, pairs, points = np.transpose(results)
    own, other = own.astype(int), other.astype(int)
    pairs, points = pairs + 0.2, points + 0.1  # A fraction of a draw keeps the rating after a sweep finite.

    def by_trial(for_own: NDArray[np.float64], for_other: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.bincount(own, for_own, len(trials)) + np.bincount(other, for_other, len(trials)) + 1e-9

    logits, won = np.zeros(len(trials)), by_trial(points, pairs - points)
    for _ in range(_ITERATIONS):  # Move each rating half of the way to where it expects the points that were won.
        expected = pairs / (1 + np.exp(logits[other] - logits[own]))
        odds = won / by_trial(expected, pairs - expected)
        odds_against = by_trial(pairs - points, points) / by_trial(pairs - expected, expected)
        logits += np.log(odds / odds_against) / 2
    return ELO_PER_LOGIT * (logits - logits[0])


def trial_deviation(pairs: int) -> float:
    """How far, in Elo, one trial's rating typically is from its recipe's strength."""
    return math.sqrt(TYPICAL_SPREAD.seed**2 / 2 + TYPICAL_SPREAD.pair**2 / pairs)


class Standings:
    def __init__(self, trials: Sequence[Trial], pairs: int) -> None:
        self.ratings = ratings_of(trials)
        failed = {trial.candidate for trial in trials if trial.failure}
        by_candidate: dict[int, list[float]] = {}
        for trial, rating in zip(trials, self.ratings.tolist(), strict=True):
            if trial.candidate not in failed:
                by_candidate.setdefault(trial.candidate, []).append(rating)
        deviation = trial_deviation(pairs)
        standings = [
            Standing(candidate, len(ratings), statistics.fmean(ratings), deviation / math.sqrt(len(ratings)))
            for candidate, ratings in by_candidate.items()
        ]
        self.ranked = sorted(standings, key=lambda standing: -standing.bound(-1))
        """The best first. A rating from few trials may be luck, so it counts for less."""
        floor = self.ranked[0].bound(-_DROPPED_AT)
        self.in_play = {one.candidate: one for one in self.ranked if one.bound(_DROPPED_AT) >= floor}
        """Those that have not been dropped."""
