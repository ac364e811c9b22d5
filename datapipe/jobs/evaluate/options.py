"""The options of `evaluate`."""

from dataclasses import dataclass
from typing import Any

from datapipe.jobs.options import InputOptions, SkipOptions
from datapipe.network.options import NetworkOptions
from datapipe.options import option


@dataclass(frozen=True, kw_only=True)
class EvaluateOptions(NetworkOptions, SkipOptions, InputOptions):
    fen: str | None = option(None, "print this position's score for the side to move")
    wdl: float = option(0.25, "the result's share of the target", "SHARE", least=0, most=1)
    scale: float = option(400.0, "win probability is sigmoid(score / SCORE)", "SCORE", least=1e-3)
    skip: Any = "none"
