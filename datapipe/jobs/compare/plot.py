"""The plot of a comparison."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datapipe.plotting import figure
from datapipe.printable import printable


def draw(reports: Sequence[dict[str, Any]], path: Path) -> None:
    """Each recipe's mean with its error, and a small mark for each seed."""
    places = range(len(reports))
    with figure(path, size=(10, 1.5 + 0.4 * len(reports))) as drawing:
        panels = drawing.subplots(1, 2, sharey=True)
        for axes, key, title in zip(
            panels, ("elo", "loss"), ("Elo against the first", "loss on the judge"), strict=True
        ):
            means, errors = ([report[name] for report in reports] for name in (key, f"{key}_error"))
            axes.axvline(means[0], color="lightgrey")
            axes.errorbar(means, places, xerr=errors, fmt="o", capsize=3)
            marks = [(seed[key], place) for place in places for seed in reports[place]["seeds"]]
            axes.plot(*zip(*marks, strict=True), "|", color="black")
            axes.set_xlabel(f"{title}, with 95% errors")
            axes.locator_params("x", nbins=5)
        panels[0].set_yticks(places, [printable(report["recipe"]) for report in reports])
        panels[0].set_ylim(len(reports) - 0.5, -0.5)
