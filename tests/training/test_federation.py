import collections
import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from datapipe.errors import RunError
from datapipe.training import Federation, Plan, train
from datapipe.training.distributed.samplers import SAMPLERS, sample
from datapipe.training.model.checkpoint import load_checkpoint
from datapipe.training.model.snapshot import average
from tests.training.common import Recorder, small_network, small_stream

FED_AVG = """
import sys, numpy as np
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server.strategy import FedAvg
models = [list(np.load(path).values()) for path in sys.argv[2:]]
fits = [(None, FitRes(Status(Code.OK, ""), ndarrays_to_parameters(rest), int(count), {})) for count, *rest in models]
np.savez(sys.argv[1], *parameters_to_ndarrays(FedAvg().aggregate_fit(1, fits, [])[0]))
"""


@pytest.fixture
def assert_is_fed_avg(tmp_path):
    python = os.environ.get("DATAPIPE_FLOWER_PYTHON") or Path(sys.prefix, "flower/bin/python")
    if not Path(python).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Flower, which `make test` installs")
    quiet = {"FLWR_TELEMETRY_ENABLED": "0", "FLWR_DISABLE_UPDATE_CHECK": "1", "FLWR_HOME": str(tmp_path)}

    def check(ours, models):
        names, paths = list(ours.arrays()), [tmp_path / f"{number}.npz" for number in range(len(models) + 1)]
        for path, model in zip(paths[1:], models, strict=True):
            np.savez(path, model.positions, *(model.arrays()[name] for name in names))
        subprocess.run([python, "-I", "-c", FED_AVG, *paths], env=os.environ | quiet, check=True)
        for name, theirs in zip(names, np.load(paths[0]).values(), strict=True):
            tolerance = 1e-6 * min(1, np.abs(theirs).max())  # The moments are far below 1e-6 themselves.
            np.testing.assert_allclose(ours.arrays()[name], theirs, rtol=0, atol=tolerance)

    return check


def federate(folder, clients, engine, steps=6, **options):
    mode, plan = Federation(local_steps=2, **options), Plan(steps=steps, report_every=steps)
    return train(small_stream(clients), folder, model=small_network(), plan=plan, mode=mode, engine=engine)


def taking(*seconds):
    return lambda role, method, _: seconds[role.number] if method == "train" else 0.0


def test_a_synchronous_round_equals_flowers_fed_avg(tmp_path, clients, assert_is_fed_avg):
    engine = Recorder()
    report = federate(tmp_path, clients[:3], engine)
    models = [model for *_, (model, _, _) in engine.of("train")[-3:]]
    assert not np.allclose(models[0].weights["transformer.weight"], models[1].weights["transformer.weight"], atol=1e-4)
    assert_is_fed_avg(load_checkpoint(tmp_path).snapshot, models)
    assert (report["rounds"], report["positions"]) == (3, 3 * 6 * 256)
    uneven = [dataclasses.replace(model, positions=n) for model, n in zip(models, (7, 1000, 250), strict=True)]
    assert_is_fed_avg(average(uneven), uneven)


@pytest.mark.parametrize(
    ("options", "seconds"), [({}, 30.0), ({"quorum": 2}, 6.0), ({"round_seconds": 2.5}, 2.5 + 2 + 2)], ids=str
)
def test_a_round_ends_when_all_have_answered_or_a_quorum_or_its_time(tmp_path, clients, options, seconds):
    engine = Recorder(taking(1.0, 2.0, 10.0))
    federate(tmp_path, clients[:3], engine, **options)
    assert engine.now() == seconds
    tasks = collections.Counter(role.number for role, *_ in engine.of("train"))
    assert tasks == {0: 3, 1: 3, 2: 1 if options else 3}  # A working client is not sampled.


def test_a_late_update_is_discounted_and_a_later_one_dropped(tmp_path, clients):
    engine = Recorder(taking(1.0, 2.5))
    report = federate(tmp_path / "late", clients[:2], engine, quorum=1)
    (_, (first, _), _), (_, _, (late, _, _)), _, (_, (current, _), _) = engine.of("train")
    name = "transformer.weight"
    expected = current.weights[name] + (late.weights[name] - first.weights[name]) / (1 + 2)
    np.testing.assert_allclose(load_checkpoint(tmp_path / "late").snapshot.weights[name], expected, atol=1e-7)
    assert (report["late_updates"], report["too_late_updates"]) == (1, 0)
    report = federate(tmp_path / "later", clients[:2], Recorder(taking(1.0, 2.5)), quorum=1, max_late=1)
    assert (report["late_updates"], report["too_late_updates"], report["positions"]) == (0, 1, 6 * 256)


def test_a_time_limit_that_no_client_meets_still_trains(tmp_path, clients):
    report = federate(tmp_path, clients[:2], Recorder(taking(5.0, 5.0)), round_seconds=1.0, max_late=0)
    assert report["positions"] == 2 * 6 * 256


@pytest.mark.parametrize(
    ("spoil", "cause"), [(lambda bias: bias * np.nan, "NaN"), (lambda bias: bias[1:], "(2,), not float32 (3,)")]
)
def test_a_client_that_sends_nonsense_is_dropped_and_reported(tmp_path, clients, spoil, cause):
    class Spoiling(Recorder):
        def call(self, role, method, *arguments):
            call = super().call(role, method, *arguments)
            if method == "train" and role.number == 0:
                call.value[0].weights["output.bias"] = spoil(call.value[0].weights["output.bias"])
            return call

    with pytest.warns(RuntimeWarning, match="a.binpack is dropped"):
        report = federate(tmp_path / "some", clients[:2], Spoiling())
    (dropped,) = report["dropped_clients"]
    assert dropped["client"] == clients[0]
    assert cause in dropped["cause"]
    assert report["positions"] == 6 * 256
    assert report["holdout_loss"] < report["first_holdout_loss"]
    with pytest.raises(RunError, match="no client is left"):
        federate(tmp_path / "none", clients[:1], Spoiling())


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_samplers_take_idle_clients_only_once_each_and_fewer_when_they_must(sampler):
    chance = np.random.default_rng(0)
    for _ in range(300):
        speeds = {client: chance.choice([None, 1.0, 50.0]) for client in range(0, 18, 2)}
        idle, count = [client for client in speeds if chance.random() < 0.5], int(chance.integers(1, 7))
        drawn = sample(sampler, idle, speeds, count, chance)
        assert set(drawn) <= set(idle)
        assert len(drawn) == len(set(drawn)) == min(count, len(idle))


@pytest.mark.parametrize(("sampler", "shares"), [("uniform", [1 / 3] * 3), ("responsive", [1 / 6, 2 / 6, 3 / 6])])
def test_responsive_goes_by_the_square_root_of_speed(sampler, shares):
    chance = np.random.default_rng(0)
    drawn = [sample(sampler, [0, 1, 2], {0: 1.0, 1: 4.0, 2: 9.0}, 1, chance)[0] for _ in range(4000)]
    np.testing.assert_allclose(np.bincount(drawn) / 4000, shares, atol=0.025)


def test_group_draws_from_one_bin_of_speed_and_then_its_neighbours():
    chance, speeds = np.random.default_rng(0), {0: 90.0, 1: 1.0, 2: 10.0, 3: 2.0, 4: 80.0, 5: 11.0}

    def rounds(idle):
        return {tuple(sample("group", idle, speeds, 2, chance)) for _ in range(200)}

    assert rounds([0, 1, 2, 3, 4, 5]) == {(1, 3), (2, 5), (0, 4)}
    assert rounds([0, 1, 2, 4, 5]) == {(1, 2), (1, 5), (2, 5), (0, 4)}
