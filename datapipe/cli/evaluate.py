"""Give a network's loss on the files' positions, overall and by piece count; or, with --fen, its score for one.

The loss does not depend on how the network was trained, so it compares any networks.
"""

import argparse

import datapipe as dp
from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json, print_table
from datapipe.jobs.evaluate.options import EvaluateOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NETWORK", help="a checkpoint, an exported network, or the folder of a run")
    parser.add_argument("files", nargs="*", metavar="FILES", help="data files or quoted patterns")
    add_json(parser)
    add_options(parser, EvaluateOptions)


def run(arguments: argparse.Namespace) -> int:
    report = dp.evaluate(arguments.network, arguments.files, **keywords(arguments))
    if arguments.json:
        print_json(report)
    elif "score" in report:
        print(report["score"])
    else:
        lines = [*report["by_piece_count"], report | {"piece_count": "all"}]
        rows = [(line["piece_count"], f"{line['positions']:,}", f"{line['loss']:.6f}") for line in lines]
        print_table([("pieces", "positions", "loss"), *rows])
        if report["unlabelled"]:
            print(f"\n{report['unlabelled']:,} more positions have neither a score nor a result.")
    return 0
