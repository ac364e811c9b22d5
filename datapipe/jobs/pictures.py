"""The plots of `bench` and `stats`."""

from typing import TYPE_CHECKING, Any

import numpy as np

from datapipe.jobs.histograms import Histogram, bench_histograms, stats_histograms
from datapipe.plotting import figure

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_BLUE, _ORANGE, _GREY = "#0072b2", "#d55e00", "#c8c8c8"
_OTHER_COPIES = ("#56b4e9", "#009e73", "#7b5aa6")
_LINES: dict[str, dict[str, Any]] = {
    "wanted": {"label": "wanted", "color": "black", "linewidth": 1.2},
    "offline": {"label": "after the offline match", "color": _BLUE, "marker": "o", "markersize": 4, "linestyle": ""},
    "online": {"label": "after the online baseline", "color": _ORANGE, "marker": "x", "markersize": 4, "linestyle": ""},
}


def _tidy(axes: "Axes", x_label: str, y_label: str) -> None:
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.set_ylim(bottom=0)
    axes.spines[["top", "right"]].set_visible(False)


def _legend(axes: "Axes", side: str) -> None:
    """Under the panels, where it hides nothing."""
    place: Any = f"outside lower {side}"
    axes.figure.legend(*axes.get_legend_handles_labels(), loc=place, ncols=2, fontsize="small", frameon=False)


def _draw_histogram(axes: "Axes", histogram: Histogram, y_label: str, colour: str) -> None:
    """Bars for the first series, and lines or marks for the others."""
    places, (bars, *others) = np.arange(len(histogram.labels)), histogram.series
    axes.bar(places, 100 * histogram.series[bars], color=colour, label=bars)
    for name in others:
        axes.plot(places, 100 * histogram.series[name], **_LINES[name])
    step = -(-len(places) // 8)
    axes.set_xticks(places[::step], histogram.labels[::step])
    _tidy(axes, histogram.title, y_label)


def _draw_trade(axes: "Axes", report: dict[str, Any]) -> None:
    curves, offline, online = report["curves"], report["offline"], report["online"]
    colours = iter(_OTHER_COPIES)
    for copies, kept in reversed(curves["offline"].items()):
        colour = _BLUE if int(copies) == offline["max_copies"] else next(colours)
        style = "--" if int(copies) > offline["max_copies"] else "-"  # Curves that keep all they can coincide.
        width, label = 2.5 if style == "--" else 1.5, f"offline, max_copies={copies}"
        axes.plot(curves["tolerances"], 100 * np.array(kept), style, color=colour, linewidth=width, label=label)
    others = curves["online"]
    axes.plot(others["distance"], 100 * np.array(others["kept"]), ":", color=_ORANGE, label="online, at other rates")
    axes.plot(offline["distance"], 100 * offline["kept"], "o", color=_BLUE, label="offline, this run", clip_on=False)
    if online["kept"]:
        axes.plot(online["distance"], 100 * online["kept"], "X", color=_ORANGE, label="online, as nnue-pytorch")
    axes.set(xlim=(0, curves["tolerances"][-1]), title="Yield against distance")
    _tidy(axes, "distance from the target", "rows kept, % of positions read")
    _legend(axes, "right")


def plot_bench(path: str, report: dict[str, Any]) -> None:
    histograms = list(bench_histograms(report))
    with figure(path, size=(10, 1.9 + 2.4 * len(histograms))) as drawing:
        grid = drawing.add_gridspec(len(histograms), 2 if report["online"] else 1)
        for row, histogram in enumerate(histograms):
            _draw_histogram(drawing.add_subplot(grid[row, 0]), histogram, "% of rows", _GREY)
        drawing.axes[0].set_title("Before, wanted and after" if report["online"] else "Survivors")
        _legend(drawing.axes[0], "left")
        if report["online"]:
            _draw_trade(drawing.add_subplot(grid[:, 1]), report)


def plot_stats(path: str, report: dict[str, Any]) -> None:
    histograms = list(stats_histograms(report))
    columns = min(len(histograms), 3) or 1
    rows = -(-len(histograms) // columns) or 1
    with figure(path, size=(max(4.2 * columns, 7), 0.6 + 2.8 * rows)) as drawing:
        kinds = dict.fromkeys(flag["kind"].replace("_", " ") for flag in report["flags"])
        flagged = f"flagged: {', '.join(kinds)}" if kinds else "nothing flagged"
        drawing.suptitle(f"Positions: {report['positions']:,}; games: {report['games']:,}\n{flagged}")
        for place, histogram in enumerate(histograms, 1):
            y_label = "% of chains" if histogram.title == "chain length" else "% of positions"
            _draw_histogram(drawing.add_subplot(rows, columns, place), histogram, y_label, _BLUE)
