import functools
import json
import os
import signal
import subprocess
import sys

import pytest

from datapipe.cluster.engine import open_engine
from datapipe.cluster.roles import Role
from datapipe.training import Federation, ParameterServer, Plan, Topology, train
from datapipe.training.model.checkpoint import load_checkpoint
from tests.platforms import needs
from tests.ray_nodes import two_nodes
from tests.training.common import assert_same_checkpoints, largest_gap, plain_pytorch, small_network, small_stream


@pytest.fixture(scope="module")
def address():
    with two_nodes() as address:
        yield address


@pytest.fixture(scope="module")
def engine(address):
    with open_engine("ray", address) as engine:
        yield engine


def ask_process(engine, role, function):
    probe = Role("probe", 0, 0)
    engine.start(probe, functools.partial, function, beside=role)
    return engine.call(probe, "__call__").result()


def killer(engine, victims):
    """A `progress` function that kills the process of each role at its step, once."""

    def progress(step, _):
        if role := victims.pop(step, None):
            os.kill(ask_process(engine, role, os.getpid), signal.SIGKILL)

    return progress


def test_killing_a_server_changes_no_weight(tmp_path, engine):
    given = {"plan": Plan(steps=20), "mode": ParameterServer(Topology(workers=2))}
    progress, model = killer(engine, {15: Role("server", 0, 0)}), small_network()
    with pytest.warns(RuntimeWarning, match="going back to the last checkpoint"):
        report = train(small_stream(), tmp_path / "ray", model=model, engine=engine, progress=progress, **given)
    assert report["restarts"] == 1
    train(small_stream(), tmp_path / "local", model=small_network(), **given)
    assert_same_checkpoints(tmp_path / "ray", tmp_path / "local")
    assert largest_gap(model, plain_pytorch(small_network(), small_stream(), given["plan"], 2)) < 1e-5


def test_clients_sit_on_their_nodes_and_training_outlives_one(tmp_path, engine, clients):
    kill, nodes = killer(engine, {10: Role("client", 0, 1)}), set()

    def progress(step, metrics):
        if step == 0:
            node = lambda: sys.modules["ray"].get_runtime_context().get_node_id()  # noqa: E731
            nodes.update(ask_process(engine, Role(kind, 0, n), node) for kind in ("client", "judge") for n in (0, 1))
        kill(step, metrics)

    mode = Federation(local_steps=5, nodes={clients[0]: "second", clients[1]: "second"})
    given = {"model": small_network(), "plan": Plan(steps=30), "mode": mode, "engine": engine, "progress": progress}
    with pytest.warns(RuntimeWarning, match="b.binpack is dropped"):
        report = train(small_stream(clients[:2]), tmp_path, **given)
    assert nodes == {node["NodeID"] for node in sys.modules["ray"].nodes() if "second" in node["Resources"]}
    assert [dropped["client"] for dropped in report["dropped_clients"]] == [clients[1]]
    assert report["positions"] == (30 + 10) * 256
    assert report["holdout_loss"] < report["first_holdout_loss"]


@needs("ray")
def test_the_command_trains_on_a_private_ray_stops_on_sigterm_and_prints_only_its_report(tmp_path, clients):
    options = ["--engine=ray", "--topology=hogwild", "--steps=1000000", "--report-every=20", "--hidden=8", "--json"]
    arguments = [sys.executable, "-m", "datapipe", "train", clients[0], "--out", tmp_path, "--batch-size=256", *options]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any(line.startswith("step 20/") for line in process.stderr)
        finally:
            process.terminate()
        out, err = process.communicate(timeout=300)
    report = json.loads(out)
    assert (process.returncode, report["stopped"], "Traceback" in err) == (143, True, False)
    assert report["holdout_loss"] < report["first_holdout_loss"]
    assert load_checkpoint(tmp_path).snapshot.positions == report["positions"] == 2 * report["steps"] * 256
