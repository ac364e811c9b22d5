"""The search: which trial comes next, who runs it, and the record of those that are done."""

import dataclasses
import itertools
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from datapipe.atomic import whole_file
from datapipe.cluster.interface import Call, Engine, RoleLost
from datapipe.cluster.roles import Role
from datapipe.errors import DataError, RunError
from datapipe.io.damage import warn
from datapipe.jobs.compare.clock import Clock
from datapipe.jobs.compare.networks import Training
from datapipe.jobs.compare.saved import load_json, save_json, seed_from
from datapipe.jobs.tune.standings import Standings, Trial
from datapipe.jobs.tune.suggest import suggestions, untried_places
from datapipe.jobs.tune.trial import read_network_files
from datapipe.jobs.tune.vary import Variations
from datapipe.stream.recipe import Stream

_EXPLORING_SHARE = 0.65  # Of the search's time. The rest goes to more trials of the best candidates.
_OPPONENTS = 4
_FEWEST_TRIALS = 4
_SUGGESTIONS = 20  # How many to look through for one that has not been dropped.
_FAILED_RATING = -10_000.0


class _Running(NamedTuple):
    role: Role
    choice: list[int]
    recipe: Stream
    opponents: list[int]
    began: float


class Search:
    """Each trial's network plays those of the best candidates so far, so that the games stay close enough to tell.

    The first trial trains the starting recipe.
    """

    def __init__(
        self, variations: Variations, training_of: Callable[[Stream], Training], pairs: int, folder: Path, clock: Clock
    ) -> None:
        self._variations, self._training_of, self._pairs = variations, training_of, pairs
        self._folder, self._clock = folder, clock
        saved = load_json(folder / "trials.json", {"trials": [], "seconds": 0.0, "ended_at": 0.0})
        self.trials = [Trial(**trial) for trial in saved["trials"]]
        self._ended_at: float = saved["ended_at"]  # The seconds that were allowed, when the search last ended.
        clock.resume(saved["seconds"])
        self._recipes: dict[tuple[int, ...], Stream | None] = {}
        self._candidates = {self._recipe(trial.choice): trial.candidate for trial in self.trials}
        self._running: dict[Call, _Running] = {}
        self._durations: list[float] = []

    def standings(self) -> Standings:
        return Standings(self.trials, self._pairs)

    def _recipe(self, choice: list[int]) -> Stream | None:
        """None if the values do not go together, as when every weight is 0."""
        if tuple(choice) not in self._recipes:
            try:
                self._recipes[tuple(choice)] = self._variations.recipe_with(self._variations.changes(choice))
            except (TypeError, ValueError):
                self._recipes[tuple(choice)] = None
        return self._recipes[tuple(choice)]

    def _save(self) -> None:
        trials = [dataclasses.asdict(trial) for trial in self.trials]
        saved = {"trials": trials, "seconds": self._clock.spent, "ended_at": self._ended_at}
        save_json(self._folder / "trials.json", saved)

    def _suggested(self, standings: Standings, untried: dict[str, list[int]]) -> list[int] | None:
        rated = [
            (trial.choice, _FAILED_RATING if trial.failure else rating)
            for trial, rating in zip(self.trials, standings.ratings.tolist(), strict=True)
            if trial.choice
        ]
        seed = seed_from(self._folder.name, len(self.trials), len(self._running))
        for choice in itertools.islice(suggestions(self._variations.keys, rated, untried, seed), _SUGGESTIONS):
            recipe = self._recipe(choice)
            if recipe and (untried or recipe not in self._candidates or self._candidates[recipe] in standings.in_play):
                return choice
        return None

    def _next_choice(self, standings: Standings, is_exploring: bool) -> list[int] | None:
        """None if there is nothing left to find out."""
        keys = self._variations.keys
        choices = [trial.choice for trial in self.trials] + [running.choice for running in self._running.values()]
        untried = untried_places(keys, choices)
        all_were_tried = len({tuple(choice) for choice in choices if choice}) == math.prod(len(k.values) for k in keys)
        if (untried or is_exploring) and not all_were_tried and (choice := self._suggested(standings, untried)):
            return choice
        if len(standings.in_play) == 1:
            return None
        most_hopeful = max(standings.in_play.values(), key=lambda standing: standing.bound(2))
        return self.trials[most_hopeful.candidate].choice

    def _begin(self, engine: Engine, role: Role, choice: list[int], opponents: list[int]) -> None:
        recipe = self._recipe(choice)
        assert recipe is not None
        candidate = self._candidates.get(recipe)
        seed = sum(trial.candidate == candidate for trial in self.trials)
        seed += sum(running.recipe == recipe for running in self._running.values())
        networks, began = [read_network_files(self._folder / f"trial-{one}") for one in opponents], time.monotonic()
        call = engine.call(role, "run", self._training_of(recipe), seed, networks)
        self._running[call] = _Running(role, choice, recipe, opponents, began)

    def _record(self, call: Call) -> None:
        running, number = self._running.pop(call), len(self.trials)
        trial = Trial(running.choice, self._candidates.setdefault(running.recipe, number), [])
        try:
            files, scores = call.result()
        except (DataError, RunError) as error:
            if isinstance(error, RoleLost) or trial.candidate == 0:
                raise
            trial.failure = str(error)
            warn([f"the candidate {self._variations.changes(running.choice)} is dropped: {error}"])
        else:
            folder = self._folder / f"trial-{number}"
            folder.mkdir(parents=True, exist_ok=True)
            for name, content in files.items():
                with whole_file(folder / name) as file:
                    file.write(content)
            against = zip(running.opponents, scores, strict=True)
            trial.results = [[opponent, len(pairs), sum(pairs)] for opponent, pairs in against if pairs]
            self._clock.advance(2 * sum(map(len, scores)))
        self.trials.append(trial)
        self._durations.append(time.monotonic() - running.began)
        self._save()

    def _opponents(self, standings: Standings) -> list[int]:
        rank = {standing.candidate: place for place, standing in enumerate(standings.ranked)}
        rated = [number for number, trial in enumerate(self.trials) if trial.candidate in standings.in_play]
        return sorted(rated, key=lambda number: rank[self.trials[number].candidate])[:_OPPONENTS]

    def _has_time(self, seconds: float) -> bool:
        """There is always time for a few tries at a first candidate."""
        if not any(trial.candidate and not trial.failure for trial in self.trials) and not self._running:
            return self._clock.spent < seconds or len(self.trials) < _FEWEST_TRIALS
        return self._clock.spent + statistics.median_low(self._durations or [0]) < seconds

    def run(self, engine: Engine, roles: list[Role], seconds: float) -> None:
        """Go on until the clock has spent so many seconds. Each of the roles is a `TrialWorker`."""
        if not self.trials:
            self._begin(engine, roles[0], [], [])
            self._record(*self._running)
        while True:
            standings = self.standings()
            self._clock.note(f"{len(self.trials)} trials, {len(standings.in_play)} candidates in play")
            busy = {running.role for running in self._running.values()}
            for role in (role for role in roles if role not in busy and self._has_time(seconds)):
                choice = self._next_choice(standings, self._clock.spent < _EXPLORING_SHARE * seconds)
                if choice is not None:
                    self._begin(engine, role, choice, self._opponents(standings))
            if not self._running:
                break
            call = engine.wait(self._running)
            assert call is not None
            self._record(call)
        self._ended_at = seconds
        self._save()

    def has_ended(self, seconds: float) -> bool:
        """Whether an earlier run has searched for that long."""
        return self._ended_at >= seconds
