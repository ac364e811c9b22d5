"""Each opening with both colours, on several threads, and the sum of the results."""

import collections
import functools
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from datapipe.errors import DataError
from datapipe.features.king_buckets import KingBuckets, king_table
from datapipe.io.paths import PathLike
from datapipe.jobs.play.accumulators import SearchWeights
from datapipe.jobs.play.elo import elo_of_pairs
from datapipe.jobs.play.game import ENDINGS, Game, Opening, compile_game, play_game
from datapipe.network.description import description_path
from datapipe.network.exported import load_network, network_file
from datapipe.network.options import NetworkOptions
from datapipe.runtime.pool import ThreadPool, thread_count


def playable_layout(features: Any) -> KingBuckets | None:
    """The king buckets that stand for a network's inputs, or None if the search cannot update those."""
    if features == "Chess768":
        return KingBuckets([0] * 64, mirrored=False)
    return features if isinstance(features, KingBuckets) else None


def network_files(path: PathLike) -> list[Path]:
    """The network and its description, which `load_weights` reads."""
    return [network_file(path), description_path(network_file(path))]


def load_weights(path: PathLike, stated: NetworkOptions | None = None) -> SearchWeights:
    if os.fspath(path).endswith(".safetensors"):
        raise DataError(f"{path}: games need an exported network, such as the network.bin beside a checkpoint")
    network = load_network(path, stated=stated)
    description, layout = network.description, playable_layout(network.features)
    if layout is None:
        raise DataError(f"{path}: games need Chess768 or king buckets as inputs, not {description.features}")
    if description.dense:
        raise DataError(f"{path}: games need a network without dense layers")
    output, bias = network.layers[0]
    arrays = network.feature_weights, network.feature_bias, output[:, 0], bias[:, 0].astype("i2")
    return SearchWeights(*arrays, king_table(layout), description.qa, description.qb, float(description.scale))


class Pairing(NamedTuple):
    """Two networks, and the opening that they play with both colours."""

    first: SearchWeights
    second: SearchWeights
    opening: Opening


class Pair(NamedTuple):
    """The first network has White in the first game."""

    first: Game
    second: Game

    @property
    def points(self) -> tuple[float, float]:
        """The first network's."""
        return self.first.white_points, 1 - self.second.white_points

    @property
    def score(self) -> float:
        """The first network's share of the points."""
        return sum(self.points) / 2


def _play_pair(pairing: Pairing, nodes: int) -> Pair:
    first, second, opening = pairing
    return Pair(play_game(first, second, opening, nodes), play_game(second, first, opening, nodes))


def play_pairs(pairings: Iterable[Pairing], nodes: int, threads: int | None = None) -> Iterator[Pair]:
    """In the order of the pairings. A game depends on nothing but the networks, its opening and the nodes."""
    compile_game()
    with ThreadPool(thread_count(threads)) as workers:
        jobs = (functools.partial(_play_pair, pairing, nodes) for pairing in pairings)
        yield from workers.in_order(jobs, ahead=8 * workers.threads)  # Games differ much in length.


class Results:
    """From the first network's point of view."""

    def __init__(self) -> None:
        self.pair_scores: list[float] = []
        self._points: collections.Counter[float] = collections.Counter()
        self._endings = dict.fromkeys(ENDINGS, 0)
        self._plies = self._nodes = 0

    def add(self, pair: Pair) -> None:
        self.pair_scores.append(pair.score)
        self._points.update(pair.points)
        for game in pair:
            self._endings[game.ending] += 1
            self._plies += len(game.rows)
            self._nodes += game.nodes

    def report(self) -> dict[str, Any]:
        elo, error = elo_of_pairs(self.pair_scores)
        return {
            "games": 2 * len(self.pair_scores),
            "wins": self._points[1],
            "draws": self._points[0.5],
            "losses": self._points[0],
            "score": sum(self.pair_scores) / len(self.pair_scores),
            "elo": elo,
            "elo_error": error,
            "pairs": [self.pair_scores.count(half_points / 4) for half_points in range(5)],
            "endings": self._endings,
            "plies": self._plies,
            "nodes": self._nodes,
        }
