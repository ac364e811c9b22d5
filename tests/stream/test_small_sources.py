"""A small source or a small share stops no rank, and no holdout."""

import itertools

import numpy as np
import pytest

import datapipe as dp
from tests.stream.common import run

pytestmark = pytest.mark.filterwarnings("ignore:.*(fewer chunks|times in an epoch|limits the yield|of the target)")
PLAIN = {"features": None, "skip": None, "match": None}
MARK = 12345


@pytest.fixture(scope="module")
def folder(sample, games, tmp_path_factory):
    """A large file, and three games whose scores are all MARK."""
    folder = tmp_path_factory.mktemp("small")
    dp.write(folder / "large.binpack", sample[games[3].start : games[900].stop])
    for suffix in ("binpack", "bullet"):
        dp.write(folder / f"few.{suffix}", sample[: games[2].stop].replace(score=MARK))
    return folder


@pytest.mark.parametrize("suffix", ["binpack", "bullet"])
@pytest.mark.parametrize("weight", [0.005, 0.1, 0.5])
def test_every_rank_runs_and_the_weights_hold(folder, suffix, weight):
    stream = dp.Stream({folder / "large.binpack": 1 - weight, folder / f"few.{suffix}": weight}, **PLAIN)
    ranks = [run(stream, rank=rank, world_size=8, threads=1)[0] for rank in range(8)]
    scores = dp.Positions.concatenate(ranks).score
    assert all(map(len, ranks)) and np.mean(scores == MARK) == pytest.approx(weight, rel=0.1)


@pytest.mark.parametrize("world_size", [1, 8])
def test_the_holdout_goes_on_without_a_source_that_has_no_held_out_game(folder, world_size):
    options = {"holdout": 0.02, "split": "holdout", **PLAIN}
    stream = dp.Stream({folder / "large.binpack": 1, folder / "few.binpack": 1}, **options)
    held = [run(stream, rank=rank, world_size=world_size)[0] for rank in range(world_size)]
    assert {*dp.Positions.concatenate(held).fens()} == {*run(dp.Stream(folder / "large.binpack", **options))[0].fens()}


def test_a_source_that_is_held_out_whole_is_named(folder):
    stream = dp.Stream({folder / "large.binpack": 1, folder / "few.binpack": 1}, holdout=0.99, **PLAIN)
    with pytest.warns(dp.DataWarning, match=r"few\.binpack has no game that is not held out"):
        assert len(run(stream)[0])


@pytest.mark.parametrize("suffix", ["binpack", "bullet"])
@pytest.mark.parametrize("match", ["heavy", None])
def test_heavy_runs_on_every_rank_of_a_tiny_share(sample, tmp_path, suffix, match):
    dp.write(tmp_path / f"tiny.{suffix}", sample[: 80 if suffix == "bullet" else 600])
    stream = dp.Stream(tmp_path / f"tiny.{suffix}", features=None, skip="heavy", match=match, batch_size=8)
    for rank in range(8):
        run(stream, rank=rank, world_size=8, threads=1)
        with stream.open(rank=rank, world_size=8, threads=1) as batches:
            assert [len(batch) for batch in itertools.islice(batches, 2)] == [8, 8]


def test_rules_that_leave_nothing_of_a_tiny_share_are_still_an_error(folder):
    stream = dp.Stream(folder / "few.binpack", features=None, skip=dp.Skip(early_ply=999))
    with pytest.raises(dp.DataError, match="early_ply"), stream.open(rank=3, world_size=8) as batches:
        next(batches)
