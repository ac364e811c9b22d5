"""The options of `tune`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from datapipe.jobs.compare.options import ExperimentOptions
from datapipe.jobs.options import EngineOptions
from datapipe.jobs.play.options import MAX_GAMES
from datapipe.options import option


@dataclass(frozen=True, kw_only=True)
class TuneOptions(EngineOptions, ExperimentOptions):
    vary: Sequence[Any] = option(
        (),
        "a recipe's key and its values, as in skip.early_ply=0,8,16 or sources.2.weight=0..3; once for each key",
        "KEY=VALUES",
        repeated=True,
    )
    games: int = option(200, "for each trial of the search", "N", least=1, most=MAX_GAMES)
    minutes: float = option(30.0, "for the search and the confirmation together", "M", least=1e-3)
    nodes: int = 500  # Games are most of a trial's cost.
    out: str = "tuning"

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.vary:
            raise ValueError("give a key to --vary, as in --vary skip.early_ply=0,8,16")
