import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

import datapipe as dp
from datapipe.cluster.local import LocalEngine
from datapipe.cluster.roles import Role
from datapipe.training import Federation, Network, ParameterServer, Plan, Topology, train
from datapipe.training.model.checkpoint import load_checkpoint
from datapipe.training.model.tensors import tensors_of
from datapipe.training.model.trained import load_trained
from tests.training.common import (
    OwnNetwork,
    assert_same_checkpoints,
    largest_gap,
    own_loss,
    plain_step,
    small_network,
    small_stream,
)

FIXTURES = Path(__file__).parents[1] / "fixtures"
MODES = {
    "alone": None,
    "allreduce": ParameterServer(Topology("allreduce", workers=2)),
    "downpour": ParameterServer(Topology("downpour", servers=2)),
    "hogwild": ParameterServer(Topology("hogwild"), average_every=5),
    "federated": Federation(local_steps=5, per_round=1),
}


def metrics_of(folder):
    return [json.loads(line) | {"seconds": 0} for line in (folder / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", MODES)
def test_a_users_network_and_loss_train_and_resume_exactly_in_every_mode(tmp_path, clients, name):
    def run(folder, **options):
        given = {"model": OwnNetwork(), "loss": own_loss, "plan": Plan(steps=30), "mode": MODES[name]}
        return train(small_stream(clients[:2], holdout=0.2), tmp_path / folder, **given, **options)

    def interrupt(step, _):
        if step >= 14:
            raise KeyboardInterrupt

    report = run("whole")
    assert report["holdout_loss"] < report["first_holdout_loss"]
    weights = load_checkpoint(tmp_path / "whole").snapshot.weights
    assert weights["frozen"] == 0.5
    assert weights["layers.1.running_mean"].any()
    with pytest.raises(KeyboardInterrupt):
        run("broken", progress=interrupt)
    assert metrics_of(tmp_path / "broken")[-1]["step"] == 10
    run("broken", resume=True)
    assert_same_checkpoints(tmp_path / "whole", tmp_path / "broken")
    assert metrics_of(tmp_path / "whole") == metrics_of(tmp_path / "broken")


def test_a_killed_coordinator_loses_only_the_work_since_its_last_checkpoint(tmp_path, clients, command):
    options = [
        "train",
        clients[0],
        "--hidden=8",
        "--batch-size=128",
        "--workers=2",
        "--match=none",
        "--report-every=10",
    ]
    killed = tmp_path / "killed"
    with subprocess.Popen([sys.executable, "-m", "datapipe", *options, "--out", killed, "--steps=1000000"]) as process:
        try:
            while not (killed / "metrics.jsonl").exists() or len(metrics_of(killed)) < 3:
                assert process.poll() is None
                time.sleep(0.05)
        finally:
            process.kill()
    steps = f"--steps={load_checkpoint(killed).snapshot.updates + 20}"
    before = (killed / "metrics.jsonl").read_text()
    for name in (".checkpoint.safetensors.0123abcd.partial", ".notes.txt.0123abcd.partial"):
        (killed / name).touch()
    assert command(*options, "--out", killed, steps, "--resume")[0] == 0
    assert [path.name for path in killed.glob(".*")] == [".notes.txt.0123abcd.partial"]  # Another program's.
    assert (killed / "metrics.jsonl").read_text().startswith(before)
    assert command(*options, "--out", tmp_path / "whole", steps)[0] == 0
    assert_same_checkpoints(killed, tmp_path / "whole")


@pytest.mark.parametrize("name", MODES)
def test_sigterm_saves_a_checkpoint_at_once_in_every_mode(tmp_path, clients, name):
    def run(folder, **options):
        given = {"model": small_network(), "plan": Plan(steps=20, report_every=20), "mode": MODES[name]}
        return train(small_stream(clients[:2]), tmp_path / folder, **given, **options)

    def terminate(step, _):
        if step >= 3:
            signal.raise_signal(signal.SIGTERM)  # Again and again, as some schedulers do.

    handler = signal.signal(signal.SIGTERM, signal.SIG_DFL)  # Another test's cluster may have left one of Ray's.
    with pytest.raises(SystemExit) as stop:
        run("stopped", progress=terminate)
    assert (stop.value.code, signal.signal(signal.SIGTERM, handler)) == (143, signal.SIG_DFL)
    assert 3 <= load_checkpoint(tmp_path / "stopped").run["metrics"][-1]["step"] == stop.value.report["steps"] <= 5
    resumed, whole = run("stopped", resume=True), run("whole")
    assert resumed["positions"] == whole["positions"]
    if name != "downpour":  # Its groups meet at the stop, so their next gradients are less stale.
        assert_same_checkpoints(tmp_path / "whole", tmp_path / "stopped")


def test_sigterm_that_also_ends_a_role_keeps_the_last_checkpoint_and_calls_the_programs_handler(tmp_path):
    engine, heard = LocalEngine(), []

    def terminate(step, _):
        if step == 12:
            signal.raise_signal(signal.SIGTERM)
            engine.kill(Role("server", 0, 0))

    before = signal.signal(signal.SIGTERM, lambda number, _: heard.append(number))
    try:
        with pytest.raises(SystemExit) as stop:
            train(
                small_stream(), tmp_path, model=small_network(), plan=Plan(steps=20), engine=engine, progress=terminate
            )
    finally:
        signal.signal(signal.SIGTERM, before)
    assert (stop.value.report["steps"], load_checkpoint(tmp_path).snapshot.updates, heard) == (10, 10, [signal.SIGTERM])


@pytest.mark.filterwarnings("ignore:.*resuming at the start of epoch")
def test_a_run_of_the_first_release_resumes_as_pytorch_would_go_on(tmp_path, command):
    shutil.copytree(FIXTURES / "run-a42d667", tmp_path / "run")
    old = load_checkpoint(tmp_path / "run")
    options = ["--hidden=4", "--buckets=2", "--batch-size=256", "--holdout-rows=1024", "--steps=25", "--resume"]
    status, _, err = command("train", dp.sample_path(), "--out", tmp_path / "run", *options)
    assert status == 0, err
    assert [line["step"] for line in metrics_of(tmp_path / "run")] == [0, 10, 20, 25]
    model = Network(hidden=4, buckets=2)
    model.load_state_dict({name: torch.tensor(array) for name, array in old.snapshot.weights.items()})
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.01)
    for name, tensor in model.named_parameters():
        moments = {"step": 20.0, "exp_avg": old.snapshot.means[name], "exp_avg_sq": old.snapshot.squares[name]}
        optimiser.state[tensor] = {key: torch.tensor(value) for key, value in moments.items()}
    stream = dp.Stream(dp.sample_path(), features="Chess768", batch_size=256, holdout=0.05)
    with stream.open(state=old.run["state"]["streams"][0]) as batches:
        for step in range(20, 25):
            plain_step(model, optimiser, [tensors_of(next(batches))], Plan().rate(step))
    assert largest_gap(model, load_trained(tmp_path / "run").model) < 1e-5
