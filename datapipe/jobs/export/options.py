"""The options of `export` and `merge`."""

from dataclasses import dataclass

from datapipe.jobs.options import ForceOptions
from datapipe.options import CommandOptions, option


@dataclass(frozen=True, kw_only=True)
class QuantisationOptions(CommandOptions):
    qa: int = option(255, "multiplies the exported transformer's weights", "N", least=1)
    qb: int | None = option(None, "multiplies the later layers' weights (64; with dense layers 1024)", "N", least=1)


@dataclass(frozen=True, kw_only=True)
class ExportOptions(QuantisationOptions, ForceOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class MergeOptions(ExportOptions):
    export: str | None = option(None, "also write the quantised network, and its description", "FILE")
