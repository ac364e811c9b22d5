"""Write a checkpoint's network in integers for an engine, with a JSON description beside it.

`datapipe train` exports its last step by itself. This is for another checkpoint, or another quantisation.
"""

import argparse

from datapipe.cli.options import add_json, add_options, given
from datapipe.cli.output import print_json, print_table
from datapipe.jobs.export.options import ExportOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("checkpoint", metavar="CHECKPOINT", help="a checkpoint, or the folder of a run")
    parser.add_argument("out", metavar="OUT", help="the network's file, such as engine.bin; engine.json describes it")
    add_json(parser)
    add_options(parser, ExportOptions)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.jobs.export.run import export

    report = export(arguments.checkpoint, arguments.out, **given(arguments, ExportOptions))
    if arguments.json:
        print_json(report)
    else:
        print_table(report.items(), left=2)
    return 0
