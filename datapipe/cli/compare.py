"""Train the same small network on each recipe, with several seeds, and play it against the first recipe's.

The work is kept in --out. After an interruption, the same command goes on from there.
"""

import argparse
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

from datapipe.cli import options
from datapipe.cli.feature_options import add_features, features_from
from datapipe.cli.options import UsageError, positive
from datapipe.cli.output import print_json, print_table, printable, progress
from datapipe.files.source import Source

if TYPE_CHECKING:
    from datapipe.stream.recipe import Stream


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("recipes", nargs="*", metavar="RECIPE", help="recipe files; the others play against the first")
    add("--recipe", action="append", default=[], metavar="FILE", help="one more recipe, which comes after those")
    add("--judge", nargs="+", required=True, metavar="FILES", help="positions for the loss, from other games")
    add("--where", metavar="EXPRESSION", help="replaces every recipe's own")
    add("--out", type=Path, default=Path("comparison"), metavar="DIR", help="keeps the work (comparison)")
    add("--plot", type=Path, metavar="FILE", help="a .png, .svg or .pdf (DIR/comparison.png)")
    add("--seed", type=int, metavar="N", help="changes the networks' seeds and the openings (0)")
    options.add_json(parser)

    group = parser.add_argument_group("training")
    add = group.add_argument
    add("--steps", type=positive, metavar="N", help="batches for each network (2000)")
    add("--batch-size", type=positive, metavar="N", help="positions in each (2048)")
    add("--hidden", type=positive, metavar="N", help="width of each accumulator (64)")
    add("--seeds", type=positive, metavar="N", help="networks for each recipe (3)")
    add_features(group, "Chess768")

    add = parser.add_argument_group("games").add_argument
    add("--games", type=positive, metavar="N", help="for each recipe, shared among its seeds in whole pairs (600)")
    add("--nodes", type=positive, metavar="N", help="searched for each move (2000)")
    add("--openings", nargs="+", metavar="FILES", help="start from a sample of these positions (random moves)")
    options.add_reading(parser)


def _recipe(path: str, where: str | None) -> "Stream":
    from datapipe.stream.recipe import Stream

    recipe = Stream.load(path)
    if where is None:
        return recipe
    stages = [{key: value for key, value in stage.items() if key != "where"} for stage in recipe.stages]
    return dataclasses.replace(recipe, where=where, stages=stages)


def _verdict(report: dict[str, Any], first: str) -> str:
    strength = f"is {'stronger' if report['elo'] > 0 else 'weaker'} than {first}"
    if abs(report["elo"]) <= report["elo_error"]:
        strength = f"is within the noise of {first} in Elo"
    loss = f"is {'higher' if report['loss_difference'] > 0 else 'lower'}"
    if abs(report["loss_difference"]) <= report["loss_difference_error"]:
        loss = "is not clearly different"
    return f"{report['recipe']} {strength}; its loss {loss}."


def _print(reports: list[dict[str, Any]], plot: Path) -> None:
    formats = {"loss": ".6f", "loss_error": ".6f", "elo": "+.1f", "elo_error": ".1f", "games": ",", "read": ","}
    rows = [(report["recipe"], *(format(report[key], form) for key, form in formats.items())) for report in reports]
    print_table([("recipe", "loss", "+/-", "Elo", "+/-", "games", "positions read"), *rows])
    print("\nErrors are for 95%, and include the spread between seeds.")
    for line in (*(report["verdict"] for report in reports[1:]), f"The plot is {plot}."):
        print(printable(line))


def run(arguments: argparse.Namespace) -> int:
    paths = [*arguments.recipes, *arguments.recipe]
    if not paths:
        raise UsageError("name the recipe files, before --judge")

    from datapipe.files.read import read
    from datapipe.jobs.compare.judge import Judge
    from datapipe.jobs.compare.recipes import compare_recipes, draw
    from datapipe.jobs.compare.work import Settings
    from datapipe.jobs.play.openings import book_openings, random_openings
    from datapipe.plotting import check_plot

    plot = arguments.plot or arguments.out / "comparison.png"
    if plot.parent != arguments.out:
        options.check_outputs([str(plot)], (), force=True)
    with options.usage_errors():
        check_plot(plot)
        given = {field.name: getattr(arguments, field.name, None) for field in dataclasses.fields(Settings)}
        given["features"] = features_from(arguments)
        settings = Settings(**{name: value for name, value in given.items() if value is not None})
        recipes = [(path, _recipe(path, arguments.where)) for path in paths]
        names = [field.name for field in dataclasses.fields(Source) if field.name not in ("path", "where")]
        reading = {name: getattr(arguments, name) for name in names if hasattr(arguments, name)}
        judge = Judge([Source(path, **reading) for path in arguments.judge], arguments.on_error, settings.threads)
        pairs = settings.seeds * settings.pairs_per_seed
        if arguments.openings:
            blocks = read(arguments.openings, threads=settings.threads)
            openings = book_openings(blocks, ", ".join(arguments.openings), pairs, settings.seed)
        else:
            openings = random_openings(pairs, settings.seed)
        with progress(len(recipes) * settings.seeds, "network") as bar:
            reports = compare_recipes(recipes, judge, openings, settings, arguments.out, bar.update)
    for number, report in enumerate(reports):
        report["verdict"] = _verdict(report, paths[0]) if number else f"{paths[0]} is the baseline."
    draw(reports, [printable(path) for path in paths], plot)
    if arguments.json:
        print_json({"recipes": reports, "judge_positions": sum(map(len, judge.batches)), "plot": str(plot)})
    else:
        _print(reports, plot)
    return 0
