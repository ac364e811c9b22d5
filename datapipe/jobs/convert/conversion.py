"""The options of one run of `datapipe convert`."""

import os
import tempfile
from dataclasses import dataclass

from datapipe.files.outputs import is_stream
from datapipe.jobs.convert.piles import Workspace
from datapipe.rules.skip import as_skip
from datapipe.stream.options import StreamOptions


@dataclass(frozen=True, kw_only=True)
class Conversion:
    """The command has checked them."""

    recipe: StreamOptions  # For its where, skip rules, match, seed, holdout and on_error.
    output: str
    format: str | None
    lossy: bool
    drop_unfit: bool
    force: bool
    threads: int
    sample: float  # The share of the games to take.
    interleave: bool
    dedup: bool
    limit: int | None
    shuffle: bool
    holdout_output: str | None  # Without one, only the recipe's split is written.
    part_size: int | None
    memory: int  # Bytes.
    temp_dir: str | None

    @property
    def has_rules_or_match(self) -> bool:
        return self.recipe.match is not None or self.recipe.skip != as_skip("none")

    @property
    def workspace(self) -> Workspace:
        """Beside the output unless told otherwise: the system's temporary folder is often small, or in memory."""
        beside = tempfile.gettempdir() if is_stream(self.output) else os.path.dirname(os.path.realpath(self.output))
        return Workspace(self.memory, self.temp_dir or beside)
