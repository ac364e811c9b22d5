"""The function behind `datapipe compare`."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datapipe.errors import UsageError, usage_errors
from datapipe.features.choice import chosen_features
from datapipe.features.sets import feature_encoder
from datapipe.files.guard import check_outputs
from datapipe.files.read import read
from datapipe.io.paths import PathLike
from datapipe.jobs.compare.judge import Judge
from datapipe.jobs.compare.options import CompareOptions
from datapipe.jobs.compare.recipes import compare_recipes, draw
from datapipe.jobs.inputs import build_stream
from datapipe.jobs.options import ReadingOptions
from datapipe.jobs.play.openings import book_openings, random_openings
from datapipe.jobs.play.pairs import playable_layout
from datapipe.options import declared
from datapipe.plotting import check_plot
from datapipe.printable import printable
from datapipe.progress import Meter, ShowProgress
from datapipe.stream.options import sources_of


def _verdict(report: dict[str, Any], first: str) -> str:
    strength = f"is {'stronger' if report['elo'] > 0 else 'weaker'} than {first}"
    if abs(report["elo"]) <= report["elo_error"]:
        strength = f"is within the noise of {first} in Elo"
    loss = f"is {'higher' if report['loss_difference'] > 0 else 'lower'}"
    if abs(report["loss_difference"]) <= report["loss_difference_error"]:
        loss = "is not clearly different"
    return f"{report['recipe']} {strength}; its loss {loss}."


def compare(recipes: Sequence[PathLike] = (), *, progress: ShowProgress = None, **keywords: Any) -> dict[str, Any]:
    """Which recipe trains the stronger network. The keywords are the flags of `datapipe compare`."""
    options = CompareOptions.from_keywords(keywords)
    paths = [*map(os.fspath, recipes), *options.recipe]
    if not paths or not options.judge:
        raise UsageError("name the recipe files, before --judge")
    folder = Path(options.out)
    plot = Path(options.plot or folder / "comparison.png")
    check_outputs([plot], (), force=True, makes_folder=plot.parent == folder)
    with usage_errors(), Meter(progress, len(paths) * options.seeds, " networks") as meter:
        check_plot(plot)
        features = chosen_features(options.features, options.king_buckets, options.mirrored) or "Chess768"
        if playable_layout(features) is None:
            raise ValueError(f"games need Chess768 or king buckets as inputs, not {feature_encoder(features).name}")
        options = dataclasses.replace(options, features=features)
        changes = {} if options.where is None else {"where": options.where}
        streams = [(path, build_stream(None, {"recipe": path, **changes}, {})) for path in paths]
        reading = {one.name: getattr(options, one.name) for one in declared(ReadingOptions)}
        judge = Judge(sources_of(build_stream(options.judge, reading, {}))[0], options.on_error, options.threads)
        pairs = options.seeds * options.pairs_per_seed
        openings = random_openings(pairs, options.seed)
        if options.openings:
            blocks = read(options.openings, threads=options.threads)
            openings = book_openings(blocks, ", ".join(options.openings), pairs, options.seed)
        reports = compare_recipes(streams, judge, openings, options, folder, lambda: meter.advance(1))
    for number, report in enumerate(reports):
        report["verdict"] = _verdict(report, paths[0]) if number else f"{paths[0]} is the baseline."
    draw(reports, [printable(path) for path in paths], plot)
    return {"recipes": reports, "judge_positions": sum(map(len, judge.batches)), "plot": str(plot)}
