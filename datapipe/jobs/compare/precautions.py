"""What `compare` and `tune` check before they train."""

import itertools
from collections.abc import Collection, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from datapipe.files.guard import check_outputs
from datapipe.files.source import Source, as_sources
from datapipe.io.damage import warn
from datapipe.io.paths import PathLike
from datapipe.jobs.compare.networks import Training
from datapipe.jobs.compare.options import ExperimentOptions
from datapipe.jobs.inputs import files_read
from datapipe.stream.recipe import Stream


def guard_outputs(outputs: Sequence[Path], recipes: Collection[tuple[Any, Stream]], options: ExperimentOptions) -> None:
    """`recipes` are as the user gave them, each with its stream. Outputs of an earlier run are replaced."""
    inputs: list[PathLike | Source] = [
        source for given in (options.judge, options.openings) if given for source in as_sources(given)
    ]
    for recipe, stream in recipes:
        inputs += files_read(stream, SimpleNamespace(recipe=recipe))
    for path in outputs:
        check_outputs([path], inputs, force=True, makes_folder=path.parent == Path(options.out))


def warn_of_unreached_stages(name: str, training: Training) -> None:
    rows = training.steps * training.stream.batch_size
    ends = itertools.accumulate(stage["rows"] for stage in training.stream.stages[:-1])
    for number, end in enumerate(ends, 2):
        if end >= rows:
            warn([f"{name}: training ends after {rows:,} rows, before stage {number}; give more --steps"])
            return
