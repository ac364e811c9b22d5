"""Training several recipes' networks and playing them against the first recipe's, in rounds of growing size."""

import contextlib
import math
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from datapipe.jobs.compare.clock import Clock
from datapipe.jobs.compare.contest import Contest, Openings
from datapipe.jobs.compare.judge import Judge
from datapipe.jobs.compare.networks import Identities, OutOfTime, RecipeNetworks, Training
from datapipe.jobs.compare.saved import load_json, name_for, save_json
from datapipe.jobs.compare.sizes import SMALLEST, Costs, Size, best_size, rounds_up_to, step_towards
from datapipe.jobs.play.elo import elo_of_pairs, elo_of_seeds, error_of_mean, spread_of

_SHARE_PLANNED = 0.97  # Of the time that is left. The rest allows for work that goes slower than it has so far.


class Comparison:
    """The first of the trainings is the baseline."""

    def __init__(self, trainings: Sequence[Training], identities: Identities, judge: Judge, clock: Clock) -> None:
        options, self._clock = trainings[0].options, clock
        self._baseline, *others = (RecipeNetworks(training, identities, judge) for training in trainings)
        openings = Openings(options)
        self._contests = [Contest(challenger, self._baseline, openings) for challenger in others]
        self._undecided = list(self._contests)
        self._identity = [[one.identity for one in (self._baseline, *others)], openings.identity, options.nodes]
        self._folder = Path(options.out)

    def _play_round(self, size: Size, network_seconds: float = math.inf, *, may_give_up: bool = False) -> None:
        def advance(games: int) -> None:
            self._clock.advance(games)
            if may_give_up and self._clock.is_overrun:
                raise OutOfTime("the round took longer than planned")

        for recipe in (self._baseline, *(contest.challenger for contest in self._undecided)):
            while len(recipe.networks) < size.seeds:
                recipe.add_network(network_seconds)
                advance(0)
        for contest in self._undecided:
            contest.play_to(size, advance)
        self._undecided = [contest for contest in self._undecided if not contest.is_decided()]

    def run_to(self, size: Size) -> None:
        self._clock.note(f"first training {size.seeds} networks for each recipe")
        for one in rounds_up_to(size):
            self._play_round(one)
            self._clock.note("")

    def run_while_time_is_left(self, network_seconds: float, most_seeds: int, most_games: int) -> None:
        """The rounds and their time are saved, so that a later run goes on from there.

        The first round is always played, unless one of its networks would take longer than `network_seconds`.
        """
        path = self._folder / f"{name_for('rounds', self._identity, most_seeds, most_games)}.json"
        saved = load_json(path, {"seconds": 0.0, "rounds": []})
        rounds = [Size(*size) for size in saved["rounds"]] or [SMALLEST]
        self._clock.resume(saved["seconds"])
        for size in rounds:
            self._play_round(size, network_seconds)
        with contextlib.suppress(OutOfTime):  # Then the last whole round stands.
            while self._undecided and (goal := self._goal(rounds[-1], most_seeds, most_games)) != rounds[-1]:
                size = step_towards(goal, rounds[-1])
                self._play_round(size, self._clock.left, may_give_up=True)
                rounds.append(size)
                save_json(path, {"seconds": self._clock.spent, "rounds": rounds})
        save_json(path, {"seconds": self._clock.spent, "rounds": rounds})

    def _goal(self, now: Size, most_seeds: int, most_games: int) -> Size:
        contests = self._undecided
        costs = Costs(
            seed=self._baseline.seconds_for_each + sum(contest.challenger.seconds_for_each for contest in contests),
            pair=sum(contest.seconds_for_each_pair for contest in contests),
        )
        spread = max(spread_of(contest.scores()) for contest in contests)
        goal = best_size(now, _SHARE_PLANNED * self._clock.left, costs, spread, most_seeds, most_games)
        error, games = goal.expected_error(spread), 2 * goal.all_pairs
        self._clock.note(f"expect an error of {error:.0f} Elo, from {goal.seeds} seeds and {games:,} games")
        return goal

    def reports(self) -> list[dict[str, Any]]:
        """One for each recipe."""
        seed_elos = [0.0] * len(self._baseline.networks)
        found = [{"elo": 0.0, "elo_error": 0.0, "games": 0} | self._training_report(self._baseline, seed_elos)]
        for contest in self._contests:
            scores = contest.scores()
            elo, error = elo_of_seeds(scores)
            seed_elos = [elo_of_pairs(of_seed.ravel())[0] for of_seed in scores]
            games = {"elo": elo, "elo_error": error, "games": 2 * scores.size}
            found.append(games | self._training_report(contest.challenger, seed_elos))
        return found

    def _training_report(self, recipe: RecipeNetworks, seed_elos: list[float]) -> dict[str, Any]:
        networks = recipe.networks[: len(seed_elos)]
        losses = [network.loss for network in networks]
        differences = [loss - first.loss for loss, first in zip(losses, self._baseline.networks, strict=False)]
        return {
            "loss": statistics.fmean(losses),
            "loss_error": error_of_mean(losses),
            "loss_difference": statistics.fmean(differences),
            "loss_difference_error": error_of_mean(differences),
            "steps": recipe.training.steps,
            "read": round(statistics.fmean(network.read for network in networks)),
            "seeds": [
                {"network": str(network.path), "loss": network.loss, "elo": elo, "read": network.read}
                for network, elo in zip(networks, seed_elos, strict=True)
            ],
        }
