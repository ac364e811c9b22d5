"""Search for a stronger recipe by varying some of its keys, and confirm the winner against the starting recipe.

DIR gets best.toml, which is the starting recipe if nothing beat it, and a plot of what each key was worth. After an
interruption, the same command goes on from there.
"""

import argparse
import contextlib
import sys

import datapipe as dp
from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json, print_table, printable
from datapipe.jobs.tune.options import TuneOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("start", metavar="RECIPE", help="the recipe to start from")
    add_json(parser)
    add_options(parser, TuneOptions)


def run(arguments: argparse.Namespace) -> int:
    with contextlib.redirect_stdout(sys.stderr):  # Ray prints the deaths of its workers to standard output.
        report = dp.tune(arguments.start, **keywords(arguments) | {"progress": True})
    if arguments.json:
        print_json(report)
        return 0
    rows = [
        (key["key"], one["value"], one["trials"], f"{one['elo']:+.0f}", f"{one['elo_error']:.0f}")
        for key in report["keys"]
        for one in key["values"]
    ]
    print_table([("key", "value", "trials", "Elo behind the key's best value", "+/-"), *rows], left=2)
    print("\nThose are the search's estimates, which flatter its winner. Errors are for 95%.")
    for line in (report["verdict"], f"The plot is {report['plot']}."):
        print(printable(line))
    return 0
