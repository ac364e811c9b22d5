"""The options of `pipe`."""

from dataclasses import dataclass

from datapipe.formats.table import check_format_name
from datapipe.jobs.options import RecipeOptions, SamplingOptions, WeightOptions
from datapipe.network.options import FeatureOptions
from datapipe.options import option


@dataclass(frozen=True, kw_only=True)
class PipeOptions(SamplingOptions, WeightOptions, RecipeOptions, FeatureOptions):
    to: str | None = option(None, "write records instead of frames, as in bullet or plain.zst", "FORMAT")
    drop_unfit: bool = option(False, "with --to, leave out what the format cannot hold, and count it")
    start_row: int = option(0, "leave out so many of the first rows", "N", least=0, most=1 << 62)
    states: str | None = option(None, "note the stream's state here now and then, so that --start-row is quick", "FILE")
    batch_size: int = option(16384, "rows in a frame", "N", least=1)
    epochs: int | None = option(None, "passes over the files (endless)", "N", least=1)
    weigh: bool = option(False, "match by giving rows weights, not by picking them")
    holdout: float = option(0.0, "hold out this share of the games", "SHARE")
    split: str = option("train", "which games to write", choices=("train", "holdout"))
    rank: int = option(0, "this reader's number, from 0", "N")
    world_size: int = option(1, "readers that share the data", "N", least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.to is None:
            if self.drop_unfit:
                raise ValueError("--drop-unfit needs --to: frames hold every position")
        else:
            check_format_name(self.to)
            if self.features is not None or self.king_buckets is not None:
                raise ValueError("--features and --king-buckets are not allowed with --to: records have no features")
