"""The options of `convert`."""

import os
from dataclasses import dataclass
from typing import Any, ClassVar

from datapipe.jobs.options import InputOptions, SamplingOptions, WritingOptions
from datapipe.options import option


@dataclass(frozen=True, kw_only=True)
class ConvertOptions(SamplingOptions, InputOptions, WritingOptions):
    heading: ClassVar[str] = "preparing"

    skip: Any = "none"
    match: Any = "none"
    max_copies: int = 1

    sample: float = option(1.0, "take this share of the games, by --seed", "SHARE")
    limit: int | None = option(None, "stop reading once N positions are kept", "N", least=1)
    mask: bool = option(False, "keep games whole, and give no score to what --where, --skip or --match would drop")
    interleave: bool = option(False, "mix the inputs by whole games, in proportion to size")
    dedup: bool = option(False, "keep only the first of each position")
    shuffle: bool = option(False, "put the positions in a random order")
    part_size: int | None = option(None, "write numbered parts of about N positions", "N", least=1)
    holdout: float = option(0.0, "hold out this share of the games", "SHARE")
    holdout_out: str | None = option(None, "where those go (OUT with .holdout before its suffix)", "FILE")
    memory: int = option(256, "for each of these steps", "MIB", least=1)
    temp_dir: str | None = option(None, "for what does not fit in memory (beside OUT)", "FOLDER")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 < self.sample <= 1:
            raise ValueError(f"--sample must be a share above 0 and at most 1, such as 0.01, not {self.sample:g}")
        if self.temp_dir and not os.path.isdir(self.temp_dir):
            raise ValueError(f"--temp-dir: {self.temp_dir} is not a folder")
        if self.mask and (self.shuffle or self.dedup):
            raise ValueError(f"--mask keeps games whole, which {'--shuffle' if self.shuffle else '--dedup'} undoes")
