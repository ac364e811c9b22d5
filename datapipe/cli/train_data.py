"""The stream and the validation set that a `train` command describes."""

import argparse
import dataclasses
import glob
import os
import warnings
from typing import TYPE_CHECKING

from datapipe.cli.options import UsageError, was_given
from datapipe.cli.stream_options import stream_from
from datapipe.errors import DataError, DataWarning
from datapipe.files.source import Source

if TYPE_CHECKING:
    from datapipe.board.positions import Positions
    from datapipe.features.sets import Features
    from datapipe.stream.recipe import Stream

BATCH_SIZE = 2048
MOST_VALIDATION_ROWS = 5_000_000
_ENOUGH_TO_MATCH = 20_000


def _glance(source: Source, on_error: str) -> tuple[int, bool]:
    """How many positions it has, counting only as far as is enough to match; and whether any of those has a score."""
    import numpy as np

    from datapipe.files.read import read

    if not os.path.lexists(source.path) and not glob.glob(os.fspath(source.path)):  # It is on another machine.
        return _ENOUGH_TO_MATCH, True
    positions, scored = 0, False
    for block in read(source, on_error=on_error, threads=1):
        positions, scored = positions + len(block), scored or not np.isnan(block.score).all()
        if positions >= _ENOUGH_TO_MATCH:
            break
    return positions, scored or not positions


def _fitted_to_data(stream: "Stream", arguments: argparse.Namespace) -> "Stream":
    """The defaults give way where data is tiny or has no scores, since they would leave little to train on."""
    from datapipe.rules.skip import as_skip
    from datapipe.stream.options import sources_of

    sources, skip = sources_of(stream)[0], as_skip(stream.skip)
    sizes, scored = zip(*(_glance(source, stream.on_error) for source in sources), strict=True)
    if skip.unscored and not all(scored):
        bare = sources[scored.index(False)].path
        warnings.warn(f"{bare} has no scores, so positions without one learn from the result alone", DataWarning, 1)
        stream = dataclasses.replace(stream, skip=dataclasses.replace(skip, unscored=False))
    size = min(sizes) if arguments.federated else sum(sizes)
    if not was_given(arguments, "match") and size < _ENOUGH_TO_MATCH:
        warnings.warn(f"{size:,} positions are too few to match; --match default does it all the same", DataWarning, 1)
        stream = dataclasses.replace(stream, match=None)
    if not was_given(arguments, "batch_size"):
        stream = dataclasses.replace(stream, batch_size=min(BATCH_SIZE, size // 8 + 1))
    return stream


def training_stream(arguments: argparse.Namespace, features: "Features | None") -> "Stream":
    """`features` replace the recipe's. A recipe is otherwise taken as it is, with no default of this command's."""
    from datapipe.stream.options import sources_of, stage_streams

    stream = stream_from(arguments, arguments.files, features="Chess768")
    if any(source.path == "-" for _, stage in stage_streams(stream) for source in sources_of(stage)[0]):
        raise UsageError("training reads its data many times, so it cannot come from standard input")
    if features is not None:
        stream = dataclasses.replace(stream, features=features)
    if stream.features is None:
        raise UsageError(f"{arguments.recipe} has no features; give them there, or with --features")
    return _fitted_to_data(stream, arguments) if arguments.recipe is None else stream


def validation_positions(arguments: argparse.Namespace) -> "Positions | None":
    """They are read with the reading options of the command line, and not with those of a recipe's sources."""
    from datapipe.board.positions import Positions
    from datapipe.files.read import read

    if not arguments.validation:
        return None
    names = [field.name for field in dataclasses.fields(Source) if field.name != "where"]
    options = {name: getattr(arguments, name) for name in names if was_given(arguments, name)}
    sources, blocks, rows = [Source(path, **options) for path in arguments.validation], [], 0
    for block in read(sources, on_error=arguments.on_error, threads=arguments.threads):
        blocks.append(block)
        rows += len(block)
        if rows > MOST_VALIDATION_ROWS:
            raise DataError(
                f"--validation: its files have more than {MOST_VALIDATION_ROWS:,} positions, which is the limit; "
                "datapipe convert --sample takes a share of their games"
            )
    if not blocks:
        raise DataError("--validation: its files have no positions")
    return Positions.concatenate(blocks)
