"""Games stay whole in a holdout and in a sample, in any format, for as long as the rows are in their order."""

import numpy as np
import pytest

import datapipe as dp
from tests.stream.common import run

ROWS = 60_000


@pytest.fixture(scope="module")
def numbered(sample, games):
    """The sample, with the number of each position's game as its score, which every format holds."""
    return sample.replace(score=np.repeat(np.arange(len(games)) + 1, [game.stop - game.start for game in games]))


def written(folder, positions, route):
    """A file in the last of some formats, which the positions have gone through in turn."""
    for suffix in route.split():
        path = folder / f"games.{suffix}"
        dp.write(path, positions)
        positions = dp.Positions.concatenate(dp.read(path))
    return path


def side(path, split):
    return run(dp.Stream(path, features=None, skip=None, match=None, holdout=0.2, split=split))[0]


def leak(held, trained):
    return np.isin(held.score, trained.score).mean()


@pytest.mark.parametrize("kept", [1, 0.04])
@pytest.mark.parametrize("route", ["bullet", "binpack", "marlin", "bullet binpack", "bullet fen", "bullet csv"])
def test_held_out_games_are_not_trained_on(numbered, tmp_path, route, kept):
    rows = numbered[np.random.default_rng(0).random(len(numbered)) < kept][:ROWS]
    path = written(tmp_path, rows, route)
    held, trained = side(path, "holdout"), side(path, "train")
    assert len(held) + len(trained) == len(rows) and len(held) / len(rows) == pytest.approx(0.2, abs=0.06)
    assert leak(held, trained) < 0.005


def test_real_games_in_bulletformat_stay_whole_though_some_change_their_result(reference, tmp_path):
    rows = dp.Positions.concatenate(dp.read(reference))
    rows = rows.replace(score=np.cumsum(np.diff(rows.ply, prepend=0) <= 0))
    path = written(tmp_path, rows[np.random.default_rng(0).random(len(rows)) < 0.2], "bullet")
    assert leak(side(path, "holdout"), side(path, "train")) < 0.05


def test_a_game_stays_whole_where_a_match_has_repeated_rows(numbered, tmp_path):
    copies = 1 + (np.random.default_rng(0).random(ROWS) < 0.1)
    path = written(tmp_path, numbered[np.arange(ROWS).repeat(copies)], "binpack")
    assert leak(side(path, "holdout"), side(path, "train")) == 0


@pytest.mark.parametrize("route", ["bullet", "bullet binpack"])
def test_convert_holds_out_the_games_that_a_stream_does_and_samples_whole_ones(numbered, tmp_path, command, route):
    path = written(tmp_path, numbered[:ROWS], route)
    assert command("convert", path, tmp_path / "out.bullet", "--holdout", 0.2)[0] == 0
    held = dp.Positions.concatenate(dp.read(tmp_path / "out.holdout.bullet"))
    assert sorted(held.score) == sorted(side(path, "holdout").score)
    assert command("convert", path, tmp_path / "some.bullet", "--sample", 0.2)[0] == 0
    some = dp.Positions.concatenate(dp.read(tmp_path / "some.bullet"))
    assert 0 < len(some) == pytest.approx(np.isin(numbered[:ROWS].score, some.score).sum(), rel=0.005)


@pytest.mark.parametrize("route", ["bullet", "binpack"])
def test_shuffled_rows_are_split_by_position(numbered, tmp_path, route):
    held = []
    for seed in range(2):
        path = written(tmp_path, numbered[np.random.default_rng(seed).permutation(10_000)], route)
        held.append(sorted(side(path, "holdout").fens()))
    assert held[0] == held[1] and len(held[0]) == pytest.approx(2000, rel=0.1)
    assert run(dp.Stream(path, features=None, match=None, holdout=0.2))[1]["holdout"] == "by position"
    assert dp.convert(path, tmp_path / "out.bullet", holdout=0.2)["holdout"] == "by position"
