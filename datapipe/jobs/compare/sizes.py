"""How many seeds and games give the smallest error in a given time."""

import math
from typing import NamedTuple

from datapipe.jobs.play.elo import Spread, students_t

_FIXED_ROUNDS = (8, 4, 2, 1)  # An eighth of the games comes first, then up to a quarter, a half and all.


class Size(NamedTuple):
    """Of a contest between two recipes."""

    seeds: int
    pairs: int
    """Between each two networks."""

    @property
    def all_pairs(self) -> int:
        return self.seeds**2 * self.pairs

    def expected_error(self, spread: Spread) -> float:
        """In Elo, for 95%."""
        variance = spread.seed**2 / self.seeds + spread.pair**2 / self.all_pairs
        return students_t(2 * self.seeds - 2) * math.sqrt(variance)


class Costs(NamedTuple):
    """In seconds, for all the recipes that are still in play."""

    seed: float
    pair: float


SMALLEST = Size(2, 1)


def size_for(seeds: int, games: int) -> Size:
    return Size(seeds, -(-games // (2 * seeds**2)))


def rounds_up_to(size: Size) -> list[Size]:
    """After each round, a contest that is decided can stop."""
    return sorted({Size(size.seeds, -(-size.pairs // part)) for part in _FIXED_ROUNDS})


def best_size(now: Size, seconds: float, costs: Costs, spread: Spread, most_seeds: int, most_games: int) -> Size:
    """Of the sizes to which a contest can still grow in so many seconds, the one with the smallest error."""
    within_reach = [now]
    for seeds in range(now.seeds, most_seeds + 1):
        seconds_for_games = seconds - (seeds - now.seeds) * costs.seed
        all_pairs = min(now.all_pairs + seconds_for_games / costs.pair, most_games / 2)
        if (pairs := int(all_pairs // seeds**2)) >= now.pairs:
            within_reach.append(Size(seeds, pairs))
    return min(within_reach, key=lambda size: size.expected_error(spread))


def step_towards(goal: Size, now: Size) -> Size:
    """Seeds come first, since more pairs between each two networks would make every later seed dearer."""
    if goal.seeds > now.seeds:
        return Size(now.seeds + 1, now.pairs)
    return Size(now.seeds, min(goal.pairs, 2 * now.pairs))
