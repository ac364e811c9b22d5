"""A comparison of recipes from start to end, and its plot."""

import statistics
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from datapipe.jobs.compare.judge import Judge
from datapipe.jobs.compare.options import CompareOptions
from datapipe.jobs.compare.work import Arm, pair_scores
from datapipe.jobs.evaluate.losses import measure_loss
from datapipe.jobs.play.elo import elo_of_pairs, elo_of_seeds, error_of_mean
from datapipe.jobs.play.game import Opening
from datapipe.network.exported import load_network
from datapipe.plotting import figure
from datapipe.stream.recipe import Stream
from datapipe.training import Loss


def _summary(
    seeds: list[dict[str, Any]], first_seeds: list[dict[str, Any]], matches: list[list[float]]
) -> dict[str, Any]:
    losses = [seed["loss"] for seed in seeds]
    differences = [loss - first["loss"] for loss, first in zip(losses, first_seeds, strict=True)]
    elo, elo_error = elo_of_seeds(matches) if matches else (0.0, 0.0)
    return {
        "loss": statistics.fmean(losses),
        "loss_error": error_of_mean(losses),
        "loss_difference": statistics.fmean(differences),
        "loss_difference_error": error_of_mean(differences),
        "elo": elo,
        "elo_error": elo_error,
        "games": 2 * sum(map(len, matches)),
        "read": round(statistics.fmean(seed["read"] for seed in seeds)),
        "seeds": seeds,
    }


def compare_recipes(
    recipes: Sequence[tuple[str, Stream]],
    judge: Judge,
    openings: Sequence[Opening],
    settings: CompareOptions,
    folder: Path,
    seed_done: Callable[[], object],
) -> list[dict[str, Any]]:
    """A report on each recipe. The network of each seed plays the first recipe's of that seed, on its own openings."""
    arms = [Arm(recipe, settings, folder) for _, recipe in recipes]
    overlaps = [judge.overlap(name, recipe) for name, recipe in recipes]
    folder.mkdir(parents=True, exist_ok=True)
    loss = Loss()
    reports: list[dict[str, Any]] = []
    for (name, _), arm, overlap in zip(recipes, arms, overlaps, strict=True):
        seeds, matches = [], []
        for number in range(settings.seeds):
            network, read = arm.trained(number)
            judged = measure_loss(load_network(network), judge.batches, loss.wdl_at(1.0), loss.scale)["loss"]
            if reports:
                opponent = arms[0].trained(number).network
                matches.append(pair_scores(network, opponent, openings[number :: settings.seeds], settings, folder))
            elo = elo_of_pairs(matches[-1])[0] if matches else 0.0
            seeds.append({"network": str(network), "loss": judged, "elo": elo, "read": read})
            seed_done()
        summary = _summary(seeds, reports[0]["seeds"] if reports else seeds, matches)
        reports.append({"recipe": name, "judge_overlap": overlap, **summary})
    return reports


def draw(reports: Sequence[dict[str, Any]], names: Sequence[str], path: Path) -> None:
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
        panels[0].set_yticks(places, names)
        panels[0].set_ylim(len(reports) - 0.5, -0.5)
