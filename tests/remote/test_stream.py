import itertools
import json
import os

import pytest

import datapipe as dp
from tests.remote.helpers import OPTIONS, taken


@pytest.fixture
def path(tmp_path, encoded):
    (tmp_path / "a.binpack").write_bytes(encoded("binpack", 2 << 20))
    return tmp_path / "a.binpack"


def test_batches_and_states_are_those_of_the_local_file_and_hold_no_token(path, server):
    url = f"{server.url}/a.binpack?key=hush".replace("//", "//me:hush@")
    faults = itertools.cycle([None, 503, "cut", None, "short"])
    server.fault = lambda: next(faults)
    with dp.Stream(path, **OPTIONS).open(threads=1) as local, dp.Stream(url, **OPTIONS).open(threads=2) as remote:
        assert taken(remote, 3) == taken(local, 3)
        assert remote.state() == local.state()
        assert "hush" not in json.dumps([remote.state(), remote.report()])
        with dp.Stream(url, **OPTIONS).open(threads=2, state=local.state()) as resumed:
            assert taken(resumed, 3) == taken(local, 3)


@pytest.mark.parametrize("words", ["gave up", "changed during the run"])
def test_the_state_outlives_the_servers_failure(words, path, server, monkeypatch):
    monkeypatch.setenv("DATAPIPE_RETRY_SECONDS", "1")
    with dp.Stream(f"{server.url}/a.binpack", **OPTIONS).open(threads=2) as remote:
        count = len(taken(remote, 1))
        if words == "gave up":
            server.fault = lambda: 503
        else:
            os.utime(path, (1e9, 1e9))
        with pytest.raises(dp.DataError, match=words):
            for _ in itertools.islice(remote, 20_000):
                count += 1
        state = remote.state()
    with dp.Stream(path, **OPTIONS).open(threads=2) as local:
        taken(local, count)
        assert state == local.state()


def test_a_server_without_ranges_gives_one_epoch(path, server):
    server.fault, stream = lambda: "no ranges", dp.Stream(f"{server.url}/a.binpack", **OPTIONS)
    with pytest.raises(ValueError, match="can be read only once"):
        stream.open()
    with stream.open(epochs=1, threads=2) as batches:
        assert sum(len(batch.score) for batch in batches) == pytest.approx(sum(map(len, dp.read(path))), abs=4096)
