"""Who can get into a Ray, and what it prints. Each test runs a program of its own, since Ray has state in a process."""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from datapipe.cluster.engine import open_engine
from datapipe.errors import RunError
from tests.platforms import needs

ROOT = Path(__file__).parents[2]

JOIN = """
import sys
from datapipe.cluster.engine import open_engine
from datapipe.errors import RunError
try:
    open_engine("ray", sys.argv[1]).close()
except RunError as error:
    sys.exit(str(error))
"""

COMMAND = """
import argparse, json, os, pathlib, signal, subprocess, sys, time
import ray  # Before datapipe can set anything.
from datapipe.cli.engine_options import engine_from
from datapipe.cluster.interface import RoleLost
from datapipe.cluster.roles import Role

class Mortal:
    def pid(self):
        return os.getpid()

    def die(self):
        os._exit(1)

def join(address, home, **settings):
    plain = {name: value for name, value in os.environ.items() if not name.startswith("RAY_AUTH")}
    settings = plain | {"HOME": str(home)} | settings
    done = subprocess.run([sys.executable, "-c", sys.argv[1], address], env=settings, capture_output=True, text=True)
    return done.returncode, done.stdout, done.stderr

os.setsid()
signals = []
signal.signal(signal.SIGTERM, lambda number, _: signals.append(number))
before, home = dict(os.environ), pathlib.Path(os.environ["TMPDIR"])
with engine_from(argparse.Namespace(engine="ray", address=None, json=True)) as engine:
    engine.start(role := Role("worker", 0, 0), Mortal)
    first = engine.call(role, "pid").result()
    os.killpg(0, signal.SIGTERM)
    time.sleep(0.5)
    survived = signals == [signal.SIGTERM] and engine.call(role, "pid").result() == first
    try:
        engine.call(role, "die").result()
    except RoleLost:
        pass
    address = ray.get_runtime_context().gcs_address
    joins = {"no token": join(address, home), "turned off": join(address, home, RAY_AUTH_MODE="disabled")}
    (home / ".ray").mkdir()
    (home / ".ray/auth_token").write_text(os.environ["RAY_AUTH_TOKEN"])
    joins["token file"] = join(address, home)
    sockets = ray.nodes()[0]["RayletSocketName"]
kept = all(os.environ.get(name) == before.get(name) for name in ("HOME", "RAY_AUTH_MODE", "RAY_AUTH_TOKEN"))
report = {"address": address, "joins": joins, "sockets": sockets, "environment kept": kept, "survived": survived}
print(json.dumps(report))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """A private Ray for a user who has turned tokens off and has a long TMPDIR. It gets SIGTERM, and a role dies."""
    pytest.importorskip("ray")
    folder = tmp_path_factory.mktemp("ray") / ("long" * 30)
    folder.mkdir()
    settings = os.environ | {"RAY_AUTH_MODE": "disabled", "TMPDIR": str(folder)}
    done = subprocess.run([sys.executable, "-c", COMMAND, JOIN], env=settings, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done


def test_rays_news_of_a_death_leaves_standard_output_to_the_json(run):
    assert "died" in run.stderr
    assert json.loads(run.stdout)


def test_a_private_ray_is_on_loopback_and_admits_only_its_token(run):
    report = json.loads(run.stdout)
    assert report["address"].startswith("127.0.0.1:")
    assert report["joins"]["token file"][0] == 0
    for without in ("no token", "turned off"):
        status, printed, said = report["joins"][without]
        assert (status, printed) == (1, "")
        assert "cannot join Ray" in said and "token" in said


def test_sigterm_to_the_whole_job_reaches_the_programs_own_handler_and_ends_no_role(run):
    assert json.loads(run.stdout)["survived"]


def test_a_private_ray_leaves_nothing_behind(run):
    report = json.loads(run.stdout)
    assert report["environment kept"]
    assert not Path(report["sockets"]).parents[3].exists()


@needs("ray")
def test_the_release_past_the_extras_cap_starts_no_private_ray(monkeypatch):
    (requirement,) = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]["ray"]
    monkeypatch.setattr("importlib.metadata.version", lambda _: requirement.partition("<")[2] + ".0")
    with pytest.raises(RunError, match="known to stay on this machine only with"):
        open_engine("ray")
