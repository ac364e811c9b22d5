"""What a stream has read and delivered, as plain JSON data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from datapipe.sampling.targets import distance, shares
from datapipe.stream.match import Match, key_of, wanted_shares, weights_of
from datapipe.stream.progress import Tally
from datapipe.stream.reading.rule_filter import PIECE_COUNT


def report(tally: Tally, match: Match | None, rule_names: Sequence[str], source_names: Sequence[str]) -> dict[str, Any]:
    key, served = key_of(match) if match else PIECE_COUNT, tally.served > 0
    weights = weights_of(match, served) if match else np.zeros(key.size)
    wanted = wanted_shares(match, weights * served, tally.available) if match else weights
    wanted = tally.wanted if tally.wanted.any() else wanted
    unserved = shares(weights) * ~served
    shape = list(key.shape)
    if key.open_ended:  # Leave out the room that was not used.
        shape = [int(axis.max(initial=0)) + 1 for axis in served.reshape(key.shape).nonzero()]

    def listed(by_bin: np.ndarray) -> list[Any]:
        return by_bin.reshape(key.shape)[tuple(map(slice, shape))].ravel().tolist()

    sources: dict[str, dict[str, int]] = {name: {"read": 0, "delivered": 0} for name in source_names}
    for name, read, delivered in zip(
        source_names, tally.source_read.tolist(), tally.source_delivered.tolist(), strict=True
    ):
        sources[name]["read"] += read
        sources[name]["delivered"] += delivered
    return {
        "read": int(tally.source_read.sum()),
        "skipped": dict(zip(rule_names, tally.skipped.tolist(), strict=True)),
        "delivered": int(tally.source_delivered.sum()),
        "distinct": tally.distinct,
        "effective_sample_size": float(tally.mass.sum() ** 2 / (tally.squared_weights or 1)),
        "distance": distance(tally.mass, wanted) if match else None,
        "sources": sources,
        "lost": {"ranges": tally.lost_ranges, "bytes": tally.lost_bytes},
        "key": key.names,
        "shape": shape,
        "histograms": {
            "available": listed(tally.available),
            "wanted": listed(wanted) if match else None,
            "delivered": listed(tally.delivered),
            "weighted": listed(tally.mass),
        },
        "unserved": {"bins": np.flatnonzero(listed(unserved)).tolist(), "mass": float(unserved.sum())},
    }
