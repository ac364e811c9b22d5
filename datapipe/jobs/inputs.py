"""What a command reads: its inputs and its recipe, as its options change them.

An option sets the field of `Stream`, `Match` or `Source` that has its name. With a recipe, only the options that the
user gave count.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from datapipe.errors import UsageError, usage_errors
from datapipe.files.file import DataFile, open_files
from datapipe.files.read import read
from datapipe.files.source import Source, Sources, as_sources
from datapipe.io.damage import warn
from datapipe.io.paths import PathLike
from datapipe.jobs.options import InputOptions, RecipeOptions
from datapipe.network.options import NetworkOptions
from datapipe.runtime.arena import Arena
from datapipe.sampling.targets import TARGET_NAMES
from datapipe.stream.match import Match, as_match
from datapipe.stream.options import sources_of, stage_streams, with_weights
from datapipe.stream.recipe import Stream
from datapipe.stream.recipe_loading import errors_in, files_named, option_fields, read_recipe

Inputs: TypeAlias = Sources | Mapping[PathLike | Source, float] | None
"""What `Stream` takes as its paths. With a recipe there need be none."""


def _fields_of(owner: type, options: Mapping[str, Any], *, but: Sequence[str] = ()) -> dict[str, Any]:
    return {name: options[name] for name in option_fields(owner) if name in options and name not in but}


def _recipe_options(recipe: PathLike | Stream) -> dict[str, Any]:
    if isinstance(recipe, Stream):
        options = {name: getattr(recipe, name) for name in option_fields(Stream)}
        return options | {"stages": [dict(stage) for stage in recipe.stages]}
    options = read_recipe(recipe)
    with errors_in(recipe):  # So that the file's mistakes are not taken for the command line's.
        Stream(**dict(options, paths=options.get("paths", "-")))
    return {"match": "default"} | options


def _changed_sources(paths: Any, format: str | None, given: Mapping[str, Any]) -> Any:
    changes = _fields_of(Source, given, but=("path", "where"))
    sources = [dataclasses.replace(source, **changes) for source in as_sources(paths, format=format)]
    weights = given.get("weights")
    if weights is None:
        return with_weights(sources, list(paths.values())) if isinstance(paths, Mapping) else sources
    try:
        weights = [float(weight) for weight in (weights.split(",") if isinstance(weights, str) else weights)]
    except ValueError:
        weights = []
    if len(weights) != len(sources):
        raise UsageError(f"--weights needs a number for each of the {len(sources)} inputs, with commas")
    if len(set(sources)) < len(sources):
        raise UsageError("with --weights, name each input once")
    return with_weights(sources, weights)


def _is_file(target: Any) -> bool:
    return isinstance(target, str) and target not in TARGET_NAMES and "." in target


def _changed_match(match: Any, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Match | None:
    """The option `match` is a whole `Match`, or else the target of the recipe's."""
    target = given.get("match", match)
    if target is None or (isinstance(target, str) and target == "none"):
        return None
    changes = _fields_of(Match, given if isinstance(target, Match) else {**defaults, **given})
    if isinstance(changes.get("key"), str):
        changes["key"] = tuple(name.strip() for name in changes["key"].split(","))
    if isinstance(target, Match):
        return dataclasses.replace(target, **changes)
    return dataclasses.replace(
        as_match(match) or Match(), target=read(target) if _is_file(target) else target, **changes
    )


def build_stream(inputs: Inputs, given: Mapping[str, Any], defaults: Mapping[str, Any]) -> Stream:
    """The recipe as the inputs and the given options change it, in each of its stages too.

    `defaults` are the command's own, and count only without a recipe.
    """
    if isinstance(inputs, Stream):
        inputs, given = None, {**given, "recipe": inputs}
    changes = _fields_of(Stream, given, but=("paths", "format", "stages", "match"))
    if inputs:
        changes["paths"] = inputs
    options: dict[str, Any]
    if given.get("recipe") is None:
        given = {"match": defaults.get("match"), **given}
        options = {"skip": None} | _fields_of(Stream, defaults, but=("paths", "format")) | changes | {"match": None}
    else:
        options, defaults = _recipe_options(given["recipe"]) | changes, {}
    if "paths" not in options:
        raise UsageError("name the files to read, or a --recipe that has sources")
    stages = options.get("stages", [])
    for stage in stages:
        for name in (*changes, *(["weights"] if inputs or given.get("weights") is not None else [])):
            stage.pop(name, None)
    with usage_errors():
        for part in (options, *stages):
            if "paths" in part:
                part["paths"] = _changed_sources(part["paths"], options.get("format"), given)
            if "match" in part:
                part["match"] = _changed_match(part["match"], given, defaults)
        return Stream(**options)


def stream_of(inputs: Inputs, options: RecipeOptions, **defaults: Any) -> Stream:
    """`defaults` are further options for `Stream`, which count only without a recipe."""
    values = dict(vars(options))
    if isinstance(options, NetworkOptions):  # Those features are a network's, and not the stream's.
        del values["features"]
    given = {name: values[name] for name in options.given & values.keys()}
    return build_stream(inputs, given, {name: value for name, value in values.items() if value is not None} | defaults)


def one_stage_of(inputs: Inputs, options: InputOptions, **defaults: Any) -> Stream:
    """`stream_of` for a command that makes one pass. Of several stages, it takes the one that `stage` names."""
    stages, number = stage_streams(stream_of(inputs, options, **defaults)), options.stage
    if number and number > len(stages):
        raise UsageError(f"there is no stage {number}: the last is {len(stages)}")
    if number is None and len(stages) > 1:
        name = options.recipe if isinstance(options.recipe, str) else "the recipe"
        warn([f"{name} has {len(stages)} stages, and this command uses the first; --stage picks another"])
    return stages[(number or 1) - 1][1]


def filtered_sources(stream: Stream) -> list[Source]:
    """The sources, each with the stream's `where` added to its own."""
    sources = []
    with usage_errors():
        for source in sources_of(stream)[0]:
            both = f"({source.where}) and ({stream.where})" if source.where and stream.where else None
            sources.append(dataclasses.replace(source, where=both or source.where or stream.where))
    return sources


def open_inputs(sources: Sequence[Source], *, use_seals: bool = True) -> list[DataFile]:
    if sum(source.path == "-" for source in sources) > 1:
        raise UsageError("standard input can be read only once")
    return open_files(sources, Arena(), use_seals=use_seals)


def files_read(stream: Stream | None, options: Any) -> list[PathLike | Source]:
    """For the guard: every stage's sources, the recipe file and the files that it or the options name."""
    found: list[PathLike | Source] = []
    if stream is not None:
        found += [source for _, stage in stage_streams(stream) for source in sources_of(stage)[0]]
    if isinstance(recipe := getattr(options, "recipe", None), str | os.PathLike):
        found += [recipe, *map(Source, files_named(recipe))]
    if _is_file(target := getattr(options, "match", None)):
        found.append(Source(str(target)))
    if isinstance(skip := getattr(options, "skip", None), str):
        found += [rule.partition("=")[2].strip() for rule in skip.split(",")]  # As in viriformat=FILE.
    return found
