"""Convert files of any formats into one, or into parts.

Every position is kept, in order, unless an option says otherwise. The output appears whole or not at all.
"""

import argparse
from typing import Any

import datapipe as dp
from datapipe.cli.files import beside_data, counted, print_written
from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json, print_table
from datapipe.jobs.convert.options import ConvertOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] IN... OUT\n       %(prog)s [options] --recipe FILE OUT"
    parser.add_argument("inputs", nargs="+", metavar="IN", help="files, folders, patterns or URLs; - is standard input")
    # With a recipe, the only path is taken for an input. nargs="*" or "?" would refuse an option before the output.
    parser.add_argument("output", metavar="OUT", help="the file to write; - is standard output").required = False
    add_json(parser)
    add_options(parser, ConvertOptions)


def run(arguments: argparse.Namespace) -> int:
    *inputs, out = arguments.inputs if arguments.output is None else [*arguments.inputs, arguments.output]
    report = dp.convert(inputs, out, **keywords(arguments))
    with beside_data(out, arguments.holdout_out):
        (print_json if arguments.json else _print_summary)(report)
    return 0


def _print_summary(report: dict[str, Any]) -> None:
    print(f"Read {counted(report['read'], 'position')} from {counted(len(report['files']), 'file')}.")
    if ranges := report["lost"]["ranges"]:
        print(f"Passed over {counted(ranges, 'damaged range')} ({counted(report['lost']['bytes'], 'byte')}).")
    for option, count in report["left_out"].items():
        print(f"--{option} left out {counted(count, 'position')}.")
    if report["holdout"] == "by position":
        print("The rows are shuffled, so the holdout is split by position, and shares its games with the rest.")
    if report["duplicates"] is not None:
        print(f"Dropped {counted(report['duplicates'], 'repeated position')}.")
    if filtered := report["filter"]:
        skipped = {rule: count for rule, count in filtered["skipped"].items() if count}
        print(f"The filter kept {filtered['delivered']:,} of {filtered['read']:,}{', skipping:' if skipped else '.'}")
        print_table((f"  {rule}", f"{count:,}") for rule, count in skipped.items())
        if filtered["distance"] is not None:
            print(f"The distance from the target is {filtered['distance']:.4f}.")
    if report["masked"] is not None:
        print(f"Masked {counted(report['masked'], 'position')}.")
    if report["reached_limit"]:
        print("Stopped at --limit.")
    print_written(report["outputs"], report["changes"])
