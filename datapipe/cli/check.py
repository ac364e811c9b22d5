"""Read files to their end, test every position and move for legality, and list each damaged range.

Exits with 1 if there is any damage. Damage that only changes a score can be found only in a sealed file.
"""

import argparse
from typing import Any

import datapipe as dp
from datapipe.cli.files import beside_data, counted, print_written
from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json
from datapipe.jobs.check.options import CheckOptions
from datapipe.printable import printable

_SEALS = {"none": "no seal", "present": "matches its seal", "written": "seal written"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "inputs", nargs="*", metavar="FILE", help="files, folders, patterns or URLs; - is standard input"
    )
    add_json(parser)
    add_options(parser, CheckOptions)


def run(arguments: argparse.Namespace) -> int:
    report = dp.check(arguments.inputs, **keywords(arguments))
    with beside_data(arguments.salvage):
        if arguments.json:
            print_json(report)
        else:
            for file in report["files"]:
                _print_file(file, arguments.seal)
            if salvage := report["salvage"]:
                print_written([salvage], salvage["changes"])
    return 0 if report["sound"] else 1


def _print_file(report: dict[str, Any], sealing: bool) -> None:
    name, positions = printable(report["path"]), counted(report["positions"], "position")
    selected = "" if report["selected"] is None else f" ({report['selected']:,} pass the filter)"
    if report["sound"]:
        print(f"{name}: sound, {positions}{selected}, {_SEALS[report['seal']]}")
        return
    ranges = f"{counted(report['damaged_ranges'], 'damaged range')} ({counted(report['damaged_bytes'], 'byte')})"
    sound, unsealed = counted(report["positions"], "sound position"), ", not sealed" if sealing else ""
    print(f"{name}: {ranges}, {sound}{selected}{unsealed}")
    for damage in report["damage"]:
        line = f"line {damage['line']}, " if damage["line"] else ""
        print(f"  {line}offset {damage['start']} to {damage['end']}: {printable(damage['cause'])}")
    if unlisted := report["damaged_ranges"] - len(report["damage"]):
        print(f"  and {unlisted:,} more")
