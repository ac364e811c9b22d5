import copy
import dataclasses
import gc
import itertools
import json
import os
import pickle
import re
import runpy
import subprocess
import sys
import tempfile
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

import datapipe as dp
from datapipe.torch import Dataset, MoverTensorBatch, TensorBatch
from tests.features.own_sets import PAWN_FILES
from tests.platforms import needs_gloo

ROOT = Path(__file__).parents[2]
STREAM = dp.Stream(dp.sample_path(), batch_size=512, seed=5)

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*multi-threaded, use of fork")


def prints(batches, count=None):
    return [np.asarray(batch.white).tobytes() for batch in itertools.islice(batches, count)]


@pytest.fixture(scope="module")
def expected():
    with STREAM.open() as batches:
        return prints(batches, 160)


def loader(dataset, workers, **options):
    return DataLoader(dataset, batch_size=None, num_workers=workers, **options)


def resumed(state, **options):
    dataset = Dataset(STREAM, **options)
    dataset.load_state_dict(json.loads(json.dumps(state)))
    return dataset


def test_tensors_are_the_streams_arrays_and_not_copies(monkeypatch):
    made, advance = [], dp.Batches.__next__
    monkeypatch.setattr(dp.Batches, "__next__", lambda batches: made.append(advance(batches)) or made[-1])
    tensors = next(iter(loader(Dataset(STREAM), 0)))
    for name in TensorBatch._fields:
        tensor, array = getattr(tensors, name).numpy(), getattr(made[0], name)
        assert (tensor.ctypes.data, tensor.dtype, tensor.shape) == (array.ctypes.data, array.dtype, array.shape)


@pytest.mark.parametrize(("workers", "device"), [(0, "cpu"), (1, None)])
def test_the_movers_view_of_users_inputs_is_a_tuple_of_its_own(workers, device):
    stream = dataclasses.replace(STREAM, features=[dp.KingBuckets(range(32)), PAWN_FILES], perspective="mover")
    with stream.open() as batches:
        batch = next(batches)
    tensors = next(iter(loader(Dataset(stream, device=device), workers)))
    assert type(tensors) is MoverTensorBatch
    assert tensors._fields == ("us", "them", *TensorBatch._fields[2:])
    for name, tensor in tensors._asdict().items():
        assert np.array_equal(tensor, getattr(batch, name))


@pytest.mark.parametrize(
    ("workers", "options"),
    [(0, {}), (1, {}), (3, {}), (2, {"persistent_workers": True})],
)
def test_passes_go_on_with_the_same_batches_for_any_workers(expected, workers, options):
    passes = loader(Dataset(STREAM, steps=7), workers, **options)
    assert len(passes) == 7
    assert [prints(passes) for _ in range(3)] == [expected[0:7], expected[7:14], expected[14:21]]


def test_a_spawned_worker_goes_on_from_this_process_and_back(expected):
    dataset = Dataset(STREAM, steps=4)
    passes = loader(dataset, 0), loader(dataset, 1, multiprocessing_context="spawn"), loader(dataset, 0)
    assert [batch for one in passes for batch in prints(one)] == expected[:12]


@pytest.mark.parametrize("device", [None, "cpu"])
@pytest.mark.parametrize("taken", [0, 1, 9, 10])
def test_state_counts_only_batches_handed_over(expected, device, taken):
    dataset = Dataset(STREAM, steps=10, device=device)
    running = iter(dataset)
    assert prints(running, taken) == expected[:taken]
    again = resumed(dataset.state_dict(), steps=10, device=device)
    end = 20 if taken == 10 else 10
    assert prints(again) == expected[taken:end]
    assert prints(again) == expected[end : end + 10]


def test_a_pass_after_one_that_was_broken_off_is_whole_and_loses_nothing(expected):
    dataset = Dataset(STREAM, steps=5, device="cpu")
    assert prints(dataset, 2) + prints(dataset) == expected[:7]


def test_workers_go_on_from_a_pass_that_was_left_open(expected):
    dataset = Dataset(STREAM, steps=3)
    peek = iter(dataset)
    assert prints(peek, 1) + prints(loader(dataset, 1)) + prints(loader(dataset, 1)) == expected[:7]


def test_a_pass_that_was_overtaken_does_not_repeat_batches():
    dataset = Dataset(STREAM)
    first, second = iter(dataset), iter(dataset)
    next(first), next(second)
    with pytest.raises(RuntimeError, match="a later pass"):
        next(first)


@pytest.mark.parametrize("taken", [3, 63, 130, 140])
def test_state_with_workers_is_exact_given_the_loops_count(expected, taken):
    dataset = Dataset(STREAM, steps=140)
    running = iter(loader(dataset, 2))
    prints(running, taken)
    with pytest.raises(RuntimeError, match="taken=n"):
        dataset.state_dict()
    with pytest.raises(ValueError, match="does not fit"):
        dataset.state_dict(taken=150)
    state = dataset.state_dict(taken=taken)
    assert prints(loader(resumed(state, steps=140), 2), 5) == expected[taken : taken + 5]


def test_a_resumed_pass_with_workers_can_be_stopped_again(expected):
    first = Dataset(STREAM, steps=12)
    prints(first, 4)
    second = resumed(first.state_dict(), steps=12)
    prints(loader(second, 2), 3)
    assert prints(resumed(second.state_dict(taken=3), steps=12)) == expected[7:12]


def test_a_loaded_state_reaches_persistent_workers(expected):
    dataset = Dataset(STREAM, steps=3)
    start, passes = dataset.state_dict(), loader(dataset, 2, persistent_workers=True)
    prints(passes)
    dataset.load_state_dict(start)
    assert prints(passes) == expected[:3]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda dataset: pickle.loads(pickle.dumps(dataset))])
def test_a_copy_goes_on_by_itself(expected, duplicate):
    dataset = Dataset(STREAM, steps=3)
    prints(loader(dataset, 1))
    other = duplicate(dataset)
    assert prints(loader(other, 1)) == prints(loader(dataset, 1)) == expected[3:6]


def test_no_thread_or_file_is_left_behind(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    before = set(threading.enumerate())
    prints(Dataset(STREAM, device="cpu"), 2)
    for thread in set(threading.enumerate()) - before:
        thread.join(30)
        assert not thread.is_alive()
    dataset = Dataset(STREAM, steps=2)
    prints(loader(dataset, 1))
    assert list(tmp_path.glob("datapipe-*"))
    del dataset
    gc.collect()
    assert not list(tmp_path.glob("datapipe-*"))


def test_a_program_may_end_in_the_midst_of_a_pass():
    code = (
        "import datapipe as dp; from datapipe.torch import Dataset; stream = dp.Stream(dp.sample_path());"
        "passes = [iter(Dataset(stream, device=device)) for device in (None, 'cpu')]; list(map(next, passes))"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert (done.returncode, [line for line in done.stderr.splitlines() if "compiling" not in line]) == (0, [])


def test_batches_arrive_on_the_device():
    assert {tensor.device.type for tensor in next(iter(Dataset(STREAM, device="meta")))} == {"meta"}


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_batches_arrive_whole_on_a_gpu(expected):
    batches = [TensorBatch(*(tensor.cpu() for tensor in batch)) for batch in Dataset(STREAM, steps=20, device="cuda")]
    assert prints(batches) == expected[:20]


@pytest.mark.parametrize(("workers", "device"), [(0, "cpu"), (1, None)])
def test_bad_data_reaches_the_training_loop(data, workers, device):
    dataset = Dataset(dp.Stream(data / "cases/truncated.binpack"), device=device)
    with pytest.raises(dp.DataError, match=r"truncated\.binpack"):
        next(iter(loader(dataset, workers)))


def test_wrong_uses_are_refused_by_name():
    with pytest.raises(ValueError, match="steps"):
        Dataset(STREAM, steps=0)
    with pytest.raises(TypeError, match=r"dp\.Stream"):
        Dataset("data.binpack")
    with pytest.raises(ValueError, match="num_workers=0"):
        next(iter(loader(Dataset(STREAM, device="cpu"), 1)))
    with pytest.raises(ValueError, match="later version"):
        resumed({"version": 2})
    with STREAM.open() as batches, pytest.raises(ValueError, match="not a state from Dataset"):
        resumed(batches.state())
    other = Dataset(dp.Stream(dp.sample_path(), batch_size=512, seed=6), steps=1)
    prints(other)
    with pytest.raises(ValueError, match="seed was 6 and is 5"):
        prints(resumed(other.state_dict()), 1)


def test_a_state_of_version_1_still_resumes():
    stream = dp.Stream(ROOT / "tests/fixtures/three-positions.plain", batch_size=2, skip=None, match=None)
    dataset = Dataset(stream, steps=3)
    dataset.load_state_dict(json.loads((ROOT / "tests/fixtures/dataset-state-v1.json").read_text()))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", dp.DataWarning)  # A later plan resumes at the start of the epoch.
        assert len(prints(dataset)) == 2


@needs_gloo
@pytest.mark.filterwarnings("ignore:the data has fewer chunks")
def test_two_gloo_ranks_stop_and_resume_in_step(tmp_path):
    def run(name, *arguments):
        script = [sys.executable, Path(__file__).with_name("gloo_rank.py"), tmp_path, name]
        environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
        environment["PYTHONPATH"] = str(ROOT)
        ranks = [subprocess.Popen([*script, str(rank), *arguments], env=environment) for rank in range(2)]
        try:
            assert [rank.wait(300) for rank in ranks] == [0, 0]
        finally:
            for rank in ranks:
                rank.kill()
        return [torch.load(tmp_path / f"{name}-{rank}.pt") for rank in range(2)]

    stopped, finished = run("stopped"), run("finished", "stopped")
    for rank in range(2):
        with STREAM.open(rank=rank, world_size=2) as batches:
            assert [part.tolist() for part in stopped[rank]["scores"] + finished[rank]["scores"]] == [
                batch.score.tolist() for batch in itertools.islice(batches, 12)
            ]
    assert not torch.equal(stopped[0]["scores"][0], stopped[1]["scores"][0])
    assert torch.equal(finished[0]["model"]["weight"], finished[1]["model"]["weight"])


def test_the_example_learns(capsys):
    runpy.run_path(str(ROOT / "examples/train_small.py"))
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("module", ["torch", "nnue_pytorch"])
def test_without_pytorch_the_core_works_and_the_extra_is_named(module):
    code = f"import sys; sys.modules['torch'] = None; import datapipe.stream.iterator, datapipe.{module}"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, cwd=ROOT)
    assert 'pip install ".[torch]"' in done.stderr.splitlines()[-1]
