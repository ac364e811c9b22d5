"""Asking Optuna which choice of values to try next."""

import random
from collections.abc import Iterator, Sequence

from datapipe.jobs.tune.vary import VariedKey

_RANDOM_TRIALS = 6  # Before the sampler trusts what it has seen.


def untried_places(keys: Sequence[VariedKey], choices: Sequence[Sequence[int]]) -> dict[str, list[int]]:
    """By key, the values that must still be tried once: all of a list, and both ends of a range."""
    found = {}
    for number, varied in enumerate(keys):
        places = {0, len(varied.values) - 1} if varied.is_range else set(range(len(varied.values)))
        if untried := places - {choice[number] for choice in choices if choice}:
            found[varied.key] = sorted(untried)
    return found


def suggestions(
    keys: Sequence[VariedKey], rated: Sequence[tuple[Sequence[int], float]], untried: dict[str, list[int]], seed: int
) -> Iterator[list[int]]:
    """Endless choices, given the ratings of earlier ones.

    Each trial's games change the earlier ratings too, so the study is made anew for each trial.
    """
    import optuna  # It comes with an extra.
    from optuna.distributions import BaseDistribution, CategoricalDistribution, IntDistribution

    distributions: dict[str, BaseDistribution] = {
        key: IntDistribution(0, len(values) - 1) if is_range else CategoricalDistribution(range(len(values)))
        for key, values, is_range in keys
    }
    sampler = optuna.samplers.TPESampler(n_startup_trials=_RANDOM_TRIALS, seed=seed % 2**32)
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)  # It would announce every study.
    study = optuna.create_study(direction="maximize", sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    for choice, rating in rated:
        params = dict(zip(distributions, choice, strict=True))
        study.add_trial(optuna.trial.create_trial(params=params, distributions=distributions, value=rating))
    if untried:
        chance = random.Random(seed)
        study.enqueue_trial({key: chance.choice(places) for key, places in untried.items()})
    while True:
        params = study.ask(distributions).params
        yield [params[key] for key in distributions]
