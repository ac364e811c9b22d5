"""The games between two recipes' networks, in which every seed of one meets every seed of the other."""

import itertools
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from datapipe.files.read import read
from datapipe.jobs.compare.networks import RecipeNetworks
from datapipe.jobs.compare.options import ExperimentOptions
from datapipe.jobs.compare.saved import load_json, name_for, save_json, seed_from
from datapipe.jobs.compare.sizes import Size
from datapipe.jobs.play.elo import elo_of_seeds, is_decided
from datapipe.jobs.play.game import Opening, compile_game
from datapipe.jobs.play.openings import PLIES_TO_VARY, RANDOM_PLIES, board_hashes, book_sample, start_position
from datapipe.jobs.play.pairs import Pairing, play_pairs

_MOST_BOOK_POSITIONS = 20_000


class Openings:
    """An opening depends on the two networks' numbers and not on their recipes, so all recipes get the same ones."""

    def __init__(self, options: ExperimentOptions) -> None:
        self._seed, self._has_book, self._starts = options.seed, bool(options.openings), start_position()
        if options.openings:
            blocks, name = read(options.openings, threads=options.threads), ", ".join(map(str, options.openings))
            self._starts = book_sample(blocks, name, _MOST_BOOK_POSITIONS, options.seed)
        self.identity = name_for("openings", self._seed, self._has_book, board_hashes(self._starts).tolist())

    def between(self, own: int, other: int, pair: int) -> Opening:
        """Once two networks have played the whole book, random plies keep their games from repeating."""
        plies = RANDOM_PLIES
        if self._has_book:
            plies = 0 if pair < len(self._starts) else PLIES_TO_VARY
        place = (seed_from(self._seed, own, other) + pair) % len(self._starts)
        return Opening(self._starts[place : place + 1], plies, seed_from(self._seed, own, other, pair))


class Contest:
    """Scores are from the challenger's point of view."""

    def __init__(self, challenger: RecipeNetworks, baseline: RecipeNetworks, openings: Openings) -> None:
        self.challenger, self._baseline, self._openings = challenger, baseline, openings
        self._options = baseline.training.options
        name = name_for("games", challenger.identity, baseline.identity, openings.identity, self._options.nodes)
        self._path = Path(self._options.out, f"{name}.json")
        self._saved = load_json(self._path, {"seconds": 0.0, "scores": {}})
        self.size = Size(0, 0)
        """What has been played in full."""

    def _scores_between(self, own: int, other: int) -> list[float]:
        return self._saved["scores"].setdefault(f"{own} {other}", [])

    def play_to(self, size: Size, advance: Callable[[int], None]) -> None:
        """`advance` gets each further count of games. Finished pairs are kept, even if this is interrupted."""
        missing = [
            (own, other, pair)
            for own, other in itertools.product(range(size.seeds), repeat=2)
            for pair in range(len(self._scores_between(own, other)), size.pairs)
        ]
        if missing:
            self._play(missing, advance)
        self.size = size

    def _play(self, missing: list[tuple[int, int, int]], advance: Callable[[int], None]) -> None:
        ours, theirs = self.challenger.networks, self._baseline.networks
        pairings = (
            Pairing(ours[own].weights, theirs[other].weights, self._openings.between(own, other, pair))
            for own, other, pair in missing
        )
        compile_game()
        began = time.monotonic()
        try:
            for place, played in enumerate(play_pairs(pairings, self._options.nodes, self._options.threads)):
                self._scores_between(*missing[place][:2]).append(played.score)
                advance(2)
        finally:
            self._saved["seconds"] += time.monotonic() - began
            save_json(self._path, self._saved)

    @property
    def seconds_for_each_pair(self) -> float:
        return self._saved["seconds"] / sum(map(len, self._saved["scores"].values()))

    def scores(self) -> NDArray[np.float64]:
        """By the challenger's seed, the baseline's seed, and the pair."""
        seeds = range(self.size.seeds)
        return np.array([[self._scores_between(own, other)[: self.size.pairs] for other in seeds] for own in seeds])

    def is_decided(self) -> bool:
        return self.size.seeds > 0 and is_decided(*elo_of_seeds(self.scores()), self.size.all_pairs)
