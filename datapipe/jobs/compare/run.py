"""The function behind `datapipe compare`."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from datapipe.errors import UsageError, usage_errors
from datapipe.io.paths import PathLike
from datapipe.jobs.compare.clock import Clock
from datapipe.jobs.compare.comparison import Comparison
from datapipe.jobs.compare.judge import Judge
from datapipe.jobs.compare.networks import Identities, Training, read_for_each_row
from datapipe.jobs.compare.options import MOST_SEEDS, CompareOptions
from datapipe.jobs.compare.plot import draw
from datapipe.jobs.compare.precautions import guard_outputs, warn_of_unreached_stages
from datapipe.jobs.compare.sizes import SMALLEST, size_for
from datapipe.jobs.inputs import build_stream
from datapipe.jobs.play.options import MAX_GAMES
from datapipe.progress import ShowProgress
from datapipe.stream.recipe import Stream
from datapipe.training import require_extra

_SEEDS, _GAMES = 3, 600


def _at_equal_reading(trainings: Sequence[Training]) -> list[Training]:
    """Each gets the steps in which it reads as many positions as the first does in its own."""
    rates = [read_for_each_row(training.stream, training.options.threads) for training in trainings]
    return [
        dataclasses.replace(training, steps=max(round(training.steps * rates[0] / rate), 1))
        for training, rate in zip(trainings, rates, strict=True)
    ]


def _verdict(report: dict[str, Any], first: str) -> str:
    strength = f"is {'stronger' if report['elo'] > 0 else 'weaker'} than {first}"
    if abs(report["elo"]) <= report["elo_error"]:
        strength = f"is within the noise of {first} in Elo"
    loss = f"is {'higher' if report['loss_difference'] > 0 else 'lower'}"
    if abs(report["loss_difference"]) <= report["loss_difference_error"]:
        loss = "is not clearly different"
    return f"{report['recipe']} {strength}; its loss {loss}."


def compare(
    recipes: PathLike | Stream | Sequence[PathLike | Stream] = (), *, progress: ShowProgress = None, **keywords: Any
) -> dict[str, Any]:
    """Which of some recipes, as files or streams, trains the stronger network. The first is the baseline.

    The keywords are the flags of `datapipe compare`.
    """
    require_extra()
    options = CompareOptions.from_keywords(keywords)
    given = [*([recipes] if isinstance(recipes, str | os.PathLike | Stream) else recipes), *options.recipe]
    if not given:
        raise UsageError("name the recipe files, before --judge")
    names = [f"recipe {number}" if isinstance(one, Stream) else os.fspath(one) for number, one in enumerate(given, 1)]
    size, plot = size_for(options.seeds or _SEEDS, options.games or _GAMES), options.plot_path("comparison.png")
    with Clock(options.minutes, progress, 2 * size.all_pairs * (len(given) - 1)) as clock, usage_errors():
        changes = {} if options.where is None else {"where": options.where}
        streams = [build_stream(None, {"recipe": recipe, **changes}, {}) for recipe in given]
        guard_outputs([plot], list(zip(given, streams, strict=True)), options)
        judge = Judge(streams, options)
        trainings = [Training.of(judge.kept_out_of(stream), options) for stream in streams]
        if options.equal == "read":
            trainings = _at_equal_reading(trainings)
        comparison = Comparison(trainings, Identities(options.threads), judge, clock)
        overlaps = [judge.overlap(name, stream) for name, stream in zip(names, streams, strict=True)]
        for name, training in zip(names, trainings, strict=True):
            warn_of_unreached_stages(name, training)
        if options.minutes is None:
            comparison.run_to(size)
        else:
            network_seconds = clock.seconds / (SMALLEST.seeds * len(given))
            comparison.run_while_time_is_left(network_seconds, options.seeds or MOST_SEEDS, options.games or MAX_GAMES)
    reports = [
        {"recipe": name, "judge_overlap": overlap, **report}
        for name, overlap, report in zip(names, overlaps, comparison.reports(), strict=True)
    ]
    for number, report in enumerate(reports):
        report["verdict"] = _verdict(report, names[0]) if number else f"{names[0]} is the baseline."
    draw(reports, plot)
    return {"recipes": reports, "judge_positions": judge.positions, "plot": str(plot)}
