"""`--recipe` and `--where`, and the stream that a command line describes.

A flag sets the option of `Stream`, `Match` or `Source` that has its `dest` for a name. With a recipe, only the flags
that the user gave count, and those are known by their action, `Noted`.
"""

import argparse
import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from datapipe.cli.options import Noted, UsageError, add_skip, positive, usage_errors, was_given
from datapipe.files.source import Source

if TYPE_CHECKING:
    from datapipe.stream.recipe import Stream


def add_recipe(
    parser: argparse.ArgumentParser, *, skip: str | None = None, weights: bool = False, stage: bool = False
) -> None:
    """`skip` adds `--skip` with that default, for a command that does not take it from `add_sampling`."""
    group = parser.add_argument_group("recipe")
    group.add_argument(
        "--recipe", metavar="FILE", help="take the inputs and options from a TOML file; flags override it"
    )
    group.add_argument(
        "--where", action=Noted, metavar="EXPRESSION", help="keep what it is true of: 'abs(score) < 2000 and ply > 8'"
    )
    if skip:
        add_skip(group, skip)
    if stage:
        group.add_argument("--stage", type=positive, metavar="N", help="which of the recipe's stages to use (1)")
    if weights:
        group.add_argument("--weights", metavar="W,W", help="each input's share of the positions read (by size)")


def _flags(arguments: argparse.Namespace, options: type, *, but: Sequence[str] = ()) -> dict[str, Any]:
    """The flags that set fields of a dataclass of options."""
    names = [field.name for field in dataclasses.fields(options) if field.name not in but]
    if arguments.recipe is not None:
        names = [name for name in names if was_given(arguments, name)]
    return {name: getattr(arguments, name) for name in names if getattr(arguments, name, None) is not None}


def _changed_sources(paths: Any, changes: dict[str, Any]) -> Any:
    from datapipe.stream.options import with_weights

    sources = [dataclasses.replace(source, **changes) for source in paths]
    return with_weights(sources, list(paths.values())) if isinstance(paths, Mapping) else sources


def _weighted(paths: Any, text: str) -> Any:
    from datapipe.stream.options import with_weights

    try:
        weights = [float(weight) for weight in text.split(",")]
    except ValueError:
        weights = []
    if len(weights) != len(paths):
        raise UsageError(f"--weights needs a number for each of the {len(paths)} inputs, with commas")
    if len(set(paths)) < len(paths):
        raise UsageError("with --weights, name each input once")
    return with_weights(paths, weights)


def _changed_match(match: Any, arguments: argparse.Namespace, target: str | None) -> Any:
    from datapipe.files.read import read
    from datapipe.sampling.targets import TARGET_NAMES
    from datapipe.stream.match import Match, as_match

    match = as_match(match)
    if target == "none" or (target is None and match is None):
        return None
    changes = _flags(arguments, Match)
    if "key" in changes:
        changes["key"] = tuple(name.strip() for name in changes["key"].split(","))
    if target is not None:
        changes["target"] = read(target) if target not in TARGET_NAMES and "." in target else target
    return dataclasses.replace(match or Match(), **changes)


def _recipe(path: str) -> dict[str, Any]:
    from datapipe.stream.recipe import Stream
    from datapipe.stream.recipe_loading import errors_in, read_recipe

    options = read_recipe(path)
    with errors_in(path):  # So that the file's mistakes are not taken for the command line's.
        Stream(options.get("paths", "-"), **{name: value for name, value in options.items() if name != "paths"})
    return options


def stream_from(arguments: argparse.Namespace, inputs: Sequence[str], **defaults: Any) -> "Stream":
    """The recipe as the inputs and flags change it, in each of its stages too.

    `defaults` are the command's own options for `Stream`. They count only without a recipe, and flags override them.
    """
    from datapipe.stream.recipe import Stream

    flags = _flags(arguments, Stream, but=("paths", "format", "stages"))
    options: dict[str, Any]
    if arguments.recipe is not None:
        options = {"match": "default"} | _recipe(arguments.recipe)
    else:
        options = {"skip": None, "match": None} | defaults
        flags = {name: value for name, value in flags.items() if name not in defaults or was_given(arguments, name)}
    target, weights = flags.pop("match", None), getattr(arguments, "weights", None)
    stages = options.get("stages", [])
    with usage_errors():
        if inputs:
            flags["paths"] = [Source(path, format=options.get("format")) for path in inputs]
        options |= flags
        if "paths" not in options:
            raise UsageError("name the files to read, or a --recipe that has sources")
        for stage in stages:
            for name in flags:
                stage.pop(name, None)
            if inputs or weights is not None:
                stage.pop("weights", None)
        for part in (options, *stages):
            if "paths" in part:
                part["paths"] = _changed_sources(part["paths"], _flags(arguments, Source, but=("path", "where")))
                if weights is not None:
                    part["paths"] = _weighted(part["paths"], weights)
            if "match" in part:
                part["match"] = _changed_match(part["match"], arguments, target)
        return Stream(**options)


def one_stage_from(arguments: argparse.Namespace, inputs: Sequence[str], **defaults: Any) -> "Stream":
    """`stream_from` for a command that makes one pass. Of several stages, it takes the one that `--stage` names."""
    from datapipe.io.damage import warn
    from datapipe.stream.options import stage_streams

    stages = stage_streams(stream_from(arguments, inputs, **defaults))
    number = arguments.stage or 1
    if number > len(stages):
        raise UsageError(f"there is no stage {number}: the last is {len(stages)}")
    if arguments.stage is None and len(stages) > 1:
        warn([f"{arguments.recipe} has {len(stages)} stages, and this command uses the first; --stage picks another"])
    return stages[number - 1][1]


def selection_from(arguments: argparse.Namespace, inputs: Sequence[str]) -> tuple[list[Source], "Stream"]:
    """For a command that describes data as it is, with no skip rules, match or weights: its sources, and the stream.

    Each source's `where` includes the stream's.
    """
    from datapipe.stream.options import sources_of

    stream = one_stage_from(arguments, inputs)
    sources = []
    with usage_errors():
        for source in sources_of(stream)[0]:
            where = f"({source.where}) and ({stream.where})" if source.where and stream.where else None
            sources.append(dataclasses.replace(source, where=where or source.where or stream.where))
    return sources, stream
