import copy

import numpy as np
import pytest
import torch

import datapipe as dp
from datapipe.cluster.local import LocalEngine
from datapipe.cluster.roles import Role
from datapipe.errors import RunError
from datapipe.training import Network, ParameterServer, Plan, Topology, train
from datapipe.training.model.checkpoint import load_checkpoint
from tests.training.common import (
    Recorder,
    assert_same_checkpoints,
    largest_gap,
    plain_pytorch,
    plain_step,
    rank_batches,
    small_network,
    small_stream,
)

PLAN = Plan(steps=20, holdout_rows=512)
DOWNPOUR = ParameterServer(Topology("downpour", servers=2))


@pytest.mark.parametrize(
    ("mode", "ranks", "features"),
    [
        (None, 1, "Chess768"),
        (ParameterServer(Topology("sandblaster", workers=2, servers=5)), 2, "HalfKAv2_hm"),
        (ParameterServer(Topology("allreduce", workers=3)), 3, "Chess768"),
        (ParameterServer(Topology("downpour", workers=2, servers=2), staleness=0), 4, "Chess768"),
    ],
)
def test_lockstep_equals_single_process_pytorch(tmp_path, mode, ranks, features):
    stream, model = (
        small_stream(features=features, match=dp.Match(mode="weigh", tolerance=0.1)),
        small_network(features),
    )
    report = train(stream, tmp_path, model=model, plan=PLAN, mode=mode)
    assert largest_gap(model, plain_pytorch(small_network(features), stream, PLAN, ranks)) < 1e-5
    assert largest_gap(model, small_network(features)) > 1e-2
    assert report["positions"] == 20 * ranks * 256


def test_hogwild_equals_separate_models_that_are_averaged_now_and_then(tmp_path):
    stream, model = small_stream(), small_network()
    copies = [copy.deepcopy(model) for _ in range(2)]
    optimisers = [torch.optim.AdamW(one.parameters(), weight_decay=PLAN.weight_decay) for one in copies]
    mode = ParameterServer(Topology("hogwild", servers=2), staleness=0, average_every=4)
    train(stream, tmp_path, model=model, plan=PLAN, mode=mode)
    for step, batches in enumerate(rank_batches(stream, 2, PLAN.steps)):
        for one, optimiser, batch in zip(copies, optimisers, batches, strict=True):
            plain_step(one, optimiser, [batch], PLAN.rate(step))
        if step % 4 == 3:
            parts = [[[p.data, s["exp_avg"], s["exp_avg_sq"]] for p, s in one.state.items()] for one in optimisers]
            for first, second in zip(sum(parts[0], []), sum(parts[1], []), strict=True):  # noqa: RUF017
                second.copy_(first.add_(second).div_(2))
    assert largest_gap(model, copies[0]) < 1e-5


def test_asynchronous_modes_end_within_five_percent_of_lockstep(tmp_path):
    def loss(name, **counts):
        plan, model = Plan(steps=500, schedule="cosine", report_every=500), Network(hidden=16, buckets=1)
        mode = ParameterServer(Topology(name, **counts))
        stream = small_stream(dp.sample_path(), holdout=0.1)
        return train(stream, tmp_path / name, model=model, plan=plan, mode=mode)["holdout_loss"]

    lockstep = loss("sandblaster", workers=2)
    assert loss("downpour", groups=2) < 1.05 * lockstep
    assert loss("hogwild", groups=2) < 1.05 * lockstep


@pytest.mark.parametrize(("staleness", "lead"), [(1, 1), (3, 3), (None, None)])
def test_staleness_bounds_the_lead_of_a_fast_group(tmp_path, staleness, lead):
    engine = Recorder(lambda role, method, _: (method == "compute") * (1.0, 9.5)[role.group])
    mode = ParameterServer(Topology("downpour"), staleness=staleness)
    train(
        small_stream(), tmp_path, model=small_network(), plan=Plan(steps=20, report_every=20), mode=mode, engine=engine
    )
    done, leads = [0, 0], []
    for role, method, arguments, _ in engine.calls:
        if method == "prepare":
            leads.append(done[role.group] - min(done))
        elif method == "push":
            done[arguments[0]] += 1
    assert sum(done) == 40
    assert max(leads) == lead if lead else max(leads) > 20


def test_servers_hold_equal_bytes_and_only_touched_rows_travel(tmp_path):
    stream, engine = small_stream(features="HalfKAv2_hm"), Recorder()
    mode = ParameterServer(Topology(servers=3))
    report = train(stream, tmp_path, model=small_network("HalfKAv2_hm"), plan=Plan(steps=1), mode=mode, engine=engine)
    ((batch,),) = rank_batches(stream, 1, 1)
    touched = len(set(torch.cat([batch.white, batch.black]).flatten().tolist()) - {-1})
    assert sum(len(value["transformer.weight"]) for *_, value in engine.of("pull")) == touched < 24576 / 4
    pushes = [arguments[-1].result() for _, arguments, _ in engine.of("push")]
    assert sum(len(push.gradients["transformer.weight"]) for push in pushes) == touched
    assert report["bytes_sent"] == 2 * 4 * (touched * (8 + 1) + 8 + 3 * 16 + 3)
    sizes = [shard.nbytes for *_, shard in engine.of("shard")]
    np.testing.assert_allclose(sizes, load_checkpoint(tmp_path).snapshot.nbytes / 3, rtol=1e-3)


def test_a_push_that_arrives_twice_is_applied_once(tmp_path):
    class Stuttering(LocalEngine):
        def call(self, role, method, *arguments):
            if method == "push":
                super().call(role, method, *arguments)
            return super().call(role, method, *arguments)

    for name, engine in (("once", LocalEngine()), ("twice", Stuttering())):
        train(small_stream(), tmp_path / name, model=small_network(), plan=PLAN, mode=DOWNPOUR, engine=engine)
    assert_same_checkpoints(tmp_path / "once", tmp_path / "twice")


def test_killing_a_worker_and_a_server_changes_no_weight(tmp_path):
    engine, victims = LocalEngine(), {4: Role("worker", 0, 1), 15: Role("server", 0, 0)}
    given = {"plan": PLAN, "mode": ParameterServer(Topology(workers=2))}

    def kill(step, _):
        if step in victims:
            engine.kill(victims.pop(step))

    with pytest.warns(RuntimeWarning, match="going back to the last checkpoint"):
        report = train(small_stream(), tmp_path / "hit", model=small_network(), engine=engine, progress=kill, **given)
    assert report["restarts"] == 2
    train(small_stream(), tmp_path / "spared", model=small_network(), **given)
    assert_same_checkpoints(tmp_path / "hit", tmp_path / "spared")


def test_a_role_that_keeps_dying_ends_the_run(tmp_path):
    class Deadly(LocalEngine):
        def call(self, role, method, *arguments):
            if method == "push":
                self.kill(role)
            return super().call(role, method, *arguments)

    with pytest.raises(RunError, match=r"died 4 times.*server 0\.0"), pytest.warns(RuntimeWarning, match="going back"):
        train(small_stream(), tmp_path, model=small_network(), plan=PLAN, mode=DOWNPOUR, engine=Deadly())
