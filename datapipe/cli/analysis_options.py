"""What the three analyses' commands share."""

import argparse
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from datapipe.analysis.options import SurveyOptions
from datapipe.cli.engine_options import engine_from
from datapipe.cli.options import add_json, add_options, given
from datapipe.cli.output import print_json
from datapipe.errors import usage_errors
from datapipe.files.guard import check_outputs
from datapipe.jobs.options import EngineOptions, InputOptions, PlotOptions
from datapipe.options import option
from datapipe.plotting import figure
from datapipe.printable import printable

Report = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class _CommandOptions(EngineOptions, InputOptions, PlotOptions):
    """What the commands take beside their function's own options."""

    save: str | None = option(None, "save the model, as JSON", "FILE")


def add_analysis(parser: argparse.ArgumentParser, own: type[SurveyOptions]) -> None:
    parser.add_argument(
        "files", nargs="*", metavar="FILES", help="files, folders, or patterns such as 'data/*.binpack'"
    )
    add_json(parser)
    add_options(parser, own)
    add_options(parser, _CommandOptions)


def run_analysis(
    arguments: argparse.Namespace,
    own: type[SurveyOptions],
    analyse: Callable[..., Any],
    show: Callable[[Report, str | None], None],
    draw: Callable[[Any, Report], None],
) -> int:
    from datapipe.jobs.inputs import files_read, filtered_sources, one_stage_of

    command = _CommandOptions.from_keywords(given(arguments, _CommandOptions))
    stream = one_stage_of(arguments.files, command)
    options: dict[str, Any] = {"seed": stream.seed, "on_error": stream.on_error, "threads": command.threads}
    options |= given(arguments, own)
    with usage_errors():
        own(**options)
    inputs = [*files_read(stream, command), getattr(arguments, "uci", None)]
    check_outputs([command.save, command.plot], inputs, force=command.force)
    with engine_from(arguments) as engine:
        found = analyse(filtered_sources(stream), engine=engine, progress=sys.stderr.isatty(), **options)
    if arguments.save:
        found.model.save(arguments.save)
    if arguments.plot:
        with figure(arguments.plot, size=(11, 5.5)) as drawing:
            draw(drawing, found.report)
    if arguments.json:
        print_json(found.report)
    else:
        show(found.report, command.save)
    return 0


def print_reading(report: Report, unit: str = "positions") -> None:
    used = f"a sample of {report['used']:,} of {report['usable']:,}" if report["sampled"] else f"{report['used']:,}"
    print(f"Read {report['read']:,} positions and used {used} {unit}.")
    if report["damaged_bytes"]:
        print(f"Passed over {report['damaged_bytes']:,} damaged bytes.")
    for change, count in report["changes"].items():
        print(f"{change}: {count:,}")


def short_name(path: str) -> str:
    """For a plot's label."""
    return printable(path if len(path) <= 32 else f"...{path[-29:]}")
