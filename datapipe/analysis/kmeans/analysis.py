"""Kinds of position: the analysis and its model."""

import dataclasses
import functools
from typing import Any

import numpy as np

from datapipe import checks
from datapipe.analysis.kmeans.kernels import linear_terms, nearest_centres
from datapipe.analysis.kmeans.lloyd import ClusterShard, lloyd, seed_centres, standardise
from datapipe.analysis.kmeans.traits import TRAITS, traits_of
from datapipe.analysis.model import Analysis, Model
from datapipe.analysis.options import MAX_CLUSTERS, ClusterOptions
from datapipe.analysis.survey import survey
from datapipe.analysis.tiles import TILE
from datapipe.board.record import Rows
from datapipe.files.source import Sources
from datapipe.jit.compile import Float64Array, Int64Array

_MARKS = 4  # Traits named for each cluster.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class ClusterModel(Model):
    """A key for `dp.Match`: called on positions, it gives the number of each one's cluster."""

    kind = "clusters"
    centres: Float64Array
    scales: Float64Array

    def __post_init__(self) -> None:
        self._shape("centres", None, len(TRAITS))
        self._shape("scales", len(TRAITS))

    @property
    def bins(self) -> int:
        return len(self.centres)

    @functools.cached_property
    def _terms(self) -> Float64Array:
        return linear_terms(self.centres, self.scales)

    def _apply(self, rows: Rows) -> Int64Array:
        tiles = traits_of(rows)
        labels = np.empty(len(tiles) * TILE, np.int64)
        nearest_centres(tiles, self._terms, labels)
        return labels[: len(rows)]


def _by_trait(values: Float64Array) -> dict[str, float]:
    return dict(zip(TRAITS, values.tolist(), strict=True))


def _marks(apart: Float64Array) -> list[str]:
    """The traits in which a cluster is farthest from the whole, given how far in standard deviations."""
    return [TRAITS[trait] for trait in np.argsort(-np.abs(apart), kind="stable")[:_MARKS]]


def clusters(paths: Sources, k: int, **keywords: Any) -> Analysis[ClusterModel]:
    """Group positions into `k` kinds by their pieces, pawn files and king zones. Cluster 0 is the largest.

    The keywords are the fields of `ClusterOptions`.
    """
    k, options = checks.whole_number("k", k, 1, MAX_CLUSTERS), ClusterOptions(**keywords)
    with survey(paths, ClusterShard, options) as data:
        if data.size < max(k, 2):
            raise data.refuse(f"too few rows: {k} clusters need at least {max(k, 2)} positions, not {data.size}")
        means, scales = standardise(data)
        if not scales.any():
            raise data.refuse("every column is constant: all positions have the same pieces, pawn files and king zones")
        centres, sums, steps = lloyd(data, seed_centres(data, k, scales), scales, options.max_steps)
        nearest = data.map("typical", centres, scales)

    sizes, entries = sums[:, -1], []
    order = np.argsort(-sizes, kind="stable")
    for number, cluster in enumerate(order):
        bids = (found[cluster] for found in nearest if cluster in found)
        _, typical = min(bids, key=lambda bid: (bid[0], bid[1]["file"], bid[1]["position"]))
        entry: dict[str, Any] = {
            "cluster": number,
            "size": int(sizes[cluster]),
            "share": float(sizes[cluster] / data.size),
        }
        entry |= {"marks": _marks((centres[cluster] - means) * scales), "typical": data.located(typical)}
        entries.append(entry | {"means": _by_trait(centres[cluster])})
    between = sizes @ (((sums[:, :-1] / sizes[:, None] - means) * scales) ** 2).sum(axis=1) / data.size
    report = data.report | {
        "steps": steps,
        "explained": float(between / np.count_nonzero(scales)),
        "constant": [trait for trait, scale in zip(TRAITS, scales, strict=True) if not scale],
        "means": _by_trait(means),
        "deviations": _by_trait(np.divide(1, scales, out=np.zeros(len(scales)), where=scales > 0)),
        "clusters": entries,
    }
    return Analysis(ClusterModel(centres[order], scales), report)
