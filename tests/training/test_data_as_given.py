"""`train` with its defaults on users' other files: shuffled, partly unscored, or in the run's own folder."""

import json

import numpy as np
import pytest

import datapipe as dp

pytestmark = pytest.mark.filterwarnings("default::datapipe.errors.DataWarning")
SMALL = ("--hidden=2", "--steps=2", "--match=none", "--threads=1")


@pytest.fixture
def train(command, tmp_path):
    def run(*arguments):
        status, out, err = command("train", *arguments, *SMALL, "--out", tmp_path / "run", "--json")
        assert status == 0, err
        return json.loads(out), err

    return run


@pytest.fixture
def shuffled(tmp_path, positions):
    dp.write(tmp_path / "shuffled.bullet", positions[np.random.default_rng(0).permutation(20_000)])
    return tmp_path / "shuffled.bullet"


def test_bulletformat_in_the_order_of_its_games_has_a_holdout_and_a_best_checkpoint(train, tmp_path, positions):
    dp.write(tmp_path / "games.bullet", positions[:20_000])
    report, _ = train(tmp_path / "games.bullet")
    assert report["holdout"] == "by game" and report["holdout_rows"] > 0 and "best" in report["files"]


def test_of_shuffled_rows_nothing_is_held_out_and_no_checkpoint_is_called_the_best(train, shuffled, tmp_path):
    report, err = train(shuffled)
    assert (report["holdout"], report["holdout_rows"], report["best_step"]) == (None, 0, None)
    assert "shuffled.bullet is shuffled" in err and "--validation" in err and "best" not in report["files"]
    assert dp.Stream.load(tmp_path / "run/recipe.toml").holdout == 0


def test_a_holdout_that_is_asked_for_splits_shuffled_rows_by_position_and_stays_on_resuming(train, shuffled):
    for options in (["--holdout=0.05"], ["--resume"]):
        report, err = train(shuffled, *options)
        assert (report["holdout"], report["best_step"]) == ("by position", None) and report["holdout_rows"] > 0
        assert "by position" in err and "best" not in report["files"]


def test_a_validation_set_picks_the_best_checkpoint_for_shuffled_rows(train, shuffled, tmp_path, positions):
    dp.write(tmp_path / "other.bullet", positions[-500:])
    report, err = train(shuffled, "--validation", tmp_path / "other.bullet")
    assert "best" in report["files"] and "--validation" not in err.replace("To compare, use --validation", "")


def test_a_later_file_without_scores_is_named_once_and_trained_on(train, tmp_path, positions):
    (tmp_path / "data").mkdir()
    dp.write(tmp_path / "data/a.binpack", positions[:30_000])
    dp.write(tmp_path / "data/z.epd", positions[-2000:].replace(score=np.nan))
    _, err = train(tmp_path / "data")
    assert err.count("z.epd") == 1 and not dp.Stream.load(tmp_path / "run/recipe.toml").skip.unscored

    dp.write(tmp_path / "data/z.epd", positions[-2000:].replace(score=np.nan, result=np.nan))
    report, err = train(tmp_path / "data", "--force")
    assert err.count("z.epd") == 1 and [file["lacks"] for file in report["unusable_files"]] == ["score"]


@pytest.mark.parametrize(
    "options", [("--recipe", "run/recipe.toml", "--seed=1"), ("--init", "run"), ("--init", "run/best.safetensors")]
)
def test_force_replaces_no_input(train, command, tmp_path, clients, monkeypatch, options):
    monkeypatch.chdir(tmp_path)
    train(clients[0])
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    status, _, err = command("train", clients[0], *options, *SMALL, "--out", "run", "--force")
    assert (status, "is also an input" in err) == (2, True)
    assert {path: path.read_bytes() for path in before} == before
