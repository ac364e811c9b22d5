"""Ranks, mixing and the holdout."""

import glob
import shutil

import numpy as np
import pytest

import datapipe as dp
from tests.stream.common import gap, names, run, same_rows

pytestmark = pytest.mark.filterwarnings("ignore:.*(fewer chunks|times in an epoch)")


@pytest.fixture(scope="module")
def layouts(parts, sample, tmp_path_factory):
    packed = tmp_path_factory.mktemp("packed") / "a.bin.gz"
    dp.write(packed, sample)
    return {"one chunk": dp.sample_path(), "many files": parts, "compressed": packed}


@pytest.mark.parametrize("layout", ["one chunk", "many files", "compressed"])
@pytest.mark.parametrize("world_size", [2, 5])
def test_ranks_see_disjoint_data_that_together_is_everything(layouts, layout, world_size):
    stream = dp.Stream(layouts[layout], features=None, match=None)
    shares = [run(stream, rank=rank, world_size=world_size)[0] for rank in range(world_size)]
    everything = run(stream)[0]
    assert same_rows(dp.Positions.concatenate(shares), everything)
    assert min(map(len, shares)) > 0.7 * len(everything) / world_size


@pytest.mark.parametrize("layout", ["one chunk", "many files"])
def test_each_rank_is_on_target(layouts, layout, wanted):
    for rank in range(3):
        assert gap(run(dp.Stream(layouts[layout]), rank=rank, world_size=3)[0].piece_count, wanted) < 0.0102


def test_a_rank_without_a_game_ends_empty(sample, games, tmp_path):
    dp.write(tmp_path / "a.binpack", sample[games[0]])
    stream = dp.Stream(tmp_path / "a.binpack", skip=None, match=None)
    assert sorted(len(run(stream, rank=rank, world_size=3)[0]) for rank in range(3)) == [0, 0, games[0].stop]


@pytest.mark.parametrize("weights", [(3, 1), (1, 3), (30, 1)])
@pytest.mark.parametrize("layout", ["one chunk", "many files"])
def test_sources_are_read_in_their_proportions_whatever_their_sizes(sample, layouts, tmp_path, layout, weights):
    large, small = str(layouts[layout]), str(tmp_path / "small.plain")
    dp.write(small, sample[:30_000])
    stream = dp.Stream(dict(zip((large, small), weights, strict=True)), features=None, skip=None, match=None)
    delivered, report = run(stream)
    sources = report["sources"]
    assert sources[large]["read"] / sources[small]["read"] == pytest.approx(weights[0] / weights[1], rel=1e-3)
    assert sources[large]["read"] >= len(sample) and sources[small]["read"] >= 30_000
    assert sources[large]["delivered"] + sources[small]["delivered"] == len(delivered)


def test_the_holdout_splits_whole_games_and_is_stable(sample, games, parts, tmp_path):
    def split(paths, side, seed=0):
        return run(dp.Stream(paths, features=None, skip=None, match=None, holdout=0.2, split=side, seed=seed))[0]

    train, held = split(parts, "train"), split(parts, "holdout", seed=9)
    assert same_rows(dp.Positions.concatenate([train, held]), sample)
    assert len(held) / len(sample) == pytest.approx(0.2, abs=0.03)

    all_names = names(sample)
    unique, counts = np.unique(all_names, return_counts=True)
    in_one_game, is_held = np.isin(all_names, unique[counts == 1]), np.isin(all_names, names(held))
    assert all(len(set(is_held[game][in_one_game[game]])) <= 1 for game in games)

    assert np.isin(names(split(sorted(glob.glob(parts))[:7], "holdout")), names(held)).all()
    dp.write(tmp_path / "same.plain", sample)
    assert same_rows(split(tmp_path / "same.plain", "holdout"), held)


def test_the_holdout_of_a_binpack_is_counted_like_that_of_its_rows(reference, tmp_path):
    """The reference has games of several chains, and false zeros."""
    dp.write(tmp_path / "same.bin", dp.read(reference))
    options = {"features": None, "skip": dp.Skip(result_mismatch=False, opening=False), "match": None, "holdout": 0.3}
    for split in ("train", "holdout"):
        (packed, report), (rows, expected) = (
            run(dp.Stream(path, split=split, **options)) for path in (reference, tmp_path / "same.bin")
        )
        assert same_rows(packed, rows) and (report["read"], report["skipped"]) == (
            expected["read"],
            expected["skipped"],
        )


@pytest.mark.filterwarnings("ignore:the sources. scores differ")
def test_each_source_has_its_own_scale_filter_and_counts(sample, tmp_path):
    dp.write(tmp_path / "a.bin", sample[:9000])
    sources = [
        dp.Source(dp.sample_path(), score_scale=-0.5, where="ply < 50"),
        dp.Source(shutil.copy(dp.sample_path(), tmp_path / "b.binpack"), score_scale=2.08),
        dp.Source(tmp_path / "a.bin", where="score > 0"),
    ]
    delivered, report = run(dp.Stream(sources, features=None, skip=None, match=None, where="piece_count > 9"))
    expected = [dp.Positions.concatenate(dp.read(source)) for source in sources]
    expected = [positions[positions.piece_count > 9] for positions in expected]
    assert same_rows(delivered, dp.Positions.concatenate(expected))
    assert [counts["delivered"] for counts in report["sources"].values()] == list(map(len, expected))
    assert [counts["read"] for counts in report["sources"].values()] == [len(sample), len(sample), 9000]
    assert report["skipped"]["where"] == report["read"] - len(delivered)
