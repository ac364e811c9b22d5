import os
import signal
import sys
import time
import warnings

import numpy as np
import pytest

from datapipe.cluster.engine import open_engine
from datapipe.cluster.interface import RoleLost, results
from datapipe.cluster.local import LocalEngine
from datapipe.cluster.loopback import environment
from datapipe.cluster.roles import Role
from datapipe.errors import DataError, DataWarning, RunError
from tests.ray_nodes import two_nodes

A, B, C = (Role("worker", 0, number) for number in range(3))


class Counter:
    def __init__(self, start):
        if start < 0:
            raise DataError("a.binpack: no such start")
        self.total = np.full(3, start)

    def add(self, values):
        self.total += values
        return {"total": self.total, "could write": values.flags.writeable}

    def halves(self):
        return self.total[:1], self.total[1:2]

    def only(self):
        return [self.total]

    def warn(self):
        warnings.warn("a.binpack: passed over 9 bytes", DataWarning, stacklevel=1)

    def where(self):
        return os.getpid(), sys.modules["ray"].get_runtime_context().get_node_id()

    def visible_gpus(self):
        return os.environ.get("CUDA_VISIBLE_DEVICES")

    def sleep(self, seconds):
        time.sleep(seconds)


@pytest.fixture(scope="module")
def on_ray():
    """Its nodes hide GPUs as older releases of Ray do."""
    as_older = environment(RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO="1", CUDA_VISIBLE_DEVICES="0")
    with as_older, two_nodes() as address, open_engine("ray", address) as engine:
        yield engine


@pytest.fixture(params=["local", "ray"])
def engine(request):
    return request.getfixturevalue("on_ray") if request.param == "ray" else open_engine()


def test_arrays_arrive_read_only_and_keep_the_value_they_were_sent_with(engine):
    engine.start(A, Counter, 1)
    first, second = results(engine.call(A, "add", np.ones(3, int)) for _ in range(2))
    assert (first["total"].tolist(), second["total"].tolist()) == ([2] * 3, [3] * 3)
    assert not first["could write"]
    assert not first["total"].flags.writeable


def test_a_pending_value_passes_from_role_to_role(engine):
    engine.start(A, Counter, 5)
    engine.start(B, Counter, 1, beside=A)
    _, half = engine.call_each(A, "halves", 2)
    (whole,) = engine.call_each(A, "only", 1)
    engine.call(B, "add", half)
    assert engine.call(B, "add", whole).result()["total"].tolist() == [11] * 3


def test_a_roles_error_keeps_its_type_and_message_through_other_roles(engine):
    engine.start(A, Counter, -1)
    engine.start(B, Counter, 0, beside=A)
    with pytest.raises(DataError, match=r"^a\.binpack: no such start$"):
        engine.call(B, "add", engine.call(A, "only")).result()


def test_a_roles_warning_about_data_reaches_the_user_once(engine):
    engine.start(A, Counter, 0)
    with pytest.warns(DataWarning, match="passed over 9 bytes") as shown:
        engine.call(A, "warn")
        results(engine.call(A, "only") for _ in range(2))
    assert len(shown) == 1


def test_killing_a_role_takes_its_process_and_no_other(engine):
    engine.start(A, Counter, 0)
    engine.start(B, Counter, 0, beside=A)
    engine.start(C, Counter, 7)
    engine.kill(A)
    with pytest.raises(RoleLost, match=r"worker 0\.1"):
        engine.call(B, "only").result()
    assert engine.call(C, "only").result()[0][0] == 7


def test_a_role_on_ray_sees_its_nodes_gpus(on_ray):
    on_ray.start(A, Counter, 0)
    assert on_ray.call(A, "visible_gpus").result() == "0"


def test_ray_places_roles_on_named_nodes_and_notices_a_death(on_ray):
    on_ray.start(A, Counter, 0, node="first")
    on_ray.start(B, Counter, 0, node="second")
    (pid, node), (_, other_node) = results(on_ray.call(role, "where") for role in (A, B))
    assert node != other_node
    asleep = on_ray.call(A, "sleep", 60)
    assert on_ray.wait([asleep], timeout=0.05) is None
    os.kill(pid, signal.SIGKILL)
    assert on_ray.wait([asleep]) is asleep
    with pytest.raises(RoleLost):
        on_ray.call(B, "add", asleep).result()
    with pytest.raises(RunError, match="no node of the cluster has the resource 'third'"):
        on_ray.start(C, Counter, 0, node="third")


def test_the_simulated_clock_runs_processes_side_by_side():
    engine = LocalEngine(lambda role, method, _: {A: 5.0, B: 2.0}[role])
    engine.start(A, Counter, 0)
    engine.start(B, Counter, 0)
    slow, quick, queued = (engine.call(role, "only") for role in (A, B, B))
    assert (engine.wait([slow, queued, quick]), engine.now()) == (quick, 2.0)
    assert (engine.wait([slow, queued], timeout=1.0), engine.now()) == (None, 3.0)
    assert (engine.wait([slow, queued]), engine.now()) == (queued, 4.0)
