"""Write matched, shuffled batches to standard output, for a trainer in any language.

They are frames of feature arrays (HalfKAv2_hm, unless you choose), which native/datapipe.h reads, or with --to the
records of a data format. Without --epochs the command goes on until its reader goes away.
"""

import argparse

from datapipe.cli.options import add_options
from datapipe.jobs.pipe.options import PipeOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="FILE", help="files, folders or patterns; - is standard input")
    add_options(parser, PipeOptions)


def run(arguments: argparse.Namespace) -> int:
    from datapipe.jobs.pipe.run import pipe

    pipe(arguments.inputs, **arguments.given)
    return 0
