"""The stream that the trainer's arguments stand for, with a recipe file in place of the file names or without."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from datapipe.integrations.drop_in.advice import with_trainers_advice
from datapipe.integrations.nnue_config import DataloaderSkipConfig, sampling_of
from datapipe.io.paths import PathLike
from datapipe.stream.match import as_match
from datapipe.stream.options import stage_streams
from datapipe.stream.recipe import Stream
from datapipe.stream.recipe_loading import errors_in, read_recipe

_SHUFFLE_ROWS = 4_000_000  # We take more rows from a game than nnue-pytorch, so we must shuffle more to part them.


def trainers_stream(
    filenames: Sequence[PathLike], features: str | None, batch_size: int, config: DataloaderSkipConfig
) -> tuple[Stream, int | None]:
    """The stream, and the seed if a recipe states one. The shape of the batches is always the trainer's."""
    skip, match = sampling_of(config)
    defaults: dict[str, Any] = {"skip": skip, "match": match and with_trainers_advice(match)}
    defaults["shuffle_rows"] = _SHUFFLE_ROWS
    path = _recipe_among(filenames)
    if path is None:
        return Stream(filenames, features=features, batch_size=batch_size, **defaults), None

    stated = read_recipe(path, {"skip": skip, "match": match})
    with errors_in(path):
        if "paths" not in stated:
            raise ValueError("the recipe has no [[sources]]")
        stream = Stream(**defaults | stated)
        matches = [as_match(stage.match) for _, stage in stage_streams(stream)]
        if any(one and one.mode == "weigh" for one in matches):
            raise ValueError('nnue-pytorch\'s batches have no weights, so the match needs mode = "pick"')
    stream = dataclasses.replace(stream, features=features, batch_size=batch_size, perspective="colour")
    return stream, stated.get("seed")


def _recipe_among(filenames: Sequence[PathLike]) -> PathLike | None:
    names = [filenames] if isinstance(filenames, str | os.PathLike) else list(filenames)
    recipes = [name for name in names if isinstance(name, str | os.PathLike) and str(name).lower().endswith(".toml")]
    if recipes and len(names) > 1:
        raise ValueError(f"the recipe {recipes[0]} must be the only file name; list the other files in its [[sources]]")
    return recipes[0] if recipes else None
