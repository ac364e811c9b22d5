"""The options of `compare`, and those that it shares with `tune`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from datapipe import checks
from datapipe.jobs.options import ReadingOptions
from datapipe.jobs.play.options import MAX_GAMES, GameOptions
from datapipe.network.options import FeatureOptions
from datapipe.network.shape import MOST_BUCKETS, MOST_HIDDEN
from datapipe.options import option
from datapipe.plotting import check_plot

MOST_SEEDS = 100


@dataclass(frozen=True, kw_only=True)
class TrainingOptions(FeatureOptions):
    """How every recipe's networks are trained."""

    heading: ClassVar[str] = "training"

    steps: int = option(2000, "batches for each network", "N", least=1)
    batch_size: int = option(2048, "positions in each", "N", least=1)
    hidden: int = option(64, "width of each accumulator", "N", least=1, most=MOST_HIDDEN)
    buckets: int = option(8, "outputs, chosen by piece count", "N", least=1, most=MOST_BUCKETS)
    factoriser: bool = option(False, "add rows that all king buckets share")
    # Above the rate of `train`, under which a run of a hundred steps learns too little to play.
    learning_rate: float = option(0.01, "AdamW's highest rate", "X", least=0, most=1000)
    schedule: str = option("cosine", "how the rate falls", choices=("root", "cosine", "constant"))
    weight_decay: float = option(0.01, "AdamW's", "X", least=0, most=1000)
    wdl: float | str | Sequence[float] = option(
        0.25, "the result's share of the target, or FIRST:LAST for a ramp", "SHARE"
    )
    scale: float = option(400.0, "win probability is sigmoid(score / SCORE)", "SCORE", least=1e-3)

    def __post_init__(self) -> None:
        super().__post_init__()
        for share in self.wdl_ramp:
            checks.number("wdl", share, 0, 1)

    @property
    def wdl_ramp(self) -> tuple[float, float]:
        """The result's share at the first step and at the last."""
        given: Any = self.wdl.split(":") if isinstance(self.wdl, str) else self.wdl
        try:
            shares = [float(share) for share in (given if isinstance(given, Sequence) else [given])]
        except (TypeError, ValueError):
            shares = []
        if len(shares) not in (1, 2):
            raise ValueError(f"wdl must be a share, or a first and a last as in 0.1:0.5; not {self.wdl!r}")
        return shares[0], shares[-1]


@dataclass(frozen=True, kw_only=True)
class ExperimentOptions(ReadingOptions, GameOptions, TrainingOptions):
    """What `compare` and `tune` share. The options for reading apply to the judge alone."""

    judge: Sequence[Any] = option((), "positions for the loss, from other games (held-out games)", "FILES")
    minutes: float | None = option(None, "plan the seeds and games to end in this time", "M", least=1e-3)
    out: str = option("comparison", "keeps the work", "DIR")
    plot: str | None = option(None, "a .png, .svg or .pdf (a .png in DIR)", "FILE")
    seed: int = option(0, "changes the networks' seeds and the openings", "N")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_plot(self.plot or "plot.png")

    def plot_path(self, default_name: str) -> Path:
        return Path(self.plot) if self.plot else Path(self.out, default_name)


@dataclass(frozen=True, kw_only=True)
class CompareOptions(ExperimentOptions):
    recipe: Sequence[Any] = option((), "one more recipe, which comes after the others", "FILE", repeated=True)
    where: str | None = option(None, "replaces every recipe's own", "EXPRESSION")
    seeds: int | None = option(
        None, "networks for each recipe (3); with --minutes, the most", "N", least=2, most=MOST_SEEDS
    )
    games: int | None = option(
        None, "for each recipe, over all its seeds (600); with --minutes, the most", "N", least=1, most=MAX_GAMES
    )
    equal: str = option(
        "rows", "give every recipe as many rows as the first, or as many positions read", choices=("rows", "read")
    )
