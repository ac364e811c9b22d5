"""Average checkpoints, with their optimiser states, each weighted by the positions that it trained on.

Averaging suits runs that began from the same weights. `datapipe train --init` goes on from the result.
"""

import argparse

from datapipe.cli.options import add_json, add_options, given
from datapipe.cli.output import print_json, print_table
from datapipe.jobs.export.options import MergeOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoints", nargs="+", metavar="CHECKPOINT", help="checkpoints, or the folders of runs")
    parser.add_argument("--out", required=True, metavar="FILE", help="the merged checkpoint")
    add_json(parser)
    add_options(parser, MergeOptions)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.jobs.export.run import merge

    report = merge(arguments.checkpoints, arguments.out, **given(arguments, MergeOptions))
    if arguments.json:
        print_json(report)
    else:
        print_table(report.items(), left=2)
    return 0
