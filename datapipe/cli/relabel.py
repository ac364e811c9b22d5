"""Score positions again, with a UCI engine or one of our networks, and correct their results with Syzygy tablebases.

Finished work is kept in the folder OUT.relabel, so the same command goes on after an interruption.
"""

import argparse
import contextlib
import sys
from typing import Any

from datapipe.cli.files import counted, print_written
from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json
from datapipe.jobs.relabel.options import RelabelOptions
from datapipe.printable import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] (IN... | --recipe FILE) OUT [--uci PATH | --network PATH] [--syzygy FOLDER]"
    parser.add_argument("inputs", nargs="+", metavar="IN", help="files, folders, patterns or URLs; - is standard input")
    parser.add_argument("output", metavar="OUT", help="the file to write").required = False  # As in convert.
    add_options(parser, RelabelOptions)
    add_json(parser)


def _print_scoring(report: dict[str, Any]) -> None:
    scorer = report["scorer"]
    how = "the network"
    if "engine" in scorer:
        limits = [f"{name} {scorer[name]:,}" for name in ("nodes", "depth") if scorer[name]]
        how = f"{printable(scorer['engine'])} ({', '.join(limits)}), whose centipawns count {report['scale']:g} each"
    print(f"Read {counted(report['read'], 'position')} and scored {report['scored']:,} with {how}.")
    if report["scale_fitted_on"]:
        print(f"That factor was fitted to the old scores of {counted(report['scale_fitted_on'], 'position')}.")
    if report["masked"]:
        print(f"Left {counted(report['masked'], 'masked position')} without a score; --unmask scores them.")
    if report["resumed"]:
        print(f"An earlier run had scored {report['resumed']:,} more.")
    if report["blend"]:
        print(f"The old scores have a share of {report['blend']:g} in the new ones.")
    if report["restarts"]:
        print(f"There {'was' if report['restarts'] == 1 else 'were'} {counted(report['restarts'], 'restart')}.")


def _print_summary(report: dict[str, Any], has_tablebases: bool) -> None:
    if report["scorer"]:
        _print_scoring(report)
    else:
        print(f"Read {counted(report['read'], 'position')}.")
    if has_tablebases:
        print(f"Tablebases changed {counted(report['results_changed'], 'result')}.")
    if report["missing_tables"]:
        print(f"These tables were needed, but are missing: {', '.join(report['missing_tables'])}.")
    if report["lost"]["ranges"]:
        print(f"Passed over {counted(report['lost']['bytes'], 'damaged byte')}.")
    print_written(report["outputs"], report["changes"])


def run(arguments: argparse.Namespace) -> int:
    from datapipe.jobs.relabel.run import relabel
    from datapipe.jobs.relabel.saved import work_folder_of

    out = arguments.output or arguments.inputs.pop()  # With a recipe, the only path is the output.
    given = keywords(arguments)
    given["progress"] = True  # A run of hours shows its bar in a log too.
    try:
        with contextlib.redirect_stdout(sys.stderr):  # Ray prints there when a worker dies.
            report = relabel(arguments.inputs, out, **given)
    finally:
        if (folder := work_folder_of(out)).exists():
            kept = printable(str(folder))
            print(f"datapipe: finished work is kept in {kept}; the same command goes on from it", file=sys.stderr)
    if arguments.json:
        print_json(report)
    else:
        _print_summary(report, arguments.syzygy is not None)
    return 0
