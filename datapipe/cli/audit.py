"""Predict scores from positions with boosted trees, and report the files, games and positions whose labels are least
believable, such as a file with scores from the wrong side or on another scale. The saved model is a skip rule."""

import argparse
import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from datapipe import analysis
from datapipe.analysis.options import AuditOptions
from datapipe.cli.analysis_options import Report, add_analysis, print_reading, run_analysis, short_name
from datapipe.cli.charts import print_paragraph
from datapipe.cli.conclusions import SKIP_LINES, print_conclusion
from datapipe.cli.options import add_options, given
from datapipe.cli.output import print_table
from datapipe.jobs.relabel.options import USUAL_SCALE, UciOptions
from datapipe.options import option

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MOST_DRAWN = 20
_DEPTH = 18
_DISBELIEF = "disbelief: 0 as expected, 1 unrelated, 2 opposite"


@dataclass(frozen=True, kw_only=True)
class _CheckingEngine(UciOptions):
    uci: str | None = option(None, f"check the listed positions with this engine, by default to depth {_DEPTH}", "PATH")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_analysis(parser, AuditOptions)
    add_options(parser, _CheckingEngine)


def _file_row(file: Report) -> list[str]:
    if not file["judged"]:
        return [file["path"], "no scores to judge", "0", "", "", ""]
    scale, dropped = f"{file['scale']:.2f}" if file["scale"] else "", f"{file['dropped'] / file['judged']:.1%}"
    return [file["path"], ", ".join(file["faults"]), f"{file['judged']:,}", f"{file['disbelief']:.2f}", scale, dropped]


def _show_positions(report: Report) -> None:
    listed, checked = report["positions"], "checked_with" in report
    heading = ["file", "fen", "position", "score", "expected"]
    rows = [[entry[name] for name in ("path", *heading[1:])] for entry in listed]
    if checked:
        heading += ["engine", "label is"]
        for row, entry in zip(rows, listed, strict=True):
            row += [entry["engine_score"], "confirmed" if entry["confirmed"] else "doubtful"]
    print("\nLeast believable positions")
    print_table([heading, *rows], left=2)
    if checked:
        confirmed = sum(entry["confirmed"] for entry in listed)
        advice = f"The search of {report['checked_with']['engine']} confirms {confirmed} of these {len(listed)} labels."
    else:
        advice = "--uci PATH checks them with an engine's search."
    print_paragraph(
        "This list cannot show that a label is wrong: the trees do not search, so in sound data it is full of tactics "
        f"and pawn races whose labels are right. It can show a pattern, such as many positions of one file. {advice}"
    )


def _finding(report: Report) -> str:
    files = report["files"]
    faulty = [file for file in files if file["faults"]]
    found = "No file has a fault that the audit can name."
    if faulty:
        others = f", and {len(faulty) - 1} more of the files have faults" if faulty[1:] else ""
        found = f"{faulty[0]['path']} has {' and '.join(faulty[0]['faults'])}{others}."
        found += " Mend a sign or a scale with that source's score_scale; the model cannot."
    share = sum(file["dropped"] for file in files) / sum(file["judged"] for file in files)
    return f"{found} The model would drop {share:.1%} of the positions judged; of sound data it drops about 2%."


def _show(report: Report, saved: str | None) -> None:
    print_reading(report)
    print(f"On games that they never saw, the trees explain {report['explained']:.0%} of the scores' variance.")
    print(f"\nFiles, worst first ({_DISBELIEF})")
    heading = ["file", "faults", "judged", "disbelief", "scale", "rule drops"]
    print_table([heading, *map(_file_row, report["files"])], left=2)
    if report["games"]:
        print("\nLeast believable games")
        games = ([g["path"], g["position"], g["judged"], f"{g['disbelief']:.2f}"] for g in report["games"])
        print_table([["file", "first position", "judged", "disbelief"], *games])
    _show_positions(report)
    print_conclusion(_finding(report), "To drop those", SKIP_LINES, saved, "audit.json")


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
    uci = UciOptions.from_keywords(given(arguments, UciOptions))
    search, scale = uci.search(depth=_DEPTH), uci.uci_scale or USUAL_SCALE

    def analyse(sources: Any, **options: Any) -> Any:
        if search is None:
            return analysis.audit(sources, **options)
        from datapipe.jobs.relabel.second_opinion import check_listed
        from datapipe.jobs.relabel.uci import UciScorer

        with contextlib.closing(UciScorer(search)) as scorer:
            scorer.settings()  # An engine that cannot start is then refused before the long work.
            found = analysis.audit(sources, **options)
            check_listed(found.report, scorer, scale)
        return found

    return run_analysis(arguments, AuditOptions, analyse, _show, _draw)
