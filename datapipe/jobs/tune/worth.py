"""What each key was worth in the search, and the plot of that."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from datapipe.jobs.tune.standings import Trial
from datapipe.jobs.tune.vary import VariedKey
from datapipe.plotting import figure
from datapipe.printable import printable

_RIDGE = 0.01  # Settles the fit where the trials cannot tell two keys' effects apart.
_LABEL_LENGTH = 40


def worth_of_keys(
    keys: Sequence[VariedKey], trials: Sequence[Trial], ratings: NDArray[np.float64], deviation: float
) -> list[dict[str, Any]]:
    """Each tried value's Elo against its key's best, from fitting the ratings as a sum with one term for each key.

    `deviation` is the standard error of one rating.
    """
    rated = [number for number, trial in enumerate(trials) if trial.choice and not trial.failure]
    if not rated:
        return [{"key": varied.key, "values": []} for varied in keys]
    choices = np.array([trials[number].choice for number in rated])
    terms = [(number, place) for number in range(len(keys)) for place in np.unique(choices[:, number]).tolist()]
    has_term = np.transpose([choices[:, number] == place for number, place in terms]).astype(float)
    normal = has_term.T @ has_term + _RIDGE * np.eye(len(terms))
    effects = np.linalg.solve(normal, has_term.T @ (ratings[rated] - ratings[rated].mean()))
    found = []
    for number, varied in enumerate(keys):
        own = [term for term, (of_key, _) in enumerate(terms) if of_key == number]
        values = [
            {
                "value": varied.values[terms[term][1]],
                "trials": int(has_term[:, term].sum()),
                "elo": float(effects[term] - effects[own].max()),
                "elo_error": 1.96 * deviation / math.sqrt(has_term[:, term].sum()),
            }
            for term in own
        ]
        found.append({"key": varied.key, "values": values})
    return found


def draw(worth: Sequence[dict[str, Any]], path: Path) -> None:
    """A panel for each key, with a row for each value."""
    heights = [len(key["values"]) + 2 for key in worth]
    with figure(path, size=(8, min(1 + 0.3 * sum(heights), 60))) as drawing:
        panels = drawing.subplots(len(worth), sharex=True, squeeze=False, height_ratios=heights)[:, 0]
        for axes, key in zip(panels, worth, strict=True):
            values, places = key["values"], range(len(key["values"]))
            elos, errors = ([value[name] for value in values] for name in ("elo", "elo_error"))
            axes.axvline(0, color="lightgrey")
            axes.errorbar(elos, places, xerr=errors, fmt="o", capsize=3)
            axes.set_yticks(places, [printable(str(value["value"]))[:_LABEL_LENGTH] for value in values])
            axes.set_ylim(len(values), -1)
            axes.set_title(printable(key["key"]), loc="left")
        panels[-1].set_xlabel("Elo behind the key's best value in the search, with 95% errors")
