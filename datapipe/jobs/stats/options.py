"""The options of `stats`."""

from dataclasses import dataclass

from datapipe.jobs.options import InputOptions, PlotOptions


@dataclass(frozen=True, kw_only=True)
class StatsOptions(InputOptions, PlotOptions):
    pass
