"""The options of the three analyses."""

from dataclasses import dataclass
from typing import Any

from datapipe.options import Options, option
from datapipe.progress import ShowProgress

MAX_CLUSTERS = 1024
_MAX_SAMPLE = 16_000_000  # The fixed-point sums have room for 2 ** 24 rows.


@dataclass(frozen=True, kw_only=True)
class SurveyOptions(Options):
    """What every analysis takes. Only `sample` and `seed` can change its result."""

    sample: int = option(
        1_000_000, "use about so many positions at most, or in survival games", "N", least=1, most=_MAX_SAMPLE
    )
    seed: int = option(0, "seeds every random choice", "N", least=0, most=2**63 - 1)
    shards: int = option(1, "parts to split the work into", "N", least=1, most=256)
    engine: Any = "local"  # A name, or an open `Engine`.
    address: str | None = None
    threads: int | None = None
    on_error: str = "raise"
    progress: ShowProgress = None


@dataclass(frozen=True, kw_only=True)
class ClusterOptions(SurveyOptions):
    max_steps: int = option(300, "give up after so many", "N", least=1)


@dataclass(frozen=True, kw_only=True)
class AuditOptions(SurveyOptions):
    top: int = option(10, "games and positions to list", "N", least=0)
    find_splits: str = option("servers", "who finds the trees' splits", choices=("servers", "workers"))


@dataclass(frozen=True, kw_only=True)
class SurvivalOptions(SurveyOptions):
    strata: str = option("phase", "what has its own baseline hazard", choices=("phase", "source", "none"))
