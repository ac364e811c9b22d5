"""A chain of the trainer's jobs: fresh seeds, validation, and the callback."""

import itertools
import json
import re
import shutil
import types

import pytest
import torch
from torch.utils.data import DataLoader

import datapipe as dp
import datapipe.nnue_pytorch as data_loader

ALL_OFF = data_loader.DataloaderSkipConfig(filtered=False, wld_filtered=False, soft_early_fen_skipping=0)

pytestmark = pytest.mark.filterwarnings("ignore:.*fewer chunks")


@pytest.fixture(autouse=True)
def no_seed(monkeypatch):
    monkeypatch.delenv("DATAPIPE_SEED", raising=False)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two files of 6,000 and 5,000 positions, which their scores tell apart."""
    positions, folder = next(iter(dp.read(dp.sample_path()))), tmp_path_factory.mktemp("jobs")
    dp.write(folder / "a.binpack", [positions[:6000].replace(score=range(1, 6001))])
    dp.write(folder / "b.binpack", [positions[:5000].replace(score=range(6001, 11001))])
    return folder / "a.binpack", folder / "b.binpack"


class Job:
    """One rank, with its loaders made as in the trainer's make_data_loaders."""

    def __init__(self, path, validation_path=None, *, rank=0, world_size=1, seed=None):
        options = {"config": ALL_OFF, "ddp_config": data_loader.DataloaderDDPConfig(rank, world_size), "seed": seed}
        endless = data_loader.SparseBatchDataset("Chess768", [path], 100, **options)
        self.train = DataLoader(data_loader.FixedNumBatchesDataset(endless, 3), batch_size=None)
        if validation_path:
            endless = data_loader.SparseBatchDataset("Chess768", [validation_path], 100, **options)
        self.val = DataLoader(data_loader.FixedNumBatchesDataset(endless, 3), batch_size=None)
        self.trainer = types.SimpleNamespace(rank=rank, world_size=world_size, num_training_batches=3)
        self.callback = data_loader.DataState(self.train, self.val)

    def epoch(self):
        return scores(self.train), scores(self.val)

    def save(self):
        self.callback.on_train_epoch_end(self.trainer)
        self.callback.on_save_checkpoint(self.trainer, checkpoint := {"global_step": 3})
        return json.loads(json.dumps(checkpoint))

    def load(self, checkpoint):
        self.callback.on_load_checkpoint(self.trainer, checkpoint)
        return self


def scores(batches):
    return [int(score) for batch in batches for score in batch[5].flatten()]


def overlap(one, other):
    return len(set(one) & set(other)) / len(one)


def lines(capsys):
    return [line for line in capsys.readouterr().err.splitlines() if "compiling" not in line]


@pytest.mark.parametrize("own_validation", [False, True])
def test_each_start_draws_a_seed_and_prints_it_once_and_that_seed_repeats_it(
    files, monkeypatch, capsys, own_validation
):
    paths = files if own_validation else files[:1]
    first = Job(*paths)
    epochs = first.epoch(), first.epoch()
    [line] = lines(capsys)
    assert overlap(epochs[0][0], Job(*paths).epoch()[0]) < 0.15
    assert lines(capsys) != [line]

    monkeypatch.setenv("DATAPIPE_SEED", re.search(r"DATAPIPE_SEED=(\d+)", line)[1])
    again = Job(*paths)
    assert (again.epoch(), again.epoch()) == epochs
    assert not lines(capsys)


def test_ranks_are_disjoint_whatever_they_drew_and_their_printed_seeds_repeat_them(files, monkeypatch, capsys):
    def one_pass(rank):
        ranks = data_loader.DataloaderDDPConfig(rank, 3)
        return scores(data_loader.SparseBatchProvider("Chess768", files, 1000, False, 1, ALL_OFF, ranks))

    shares = [one_pass(rank) for rank in range(3)]
    assert sorted(itertools.chain(*shares)) == list(range(1, 11001))
    seeds = [re.search(r"the seed (\d+)", line)[1] for line in lines(capsys)]
    assert len(set(seeds)) == 3
    monkeypatch.setenv("DATAPIPE_SEED", ",".join(seeds))
    assert [one_pass(rank) for rank in range(3)] == shares
    monkeypatch.setenv("DATAPIPE_SEED", "1,2")
    with pytest.raises(ValueError, match="2 seeds for a world size of 3"):
        one_pass(0)


@pytest.mark.parametrize("own_validation", [False, True])
@pytest.mark.parametrize("seeded_by", ["nothing", "argument", "environment"])
def test_validation_on_the_training_files_gets_other_batches(files, monkeypatch, own_validation, seeded_by):
    if seeded_by == "environment":
        monkeypatch.setenv("DATAPIPE_SEED", "0")
    job = Job(files[0], files[0] if own_validation else None, seed=0 if seeded_by == "argument" else None)
    assert overlap(*job.epoch()) < 0.15


@pytest.mark.parametrize("own_validation", [False, True])
@pytest.mark.parametrize("epochs_before", [0, 1])
def test_the_callback_resumes_training_and_validation_exactly(files, capsys, own_validation, epochs_before):
    """A checkpoint comes before its epoch's validation, so validation may not have begun."""
    paths = files if own_validation else files[:1]
    first = Job(*paths)
    for _ in range(epochs_before):
        first.epoch()
    scores(first.train)
    checkpoint, wanted = first.save(), first.epoch()
    capsys.readouterr()
    assert Job(*paths).load(checkpoint).epoch() == wanted
    assert not lines(capsys)


def test_the_callback_may_stand_after_the_one_that_saves(files):
    first = Job(files[0])
    first.callback.on_train_start(first.trainer)
    for number, batch in enumerate(first.train):
        first.callback.on_train_batch_end(first.trainer, batch, number, {})
    first.callback.on_save_checkpoint(first.trainer, checkpoint := {})
    assert Job(files[0]).load(checkpoint).epoch() == first.epoch()


def test_each_rank_resumes_from_the_checkpoint_of_rank_0(files, monkeypatch):
    jobs = [Job(files[0], rank=rank, world_size=2) for rank in range(2)]
    for job in jobs:
        job.epoch()

    def gather(states, _):
        states[:] = [[loader.dataset.state_dict() for loader in (job.train, job.val)] for job in jobs]

    monkeypatch.setattr(torch.distributed, "all_gather_object", gather)
    checkpoint = jobs[0].save()
    for rank, job in enumerate(jobs):
        assert Job(files[0], rank=rank, world_size=2).load(checkpoint).epoch() == job.epoch()


@pytest.mark.parametrize("seed", [None, 0])
@pytest.mark.parametrize("cause", ["without DataState", "ranks was 1 and is 2", "ranks was 2 and is 1", "had .* bytes"])
def test_a_checkpoint_that_does_not_fit_is_named_in_one_line_and_nothing_is_replayed(
    files, tmp_path, capsys, cause, seed
):
    path = shutil.copy(files[0], tmp_path)
    first = Job(path, seed=seed)
    rows, _ = first.epoch()
    checkpoint, ranks = first.save(), {}
    if cause == "without DataState":
        del checkpoint["data_states"]
    elif cause == "ranks was 1 and is 2":
        ranks = {"rank": 1, "world_size": 2}
    elif cause == "ranks was 2 and is 1":
        checkpoint["data_states"] *= 2
    else:
        dp.write(path, next(iter(dp.read(files[0])))[:5990])
    capsys.readouterr()

    second = Job(path, seed=seed, **ranks).load(checkpoint)
    [line] = lines(capsys)
    assert re.search(cause, line)
    training, validation = second.epoch()
    assert overlap(training, rows) < 0.25 and overlap(training, validation) < 0.25
    assert len(lines(capsys)) == (seed is None)


def test_training_resumes_when_only_the_validation_files_have_changed(files, capsys):
    first = Job(*files)
    first.epoch()
    checkpoint = first.save()
    capsys.readouterr()
    training, validation = Job(files[0], files[0]).load(checkpoint).epoch()
    assert "its validation data afresh" in lines(capsys)[0]
    assert training == scores(first.train)
    assert max(validation) <= 6000 and overlap(training, validation) < 0.15


def test_the_callback_takes_no_validation_and_refuses_other_loaders(files):
    job = Job(files[0])
    job.callback = data_loader.DataState(job.train, None)
    scores(job.train)
    assert scores(Job(files[0]).load(job.save()).train) == scores(job.train)
    with pytest.raises(TypeError, match=r"not of builtins\.range"):
        data_loader.DataState(DataLoader(range(3)), None)
