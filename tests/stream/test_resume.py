import dataclasses
import glob
import itertools
import json
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import datapipe as dp
from datapipe.files.file import DataFile
from tests.stream.common import digest, run

FIXTURES = Path(__file__).parents[1] / "fixtures"


def state_after(stream, count, **options):
    with stream.open(**options) as batches:
        for _ in range(count):
            next(batches)
        return json.loads(json.dumps(batches.state()))


@pytest.fixture(scope="module")
def recipes(parts, sample, tmp_path_factory):
    packed = tmp_path_factory.mktemp("packed") / "a.plain.zst"
    dp.write(packed, sample[:70_000])
    files = sorted(glob.glob(parts))
    for pieces in range(3, 33):
        dp.write(packed.with_name(f"{pieces:02}.binpack"), sample[sample.piece_count == pieces])
    stages = [
        {"rows": 27_000},
        {"rows": 50_001, "weights": [1, 1], "where": "ply > 30", "match": None},
        {"paths": [parts, files[0]], "match": dp.Match(key="result", target="uniform")},
    ]
    return {
        "default": (dp.Stream(parts), {}),
        "unmatched": (dp.Stream(parts, match=None), {}),
        "by file": (dp.Stream(parts, skip=dp.Skip(random=3), match=dp.Match(mix="nnue-pytorch")), {}),
        "weighed": (dp.Stream(parts, match=dp.Match(mode="weigh")), {}),
        "joint": (dp.Stream(parts, match=dp.Match(key=("phase", "result"), target="uniform", tolerance=0.2)), {}),
        "mixed": (dp.Stream({parts: 3, files[0]: 1, packed: 0.5}), {}),
        "compressed": (dp.Stream([*files[:9], packed]), {}),
        "sorted": (dp.Stream(packed.with_name("*.binpack")), {}),
        "rank": (dp.Stream(parts), {"rank": 1, "world_size": 2}),
        "shared rank": (dp.Stream(dp.sample_path(), holdout=0.1), {"rank": 2, "world_size": 3}),
        "stages": (dp.Stream({parts: 3, packed: 1}, stages=stages), {}),
    }


@pytest.mark.filterwarnings("ignore:.*(fewer chunks|times in an epoch|limits the yield)")
@pytest.mark.parametrize(
    "name",
    "default,unmatched,by file,weighed,joint,mixed,compressed,sorted,rank,shared rank,stages".split(","),  # noqa: SIM905
)
def test_a_state_goes_on_with_the_batches_that_would_have_come(recipes, name):
    stream, options = recipes[name]
    stream = dataclasses.replace(stream, batch_size=9000, shuffle_rows=25_000)
    with stream.open(threads=2, epochs=2, **options) as batches:
        states, digests, reports = [batches.state()], [], [None]
        for batch in batches:
            digests.append(digest(batch))
            states.append(json.loads(json.dumps(batches.state(), allow_nan=False)))
            reports.append(batches.report())
        last = batches.report()
    for count in (0, *random.Random(name).sample(range(1, len(digests)), 4), len(digests)):
        with stream.open(threads=1 + count % 4, epochs=2, state=states[count], **options) as batches:
            assert batches.state() == states[count]
            assert count == 0 or batches.report() == reports[count]
            assert [digest(batch) for batch in batches] == digests[count:]
            assert batches.report() == last


def test_a_state_opens_in_another_process_with_the_files_moved(tmp_path):
    stream = dp.Stream(dp.sample_path())
    (tmp_path / "state.json").write_text(json.dumps(state_after(stream, 30)))
    shutil.copy(dp.sample_path(), tmp_path / "moved.binpack")
    script = (
        "import json, sys, datapipe as dp; from tests.stream.common import digest\n"
        "print(digest(next(dp.Stream(sys.argv[1]).open(state=json.load(open(sys.argv[2]))))))"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script, tmp_path / "moved.binpack", tmp_path / "state.json"]
    )
    with stream.open() as batches:
        assert printed.decode().strip() == digest(next(itertools.islice(batches, 30, None)))


def test_resuming_far_in_reads_only_what_lies_ahead(parts, small_windows, monkeypatch):
    stream = dp.Stream(parts, batch_size=5000, features=None)
    state, loaded, load = state_after(stream, 170), [], DataFile.load
    monkeypatch.setattr(DataFile, "load", lambda file, index: loaded.append(index) or load(file, index))
    state_after(stream, 1, threads=1, state=state)
    assert state["epoch"] >= 4 and 0 < len(loaded) < 4 * 40


def test_another_stream_is_refused_with_the_difference(tmp_path):
    stream = dp.Stream(dp.sample_path())
    state, whole = state_after(stream, 2), dp.sample_path().read_bytes()
    (tmp_path / "longer.binpack").write_bytes(whole * 2)
    (tmp_path / "changed.binpack").write_bytes(whole[:-1] + bytes([whole[-1] ^ 128]))
    for change, words in (
        ({"seed": 5}, "seed was 0 and is 5"),
        ({"shuffle_rows": 99_000}, "shuffle_rows"),
        ({"batch_size": 8}, "batch_size"),
        ({"skip": dp.Skip(capture=False)}, "skip.capture"),
        ({"where": "ply > 3"}, "where was None"),
        ({"stages": [{"rows": 5}, {}]}, "stages' rows"),
        ({"match": None}, "match was True"),
        ({"match": dp.Match(target=lambda pieces: pieces)}, "match.target"),
        ({"paths": [dp.sample_path()] * 2}, "1 files and there are 2"),
        ({"paths": tmp_path / "longer.binpack"}, "longer.binpack, had"),
        ({"paths": tmp_path / "changed.binpack"}, "other content"),
    ):
        with pytest.raises(ValueError, match=words):
            dataclasses.replace(stream, **change).open(state=state)
    with pytest.raises(ValueError, match="world_size was 1 and is 2"):
        stream.open(state=state, world_size=2)


def test_a_damaged_or_later_state_is_refused():
    stream = dp.Stream(dp.sample_path())
    state = state_after(stream, 2)
    for change, words in (
        ({"version": 4}, "later version"),
        ({"version": None}, "not a state"),
        ({"offset": -1}, "damaged"),
        ({"offset": 10**9}, "past the end"),
        ({"window": {}}, "damaged"),
        ({"window": state["window"] | {"taken": [1] * 99}}, "damaged"),
        ({"counters": state["counters"] | {"distinct": "many"}}, "damaged"),
    ):
        with pytest.raises(ValueError, match=words):
            state_after(stream, 1, state=state | change)


def test_a_state_of_the_first_plan_resumes_at_the_start_of_its_epoch(parts, small_windows):
    stream = dp.Stream(parts, features=None)
    state = state_after(stream, 18) | {"plan": 1, "window": "in a layout of its own"}
    with pytest.warns(dp.DataWarning, match="start of epoch 1"):
        resumed = run(stream, epochs=2, state=state)[0]
    assert resumed.fens()[:500] == run(stream, epochs=2)[0][len(run(stream)[0]) :][:500].fens()


def test_counters_go_past_32_bits():
    stream = dp.Stream(dp.sample_path(), features=None)
    state = state_after(stream, 0)
    state["counters"]["source_read"], state["epoch"], state["window"]["rounds"] = [1 << 40], 1 << 33, [1 << 33]
    assert run(stream, epochs=(1 << 33) + 1, state=state)[1]["read"] == (1 << 40) + 400_092


def test_the_state_of_version_1_resumes_at_the_start_of_its_epoch_with_its_counters():
    state = json.loads((FIXTURES / "stream-state-v1.json").read_text())["state"]
    stream = dp.Stream([dp.sample_path()] * 12)
    with pytest.warns(dp.DataWarning, match=f"start of epoch {state['epoch']}"), stream.open(state=state) as batches:
        report = batches.report()
        assert len(next(batches).score) == stream.batch_size
    assert report["read"] == sum(state["counters"]["source_read"]) > 0
    assert report["skipped"]["capture"] == state["counters"]["skipped"][4] > 0


def test_the_state_of_version_2_keeps_its_place_with_one_warning():
    state = json.loads((FIXTURES / "stream-state-v2.json").read_text())["state"]
    stream = dp.Stream([dp.sample_path()] * 12)
    with pytest.warns(dp.DataWarning, match="rows earlier") as warned:
        rest, report = run(stream, state=state)
    whole, whole_report = run(stream)
    passed = sum(state["counters"]["source_delivered"])
    assert len(warned) == 1 and passed > 500_000
    assert len(rest) == pytest.approx(len(whole) - passed, rel=0.02)
    # Each file has been read exactly once: partly by the release that wrote the state, and partly now.
    assert report["read"] == whole_report["read"]
    assert report["skipped"]["capture"] == whole_report["skipped"]["capture"]


def test_the_state_of_version_3_resumes_with_the_batch_that_it_did():
    saved = json.loads((FIXTURES / "stream-state-v3.json").read_text())
    assert saved["state"]["counters"]["by_file"]
    stream = dp.Stream([dp.sample_path()] * 12, match=dp.Match(mix="nnue-pytorch"))
    with stream.open(state=saved["state"]) as batches:
        assert digest(next(batches)) == saved["next batch"]
