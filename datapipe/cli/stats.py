"""Count a dataset's positions, games and labels, show its histograms, and flag what looks wrong."""

import argparse
from typing import Any

import datapipe as dp
from datapipe.cli.charts import print_histogram, print_loss, print_paragraph
from datapipe.cli.files import counted
from datapipe.cli.options import add_json, add_options, keywords
from datapipe.cli.output import print_json, print_table
from datapipe.jobs.stats.options import StatsOptions

_NAME_WIDTH = 30
_FLAGS_OF_A_KIND = 6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("inputs", nargs="*", metavar="FILE", help="files, folders or patterns; - is standard input")
    add_json(parser)
    add_options(parser, StatsOptions)


def _share(count: int, total: int) -> str:
    return f"{count / total:.1%}" if total else "-"


def _row(name: str, summary: dict[str, Any]) -> list[str]:
    positions, (white, black) = summary["positions"], (summary["clear_scores"][side] for side in ("white", "black"))
    return [
        name if len(name) <= _NAME_WIDTH else f"...{name[3 - _NAME_WIDTH :]}",
        f"{positions:,}",
        f"{summary['games']:,}",
        _share(summary["placeholder_zeros"], positions),
        _share(white["contrary"] + black["contrary"], white["positions"] + black["positions"]),
        "~" * summary["duplicates_estimated"] + _share(summary["duplicates"], positions),
    ]


def _print_counts(report: dict[str, Any]) -> None:
    rows = [_row(file["path"], file) for file in report["files"]]
    header = ["", "positions", "games", "false zeros", "contrary", "duplicates"]
    print_table([header, *rows, *([_row("in all", report)] if len(rows) > 1 else [])])
    if report["clear_scores"]["games"]:
        print("Contrary: the share of clear scores in decided games that favour the loser.")
    if report["duplicates_estimated"]:
        print("~ marks an estimate from a sample of the positions, good to about 0.2 percentage points.")
    print_loss(report["lost"])
    if not report["positions"]:
        return
    labels = (
        f"a {name} {_share(report[f'with_{name}'], report['positions'])}" for name in ("score", "result", "ply", "move")
    )
    print(f"\nPositions with {', '.join(labels)}.")
    if report["with_result"]:
        results = (f"{how} {_share(count, report['with_result'])}" for how, count in report["white_results"].items())
        print(f"Their results, for White: {', '.join(results)}.")
    lengths = f"{report['mean_chain']:.1f} positions on average and {report['longest_chain']:,} at most"
    print(f"{counted(report['chains'], 'chain')} of moves, with {lengths}.")


def _print_pawns(sources: list[dict[str, Any]]) -> None:
    if any(source["pawn"] for source in sources):
        print("\nWhat a pawn is worth in each source's scores, fitted to the results:")
        print_table((f"  {source['path']}", f"pawn = {source['pawn'] or 'unknown'}") for source in sources)
        print()


def _print_flags(flags: list[dict[str, Any]]) -> None:
    """The worst files of each kind, and each piece of advice once."""
    if not flags:
        print("\nNothing looks wrong.")
    for kind in dict.fromkeys(flag["kind"] for flag in flags):
        found = sorted((flag for flag in flags if flag["kind"] == kind), key=lambda f: (bool(f["path"]), -f["share"]))
        shown = found[:_FLAGS_OF_A_KIND]
        print(f"\nLooks wrong: {kind.replace('_', ' ')}")
        for flag in shown:
            print_paragraph(f"{flag['path'] or 'In all'}: {flag['message']}", "  ")
        if len(found) > len(shown):
            print(f"  And in {counted(len(found) - len(shown), 'more file')}; --json lists them all.")
        for advice in dict.fromkeys(flag["advice"] for flag in shown):
            print_paragraph(advice, "  -> ")


def run(arguments: argparse.Namespace) -> int:
    from datapipe.jobs.histograms import stats_histograms

    report = dp.stats(arguments.inputs, **keywords(arguments))
    if arguments.json:
        print_json(report)
        return 0
    _print_counts(report)
    _print_pawns(report["sources"])
    if report["positions"]:
        print("Scores and results below are the mover's. Each bin is named by its value nearest to 0.")
    for histogram in stats_histograms(report):
        print()
        print_histogram(histogram)
    _print_flags(report["flags"])
    return 0
