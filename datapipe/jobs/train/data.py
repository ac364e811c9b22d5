"""The stream and the validation set that the options of `train` describe."""

import dataclasses
import glob
import os
from collections.abc import Mapping
from typing import Any

from datapipe.board.positions import Positions
from datapipe.errors import DataError, UsageError
from datapipe.features.sets import Features
from datapipe.files.file import DataFile
from datapipe.files.needs import Need, unusable_files
from datapipe.files.preview import first_shuffled, missing_labels
from datapipe.files.scan import scan
from datapipe.files.source import Source
from datapipe.io.damage import warn
from datapipe.io.urls import is_url
from datapipe.jobs.inputs import Inputs, open_inputs, stream_of
from datapipe.jobs.train.options import BATCH_SIZE, TrainOptions
from datapipe.rules.skip import as_skip
from datapipe.stream.options import sources_of, stage_streams
from datapipe.stream.recipe import Stream

MOST_VALIDATION_ROWS = 5_000_000
_ENOUGH_TO_MATCH = 20_000
_SOME_LABEL = Need("has_score or has_result", "training", "with neither scores nor results there is nothing to learn")


def _files_here(source: Source, federated: bool) -> list[DataFile]:
    """None of a source that only another machine can read, as may be so of a client's URL."""
    path = os.path.expanduser(source.path)
    is_here = not federated if is_url(path) else os.path.lexists(path) or glob.glob(path, recursive=True)
    return open_inputs([source]) if is_here else []


def _size(files: list[DataFile], on_error: str) -> int:
    """How many positions a source has, counting only as far as is enough to match."""
    if not files or any(file.is_pipe for file in files):
        return _ENOUGH_TO_MATCH
    with scan(files, on_error=on_error, threads=1, warns=False, limit=_ENOUGH_TO_MATCH) as found:
        return sum(len(block.rows) for block in found)


def _learns_from_results(sources: list[list[DataFile]]) -> bool:
    """Whether some file has results but no scores, so that the rule `unscored` would drop all of it."""
    found = []
    for files in sources:
        bare = [file for file in files if missing_labels(file, lambda labels: "score" in labels)]
        unlabelled = {file.name for file in unusable_files(files, [_SOME_LABEL])} if bare else set()
        found += [file.name for file in bare if file.name not in unlabelled]
    warn([f"{name} has no scores, so positions without one learn from the result alone" for name in found])
    return bool(found)


def _holdout(files: list[DataFile], options: TrainOptions) -> float:
    if "holdout" in options.given or not (shuffled := first_shuffled(files)):
        return options.holdout
    if not options.validation:
        cause = f"{shuffled.name} is shuffled, so a holdout would share its games with training"
        warn([f"{cause}; nothing is held out. Give --validation FILES, of other games, to see overfitting"])
    return 0.0


def _fitted_to_data(stream: Stream, options: TrainOptions, resumed: Mapping[str, Any]) -> Stream:
    """The defaults give way where data is tiny, shuffled or without scores."""
    sources = [_files_here(source, options.federated) for source in sources_of(stream)[0]]
    skip = as_skip(stream.skip)
    changes: dict[str, Any] = {}
    sizes = [_size(files, stream.on_error) for files in sources]
    if skip.unscored and not resumed.get("skip.unscored") and _learns_from_results(sources):
        changes["skip"] = dataclasses.replace(skip, unscored=False)
    if "holdout" in resumed and "holdout" not in options.given:
        changes["holdout"] = resumed["holdout"]
    else:
        changes["holdout"] = _holdout([file for files in sources for file in files], options)
    size = min(sizes) if options.federated else sum(sizes)
    if "match" not in options.given and size < _ENOUGH_TO_MATCH:
        warn([f"{size:,} positions are too few to match; --match default does it all the same"])
        changes["match"] = None
    if "batch_size" not in options.given:
        changes["batch_size"] = resumed.get("batch_size", min(BATCH_SIZE, size // 8 + 1))
    return dataclasses.replace(stream, **changes)


def training_stream(
    inputs: Inputs, options: TrainOptions, features: Features | None, resumed: Mapping[str, Any]
) -> Stream:
    """`features` replace the recipe's. A recipe is otherwise taken as it is, with no default of this command's.

    `resumed` is the recipe in a resumed run's state, if there is one. The choices that were made for that run stand.
    """
    given = options.given | {"features"} if features else options.given - {"features"}
    stream = stream_of(inputs, dataclasses.replace(options, features=features, given=given), features="Chess768")
    if any(source.path == "-" for _, stage in stage_streams(stream) for source in sources_of(stage)[0]):
        raise UsageError("training reads its data many times, so it cannot come from standard input")
    if stream.features is None:
        raise UsageError(f"{options.recipe} has no features; give them there, or with --features")
    return _fitted_to_data(stream, options, resumed) if options.recipe is None else stream


def validation_sources(options: TrainOptions) -> list[Source]:
    """They have the reading options that the user gave, and not those of a recipe's sources."""
    names = {field.name for field in dataclasses.fields(Source)} & options.given - {"where"}
    return [Source(path, **{name: getattr(options, name) for name in names}) for path in options.validation]


def validation_positions(options: TrainOptions) -> Positions | None:
    if not options.validation:
        return None
    files = open_inputs(validation_sources(options))
    with scan(files, on_error=options.on_error, threads=options.threads, limit=MOST_VALIDATION_ROWS + 1) as found:
        positions = Positions.concatenate(Positions(block.rows) for block in found)
    if len(positions) > MOST_VALIDATION_ROWS:
        raise DataError(
            f"--validation: its files have more than {MOST_VALIDATION_ROWS:,} positions, which is the limit; "
            "datapipe convert --sample takes a share of their games"
        )
    if not len(positions):
        raise DataError("--validation: its files have no positions")
    return positions
