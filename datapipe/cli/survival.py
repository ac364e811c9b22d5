"""Model how soon games end, decisively or drawn, given score, material and ply, and whether one source ends them sooner
than another. Each of FILES is a source. The saved model is a key for Match: the expected plies to the end."""

import argparse
from typing import TYPE_CHECKING

from datapipe import analysis
from datapipe.analysis.options import SurvivalOptions
from datapipe.cli.analysis_options import Report, add_analysis, print_reading, run_analysis, short_name
from datapipe.cli.conclusions import MATCH_LINES, print_conclusion
from datapipe.cli.output import print_table
from datapipe.printable import printable

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_TITLES = {"playing": "still playing", "decisive": "ended decisively", "drawn": "ended in a draw"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_analysis(parser, SurvivalOptions)


def _ratio_row(term: Report) -> list[str]:
    name = f"{term['name']}, per {term['per']}" if "per" in term else term["name"]
    interval = "{:.3g} to {:.3g}".format(*term["interval"])
    return [
        name,
        f"{term['hazard_ratio']:.3f}",
        interval,
        f"{term['coefficient']:.4f}",
        f"{term['standard_error']:.4f}",
    ]


def _finding(report: Report) -> str:
    sources = report["sources"]
    decisive, drawn = (sum(source[ending] for source in sources) for ending in ("decisive", "drawn"))
    medians = sorted({source["median_plies"] for source in sources} - {None})
    found = f"Of the games that are seen to end, {decisive / (decisive + drawn):.0%} are decisive."
    if len(medians) == 1:
        found += f" From an average position, half of the games are over within {medians[0]} plies."
    elif medians:
        span = f"{medians[0]} to {medians[-1]} plies, depending on the source"
        found += f" From an average position, half of the games are over within {span}."
    compared = [(cause, term) for cause, terms in report["causes"].items() for term in terms if "against" in term]
    if compared and not any(term["ends"] for _, term in compared):
        found += " No source clearly ends its games sooner or later than the first."
    for cause, term in compared:
        if term["ends"]:
            found += f" From like positions, {term['name']} ends {cause} games {term['ends']} than {term['against']}."
    return found


def _show(report: Report, saved: str | None) -> None:
    print_reading(report, f"games, one position from each; the files have {report['games']:,}")
    for path in report["without_games"]:
        print(f"Left out, as it has no games: {printable(path)}")
    print()
    columns = ["path", "decisive", "drawn", "censored", "median_plies"]
    sources = (["" if source[name] is None else source[name] for name in columns] for source in report["sources"])
    print_table([["source", *columns[1:-1], "median plies left"], *sources])
    for cause, terms in report["causes"].items():
        print(f"\n{cause.capitalize()} endings{'' if terms else ': too few to fit'}")
        if terms:
            print_table(
                [["", "hazard ratio", "95% interval", "coefficient", "standard error"], *map(_ratio_row, terms)]
            )
    print("A hazard ratio above 1 means that games end sooner in that way.")
    purpose = "To train equally on positions near to and far from their game's end"
    print_conclusion(_finding(report), purpose, MATCH_LINES, saved, "survival.json")


def _draw(drawing: "Figure", report: Report) -> None:
    panels = drawing.subplots(1, len(_TITLES), sharex=True, sharey=True)
    for axes, (curve, title) in zip(panels, _TITLES.items(), strict=True):
        for number, source in enumerate(report["sources"]):
            shares = [float(curve == "playing"), *source["curves"][curve]]
            axes.plot(shares, drawstyle="steps-post", linestyle="-" if number < 10 else "--")
        axes.set(title=title, xlabel="plies after an average position", ylim=(0, 1.02))
        axes.margins(x=0)
        axes.grid(color="0.9")
    panels[0].set_ylabel("share of games")
    names = [short_name(source["path"]) for source in report["sources"]]
    drawing.legend(panels[0].lines, names, loc="outside lower center", ncols=4, fontsize=9, frameon=False)


def run(arguments: argparse.Namespace) -> int:
    return run_analysis(arguments, SurvivalOptions, analysis.survival, _show, _draw)
