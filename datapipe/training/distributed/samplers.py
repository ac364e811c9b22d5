"""Which idle clients take part in a round (after FederatedScope)."""

from collections.abc import Mapping, Sequence

import numpy as np

SAMPLERS = ("uniform", "group", "responsive")


def sample(
    sampler: str, idle: Sequence[int], speeds: Mapping[int, float | None], count: int, chance: np.random.Generator
) -> list[int]:
    """Up to `count` different clients from `idle`.

    `speeds` has the positions per second of every living client. One not yet measured counts as the fastest, so that
    it soon is.
    """
    if len(idle) <= count:
        return list(idle)
    fastest = max(filter(None, speeds.values()), default=1.0)
    speed = {client: measured or fastest for client, measured in speeds.items()}
    if sampler == "group":
        bins = {client: place // count for place, client in enumerate(sorted(speed, key=speed.__getitem__))}
        centre = bins[chance.choice(idle)]
        drawn = sorted(chance.permutation(idle).tolist(), key=lambda client: abs(bins[client] - centre))[:count]
    else:
        odds = np.sqrt([speed[client] if sampler == "responsive" else 1.0 for client in idle])
        drawn = chance.choice(idle, count, replace=False, p=odds / odds.sum()).tolist()
    return sorted(drawn)
