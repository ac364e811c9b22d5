"""Predict scores from positions with boosted trees, and report the files, games and positions whose labels are least
believable, such as a file with scores from the wrong side or on another scale. The saved model is a skip rule."""

import argparse
import functools
from typing import TYPE_CHECKING

from datapipe.cli.analysis_options import Report, add_analysis, print_reading, run_analysis, short_name
from datapipe.cli.options import positive
from datapipe.cli.output import print_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 20
_DISBELIEF = "disbelief: 0 as expected, 1 unrelated, 2 opposite"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--top", type=positive, default=10, metavar="N", help="games and positions to list (10)")
    parser.add_argument(
        "--find-splits", choices=("servers", "workers"), default="servers", help="who finds the trees' splits (servers)"
    )
    add_analysis(parser, model="a skip rule")


def _file_row(file: Report) -> list[str]:
    if not file["judged"]:
        return [file["path"], "no scores to judge", "0", "", "", ""]
    scale, dropped = f"{file['scale']:.2f}" if file["scale"] else "", f"{file['dropped'] / file['judged']:.1%}"
    return [file["path"], ", ".join(file["faults"]), f"{file['judged']:,}", f"{file['disbelief']:.2f}", scale, dropped]


def _show(report: Report) -> None:
    print_reading(report)
    print(f"On games that they never saw, the trees explain {report['explained']:.0%} of the scores' variance.")
    print(f"\nFiles, worst first ({_DISBELIEF})")
    heading = ["file", "faults", "judged", "disbelief", "scale", "rule drops"]
    print_table([heading, *map(_file_row, report["files"])], left=2)
    if report["games"]:
        print("\nLeast believable games")
        games = ([g["path"], g["position"], g["judged"], f"{g['disbelief']:.2f}"] for g in report["games"])
        print_table([["file", "first position", "judged", "disbelief"], *games])
    print("\nLeast believable positions")
    columns = ["path", "fen", "position", "score", "expected"]
    print_table([["file", *columns[1:]], *([entry[name] for name in columns] for entry in report["positions"])], left=2)


def _draw(drawing: "Figure", report: Report) -> None:
    files = [file for file in report["files"] if file["judged"]][:_MOST_DRAWN]
    places, colours = range(len(files)), ["tab:red" if file["faults"] else "tab:blue" for file in files]
    doubts, scales = drawing.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    bars = doubts.barh(places, [file["disbelief"] for file in files], height=0.6, color=colours)
    doubts.bar_label(bars, ["\n".join(file["faults"]) for file in files], padding=4, fontsize=9)
    doubts.set_yticks(places, [short_name(file["path"]) for file in files])
    doubts.set(xlabel=_DISBELIEF, xlim=(0, 2.6), xticks=(0, 0.5, 1, 1.5, 2), ylim=(max(len(files), 4) - 0.5, -0.5))
    factors = [file["scale"] or float("nan") for file in files]
    widest = max([4.5, *(1.3 * max(f["scale"], 1 / f["scale"]) for f in files if f["scale"])])
    scales.axvline(1, color="0.7", zorder=0)
    scales.scatter(factors, places, color=colours)
    scales.set_xscale("log", base=2)
    scales.set(xlabel="scale of scores against most files", xlim=(1 / widest, widest))
    drawing.suptitle("Files, least believable first")


def run(arguments: argparse.Namespace) -> int:
    from datapipe.analysis import audit

    analyse = functools.partial(audit, top=arguments.top, find_splits=arguments.find_splits)
    return run_analysis(arguments, analyse, _show, _draw)
