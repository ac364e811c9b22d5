"""One trial of the search: train a network, and play it against some earlier ones.

A worker may be on another machine, so networks travel as the bytes of their files.
"""

import itertools
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from datapipe.jobs.compare.contest import Openings
from datapipe.jobs.compare.networks import Training
from datapipe.jobs.play.accumulators import SearchWeights
from datapipe.jobs.play.elo import elo_of_pairs, is_decided
from datapipe.jobs.play.pairs import Pairing, load_weights, network_files, play_pairs

NetworkFiles: TypeAlias = dict[str, bytes]
"""By name."""


def read_network_files(folder: Path) -> NetworkFiles:
    return {path.name: path.read_bytes() for path in network_files(folder)}


def _weights_of(files: NetworkFiles) -> SearchWeights:
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        return load_weights(folder)


class TrialWorker:
    def __init__(self, openings: Openings, pairs: int, network_seconds: float) -> None:
        self._openings, self._pairs, self._network_seconds = openings, pairs, network_seconds

    def run(
        self, training: Training, seed: int, opponents: Sequence[NetworkFiles]
    ) -> tuple[NetworkFiles, list[list[float]]]:
        """The network, and its score in each pair against each opponent. A hopeless one stops playing early."""
        with tempfile.TemporaryDirectory() as folder:
            training.run(seed, Path(folder), self._network_seconds)
            files, weights = read_network_files(Path(folder)), load_weights(folder)
        pairings = (
            Pairing(weights, opponent, self._openings.between(seed, 0, pair))
            for pair, opponent in zip(range(self._pairs), itertools.cycle(map(_weights_of, opponents)))
        )
        scores: list[float] = []
        for played in play_pairs(pairings, training.options.nodes, training.options.threads):
            scores.append(played.score)
            elo, error = elo_of_pairs(scores)
            if elo < 0 and is_decided(elo, error, len(scores)):
                break
        return files, [scores[place :: len(opponents)] for place in range(len(opponents))]
