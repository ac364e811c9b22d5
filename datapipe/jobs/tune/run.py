"""The function behind `datapipe tune`."""

import dataclasses
import importlib.util
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from datapipe.cluster.engine import open_engine
from datapipe.cluster.roles import Role
from datapipe.errors import RunError, UsageError, usage_errors
from datapipe.io.paths import PathLike
from datapipe.jobs.compare.clock import Clock
from datapipe.jobs.compare.comparison import Comparison
from datapipe.jobs.compare.contest import Openings
from datapipe.jobs.compare.judge import Judge
from datapipe.jobs.compare.networks import Identities, Training, training_settings
from datapipe.jobs.compare.options import MOST_SEEDS
from datapipe.jobs.compare.precautions import guard_outputs, warn_of_unreached_stages
from datapipe.jobs.compare.saved import name_for, seed_from
from datapipe.jobs.play.options import MAX_GAMES
from datapipe.jobs.tune.options import TuneOptions
from datapipe.jobs.tune.search import Search
from datapipe.jobs.tune.standings import trial_deviation
from datapipe.jobs.tune.trial import TrialWorker
from datapipe.jobs.tune.vary import Variations
from datapipe.jobs.tune.worth import draw, worth_of_keys
from datapipe.progress import ShowProgress
from datapipe.stream.recipe import Stream
from datapipe.training import require_extra

_SEARCH_SHARE = 0.6  # Of the time. The confirmation gets the rest.
_LONGEST_NETWORK = 0.2  # As a share of the time. Even the smallest run trains six.


class _Tuning:
    """Making it checks the recipe, the values and the outputs, so that a mistake shows before any training."""

    def __init__(self, recipe: PathLike, options: TuneOptions, clock: Clock) -> None:
        self._options, self._clock = options, clock
        self._best, self._plot = Path(options.out, "best.toml"), options.plot_path("tuning.png")
        self._variations = variations = Variations(recipe, options.vary)
        self._varied = {varied.key.partition(".")[0] for varied in variations.keys}
        changed = [variations.recipe_with({one.key: value}) for one in variations.keys for value in one.values]
        if all(stream == variations.start for stream in changed):
            raise UsageError("every value of --vary gives the starting recipe, so there is nothing to try")
        guard_outputs([self._best, self._plot], [(recipe, one) for one in (variations.start, *changed)], options)
        self._judge, self._identities = Judge([variations.start], options), Identities(options.threads)
        self._openings, self._pairs = Openings(options), -(-options.games // 2)
        streams = [self._identities.of(self._training(one, options).stream) for one in (variations.start, *changed)]
        self._judge.overlap(os.fspath(recipe), variations.start)
        warn_of_unreached_stages(os.fspath(recipe), self._training(variations.start, options))
        games = self._openings.identity, options.nodes, self._pairs
        self._name = name_for("search", streams, variations.keys, training_settings(options), games)

    def _training(self, recipe: Stream, options: TuneOptions) -> Training:
        return Training.of(self._judge.kept_out_of(recipe), options, kept=self._varied)

    def search(self) -> Search:
        options, seconds = self._options, _SEARCH_SHARE * self._clock.seconds
        on_ray = options.engine == "ray" or options.address is not None
        if on_ray:  # Trials side by side use the cores better than threads within one do.
            options = dataclasses.replace(options, threads=options.threads or 1)
        folder = Path(options.out, self._name)
        search = Search(self._variations, lambda one: self._training(one, options), self._pairs, folder, self._clock)
        if not search.has_ended(seconds):
            with open_engine(options.engine or ("ray" if on_ray else "local"), options.address) as engine:
                workers = max(engine.cores() // (options.threads or 1), 1) if on_ray else 1
                roles = [Role("worker", 0, number) for number in range(workers)]
                for role in roles:
                    engine.start(role, TrialWorker, self._openings, self._pairs, _LONGEST_NETWORK * self._clock.seconds)
                search.run(engine, roles, seconds)
        return search

    def confirm(self, winner: Stream, trials: int) -> dict[str, Any]:
        """The search chose the winner partly for its luck, so this uses seeds and openings that it never saw."""
        options = dataclasses.replace(self._options, seed=seed_from(self._options.seed, "confirmation", trials))
        trainings = [self._training(recipe, options) for recipe in (self._variations.start, winner)]
        comparison = Comparison(trainings, self._identities, self._judge, self._clock)
        comparison.run_while_time_is_left(_LONGEST_NETWORK * self._clock.seconds, MOST_SEEDS, MAX_GAMES)
        report = comparison.reports()[1]
        figures = ("elo", "elo_error", "games", "loss_difference", "loss_difference_error")
        return {name: report[name] for name in figures} | {"seeds": len(report["seeds"])}

    def run(self) -> dict[str, Any]:
        search = self.search()
        standings = search.standings()
        challengers = [standing.candidate for standing in standings.ranked if standing.candidate != 0]
        if not challengers:
            causes = [trial.failure for trial in search.trials if trial.failure] or ["give more --minutes"]
            raise RunError(f"no candidate could be tried: {causes[0]}")
        changes = self._variations.changes(search.trials[challengers[0]].choice)
        winner = self._variations.recipe_with(changes)
        confirmed = self.confirm(winner, len(search.trials))
        improved = confirmed["elo"] > confirmed["elo_error"]
        worth = worth_of_keys(self._variations.keys, search.trials, standings.ratings, trial_deviation(self._pairs))
        (winner if improved else self._variations.start).save(self._best)
        draw(worth, self._plot)
        candidates = len({trial.candidate for trial in search.trials})
        report = {"best": str(self._best), "improved": improved, "winner": changes, **confirmed}
        report |= {
            "trials": len(search.trials),
            "candidates": candidates,
            "dropped": candidates - len(standings.in_play),
        }
        return report | {"keys": worth, "plot": str(self._plot), "verdict": _verdict(report)}


def _verdict(report: dict[str, Any]) -> str:
    values = ", ".join(f"{key}={value}" for key, value in report["winner"].items())
    figure = f"{report['elo']:+.1f} +/- {report['elo_error']:.1f} Elo on fresh seeds and openings"
    if report["improved"]:
        return f"{values} beat the starting recipe, with {figure}. {report['best']} has it."
    return f"Nothing beat the starting recipe, which {report['best']} has. The best try, {values}, made {figure}."


def tune(recipe: PathLike | Stream, *, progress: ShowProgress = None, **keywords: Any) -> dict[str, Any]:
    """Search for a stronger recipe, and write the best to `best.toml`. The keywords are the flags of `datapipe tune`.

    `vary` may also be a dict, which gives each key a list of values or a text such as "0..3".
    """
    require_extra()
    if importlib.util.find_spec("optuna") is None:
        raise RunError('tuning needs Optuna: from a clone, run pip install ".[torch]"')
    if isinstance(keywords.get("vary"), Mapping):
        keywords["vary"] = list(keywords["vary"].items())
    options = TuneOptions.from_keywords(keywords)
    if isinstance(recipe, Stream):
        Path(options.out).mkdir(parents=True, exist_ok=True)
        with usage_errors():
            recipe.save(path := Path(options.out, f"{name_for('start', repr(recipe))}.toml"))
        recipe = path
    with Clock(options.minutes, progress) as clock, usage_errors():
        return _Tuning(recipe, options, clock).run()
