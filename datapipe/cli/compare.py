"""Train the same small network on each recipe, with several seeds, and play it against the first recipe's.

The work is kept in --out. After an interruption, the same command goes on from there.
"""

import argparse

import datapipe as dp
from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json, print_table, printable
from datapipe.jobs.compare.options import CompareOptions

_FORMATS = {"loss": ".6f", "loss_error": ".6f", "elo": "+.1f", "elo_error": ".1f", "games": ",", "read": ","}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipes", nargs="*", metavar="RECIPE", help="recipe files; the others play against the first")
    add_json(parser)
    add_options(parser, CompareOptions)


def run(arguments: argparse.Namespace) -> int:
    given = keywords(arguments)
    if "minutes" in given:
        given["progress"] = True  # A log, too, shows the time left and the error to expect.
    report = dp.compare(arguments.recipes, **given)
    if arguments.json:
        print_json(report)
        return 0
    recipes = report["recipes"]
    rows = [
        (one["recipe"], *(format(one[key], form) for key, form in _FORMATS.items()), len(one["seeds"]))
        for one in recipes
    ]
    print_table([("recipe", "loss", "+/-", "Elo", "+/-", "games", "positions read", "seeds"), *rows])
    print("\nErrors are for 95%, and include the spread between seeds.")
    for line in (*(one["verdict"] for one in recipes[1:]), f"The plot is {report['plot']}."):
        print(printable(line))
    return 0
