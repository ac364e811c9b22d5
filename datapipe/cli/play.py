"""Play games between two exported networks, and say by how many Elo A is stronger than B.

Both use the same search for the same number of nodes, and each opening is played with both colours.
"""

import argparse

import datapipe as dp
from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json, print_table
from datapipe.jobs.play.options import PlayOptions
from datapipe.printable import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("first", metavar="A", help="an exported network, or the folder of its run")
    parser.add_argument("second", metavar="B", help="its opponent")
    add_json(parser)
    add_options(parser, PlayOptions)


def run(arguments: argparse.Namespace) -> int:
    report = dp.play(arguments.first, arguments.second, **keywords(arguments))
    if arguments.json:
        print_json(report)
        return 0
    counts = {name: report[name] for name in ("games", "wins", "draws", "losses")} | report["endings"]
    print_table((name, f"{count:,}") for name, count in counts.items())
    players = printable(f"{arguments.first} against {arguments.second}")
    noise = ", which is within the noise" if abs(report["elo"]) <= report["elo_error"] else ""
    print(f"\n{players}: {report['elo']:+.1f} +/- {report['elo_error']:.1f} Elo (95%){noise}.")
    return 0
