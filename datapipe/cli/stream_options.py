"""`--recipe` and `--where`, and the stream that a command line describes.

A flag sets the option of `Stream`, `Match` or `Source` that has its `dest` for a name. With a recipe, only the flags
that the user gave count, and those are known by their action, `Noted`.
"""

import argparse
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from datapipe.cli.options import Noted, add_skip, positive, was_given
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


def stream_from(arguments: argparse.Namespace, inputs: Sequence[str], **defaults: Any) -> "Stream":
    """`jobs.inputs.stream_of`, for a command that declares its flags by hand."""
    from datapipe.jobs.inputs import build_stream

    values = {name: value for name, value in vars(arguments).items() if value is not None}
    given = {name: values[name] for name in values if was_given(arguments, name) or name in ("recipe", "weights")}
    return build_stream(inputs, given, values | defaults)


def one_stage_from(arguments: argparse.Namespace, inputs: Sequence[str], **defaults: Any) -> "Stream":
    from datapipe.jobs.inputs import pick_stage

    return pick_stage(stream_from(arguments, inputs, **defaults), arguments.stage, arguments.recipe)


def selection_from(arguments: argparse.Namespace, inputs: Sequence[str]) -> tuple[list[Source], "Stream"]:
    from datapipe.jobs.inputs import filtered_sources

    stream = one_stage_from(arguments, inputs)
    return filtered_sources(stream), stream
