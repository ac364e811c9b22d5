"""Convert files of any formats into one, or into parts.

Every position is kept, in order, unless an option says otherwise. The output appears whole or not at all.
"""

import argparse
import contextlib
import os
import sys
from typing import TYPE_CHECKING, Any

from datapipe.cli.files import add_writing, beside_data, counted, input_files, metered, print_written
from datapipe.cli.options import Noted, UsageError, add_json, add_reading, add_sampling, positive, usage_errors
from datapipe.cli.output import print_json, print_table
from datapipe.cli.stream_options import add_recipe, one_stage_from
from datapipe.errors import RunError
from datapipe.files.source import Source

if TYPE_CHECKING:
    from datapipe.stream.recipe import Stream


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] IN... OUT\n       %(prog)s [options] --recipe FILE OUT"
    parser.add_argument("inputs", nargs="+", metavar="IN", help="files, folders, patterns or URLs; - is standard input")
    # With a recipe, the only path is taken for an input. nargs="*" or "?" would refuse an option before the output.
    parser.add_argument("output", metavar="OUT", help="the file to write; - is standard output").required = False
    add_writing(parser, "replace outputs that exist")
    add_json(parser)
    add_reading(parser)
    add_recipe(parser, stage=True)
    group = parser.add_argument_group("preparing")
    group.add_argument(
        "--sample", type=_share, default=1.0, metavar="SHARE", help="take this share of the games, by --seed"
    )
    group.add_argument("--limit", type=positive, metavar="N", help="stop reading once N positions are kept")
    group.add_argument("--interleave", action="store_true", help="mix the inputs by whole games, in proportion to size")
    group.add_argument("--dedup", action="store_true", help="keep only the first of each position")
    group.add_argument("--shuffle", action="store_true", help="put the positions in a random order")
    group.add_argument("--part-size", type=positive, metavar="N", help="write numbered parts of about N positions")
    group.add_argument(
        "--holdout", action=Noted, type=float, default=0.0, metavar="SHARE", help="hold out this share of the games"
    )
    group.add_argument("--holdout-out", metavar="FILE", help="where those go (OUT with .holdout before its suffix)")
    group.add_argument("--memory", type=positive, default=256, metavar="MIB", help="for each of these steps (256)")
    group.add_argument("--temp-dir", metavar="FOLDER", help="for what does not fit in memory (beside OUT)")
    add_sampling(parser, preset="none", max_copies=1)


def _share(text: str) -> float:
    """An argument type."""
    with contextlib.suppress(ValueError):
        if 0 < float(text) <= 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"must be a share above 0 and at most 1, such as 0.01, not {text!r}")


def _holdout_output(arguments: argparse.Namespace, share: float) -> str | None:
    """A recipe's holdout gets a file only if a flag asks for one."""
    from datapipe.files.outputs import is_stream, tagged

    if not (arguments.holdout or arguments.holdout_out):
        return None
    if not 0 < share < 1:
        raise UsageError(f"--holdout must be a share above 0 and below 1, not {share:g}")
    if not arguments.holdout_out and is_stream(arguments.output):
        raise UsageError("name a file for the held-out games with --holdout-out")
    path: str = arguments.holdout_out or tagged(arguments.output, "holdout")
    if os.path.realpath(path) == os.path.realpath(arguments.output):
        raise UsageError("--holdout-out must not be the output itself")
    return path


def _sources(recipe: "Stream") -> list[Source]:
    from datapipe.stream.options import sources_of

    sources, weights = sources_of(recipe)
    if weights is None:
        return list(sources)
    if len(sources) > 1:
        print("datapipe: convert reads each source once, whatever its weight above 0", file=sys.stderr)
    return [source for source, weight in zip(sources, weights, strict=True) if weight]


def run(arguments: argparse.Namespace) -> int:
    from datapipe.files.outputs import is_stream
    from datapipe.jobs.convert.conversion import Conversion
    from datapipe.jobs.convert.run import convert
    from datapipe.runtime.pool import thread_count
    from datapipe.stream.match import as_match

    inputs = list(arguments.inputs)
    if arguments.output is None:
        arguments.output = inputs.pop()
    if not inputs and arguments.recipe is None:
        raise UsageError("name the files to read, or a --recipe, and then OUT, the file to write")
    if arguments.part_size and is_stream(arguments.output):
        raise UsageError("--part-size needs a file name for the output")
    if arguments.temp_dir and not os.path.isdir(arguments.temp_dir):
        raise UsageError(f"--temp-dir: {arguments.temp_dir} is not a folder")
    recipe = one_stage_from(arguments, inputs)
    if (match := as_match(recipe.match)) and match.mode != "pick":
        raise UsageError('a file cannot hold weights, so the recipe\'s match needs mode = "pick"; or give --match none')
    files = input_files(arguments, _sources(recipe))
    if arguments.interleave and any(file.is_pipe for file in files):
        raise UsageError("--interleave goes by the inputs' sizes, and a pipe has none")
    as_given = "output lossy drop_unfit force sample interleave dedup limit shuffle part_size temp_dir"
    with usage_errors():
        job = Conversion(
            recipe=recipe,
            format=arguments.to,
            threads=thread_count(arguments.threads),
            holdout_output=_holdout_output(arguments, recipe.holdout),
            memory=arguments.memory << 20,
            **{name: getattr(arguments, name) for name in as_given.split()},
        )
    try:
        with metered(files) as meter:
            report = convert(files, job, meter)
    except MemoryError:
        raise RunError("out of memory; try a smaller --memory, or fewer --threads") from None
    with beside_data(job.output, job.holdout_output):
        if arguments.json:
            print_json(report)
        else:
            _print_summary(report, len(files))
    return 0


def _print_summary(report: dict[str, Any], files: int) -> None:
    print(f"Read {counted(report['read'], 'position')} from {counted(files, 'file')}.")
    if ranges := report["lost"]["ranges"]:
        print(f"Passed over {counted(ranges, 'damaged range')} ({counted(report['lost']['bytes'], 'byte')}).")
    for option, count in report["left_out"].items():
        print(f"--{option} left out {counted(count, 'position')}.")
    if report["duplicates"] is not None:
        print(f"Dropped {counted(report['duplicates'], 'repeated position')}.")
    if filtered := report["filter"]:
        skipped = {rule: count for rule, count in filtered["skipped"].items() if count}
        print(f"The filter kept {filtered['delivered']:,} of {filtered['read']:,}{', skipping:' if skipped else '.'}")
        print_table((f"  {rule}", f"{count:,}") for rule, count in skipped.items())
        if filtered["distance"] is not None:
            print(f"The distance from the target is {filtered['distance']:.4f}.")
    if report["reached_limit"]:
        print("Stopped at --limit.")
    print_written(report["outputs"], report["changes"])
