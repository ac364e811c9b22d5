"""The options of `compare`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from datapipe.jobs.options import ReadingOptions
from datapipe.jobs.play.options import MAX_GAMES, GameOptions
from datapipe.network.options import FeatureOptions
from datapipe.network.shape import MOST_HIDDEN
from datapipe.options import option


@dataclass(frozen=True, kw_only=True)
class CompareOptions(ReadingOptions, GameOptions, FeatureOptions):
    recipe: Sequence[Any] = option((), "one more recipe, which comes after the others", "FILE", repeated=True)
    judge: Sequence[Any] = option((), "positions for the loss, from other games", "FILES")
    where: str | None = option(None, "replaces every recipe's own", "EXPRESSION")
    out: str = option("comparison", "keeps the work", "DIR")
    plot: str | None = option(None, "a .png, .svg or .pdf (DIR/comparison.png)", "FILE")
    seed: int = option(0, "changes the networks' seeds and the openings", "N")
    steps: int = option(2000, "batches for each network", "N", least=1)
    batch_size: int = option(2048, "positions in each", "N", least=1)
    hidden: int = option(64, "width of each accumulator", "N", least=1, most=MOST_HIDDEN)
    seeds: int = option(3, "networks for each recipe", "N", least=2, most=100)
    games: int = option(600, "for each recipe, shared among its seeds in whole pairs", "N", least=1, most=MAX_GAMES)

    @property
    def pairs_per_seed(self) -> int:
        return -(-self.games // (2 * self.seeds))
