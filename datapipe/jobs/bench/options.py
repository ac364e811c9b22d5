"""The options of `bench`."""

from dataclasses import dataclass

from datapipe.jobs.options import InputOptions, PlotOptions, SamplingOptions, WeightOptions
from datapipe.options import option


@dataclass(frozen=True, kw_only=True)
class BenchOptions(SamplingOptions, WeightOptions, InputOptions, PlotOptions):
    limit: int = option(50_000_000, "stop soon after N positions", "N", least=1)
    all: bool = option(False, "read every position")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.all and "limit" in self.given:
            raise ValueError("--all is not allowed with --limit")
