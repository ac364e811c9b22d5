"""`datapipe compare`."""

import json
import math
from pathlib import Path
from unittest import mock

import pytest

import datapipe as dp
from datapipe.jobs.compare import work

pytestmark = pytest.mark.filterwarnings("always::datapipe.errors.DataWarning")

TINY = "--steps", 3, "--batch-size", 64, "--hidden", 4, "--games", 4, "--nodes", 1, "--seeds", 2


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    positions = next(dp.read(dp.sample_path()))
    dp.write("games.binpack", positions[:30_000])
    dp.write("judge.binpack", positions[31_000:35_000])
    dp.Stream("games.binpack", match=None).save("plain.toml")
    return tmp_path


@pytest.fixture
def compare(command):
    def run(*arguments):
        status, out, error = command("compare", "--judge", "judge.binpack", "--json", *arguments)
        assert status == 0, error
        return json.loads(out)["recipes"], error

    return run


def test_scores_from_the_wrong_side_lose_clearly(compare, command):
    dp.Stream(dp.Source("games.binpack", score_scale=-1), match=None, batch_size=7, perspective="mover").save(
        "wrong.toml"
    )
    options = (
        "plain.toml",
        "wrong.toml",
        "--steps",
        200,
        "--batch-size",
        256,
        "--hidden",
        16,
        "--games",
        24,
        "--nodes",
        50,
    )
    (plain, wrong), warnings = compare(*options)
    assert "warning" not in warnings
    assert (plain["recipe"], plain["elo"], plain["elo_error"], len(plain["seeds"])) == ("plain.toml", 0, 0, 3)
    assert math.isfinite(wrong["elo"]) and wrong["elo"] + wrong["elo_error"] < 0
    assert wrong["loss"] > 2 * plain["loss"]
    assert len({seed["loss"] for seed in plain["seeds"]}) == 3
    assert Path("comparison/comparison.png").read_bytes().startswith(b"\x89PNG")

    with dp.Stream.load("plain.toml").open(epochs=1) as batches:
        kept = sum(map(len, batches))
    assert plain["read"] == pytest.approx(200 * 256 * 30_000 / kept, rel=0.05)
    rules = "default,result_mismatch=off,opening=off"
    judged = command("evaluate", wrong["seeds"][0]["network"], "judge.binpack", "--skip", rules, "--json")[1]
    assert json.loads(judged)["loss"] == pytest.approx(wrong["seeds"][0]["loss"])
    assert (
        "wrong.toml is weaker than plain.toml; its loss is higher."
        in command("compare", *options, "--judge", "judge.binpack")[1]
    )


def test_it_goes_on_after_an_interruption_and_never_takes_stale_work(compare, command):
    dp.Stream("games.binpack", match=None, seed=1).save("reseeded.toml")
    options = "plain.toml", "reseeded.toml", *TINY
    whole, _ = compare(*options, "--out", "whole")
    assert "within the noise" in whole[1]["verdict"]
    assert whole[0]["loss"] != whole[1]["loss"]

    with mock.patch.object(work, "load_checkpoint", side_effect=KeyboardInterrupt):
        assert command("compare", *options, "--judge", "judge.binpack")[0] == 130
    with mock.patch.object(work, "play_pairs", side_effect=KeyboardInterrupt):
        assert command("compare", *options, "--judge", "judge.binpack")[0] == 130
    with mock.patch.object(work, "train", wraps=work.train) as train:
        assert json.dumps(compare(*options)[0]).replace("comparison", "whole") == json.dumps(whole)
        assert train.call_count == 1
        compare("plain.toml", *TINY, "--where", "ply > 30")
        assert train.call_count == 3
        dp.write("games.binpack", next(dp.read(dp.sample_path()))[:20_000])
        compare("plain.toml", *TINY)
        assert train.call_count == 5


def test_it_warns_when_a_recipe_has_the_judges_games_in_another_file(compare):
    dp.write("copy.bin", dp.read("judge.binpack"))
    dp.Stream(["games.binpack", "copy.bin"], match=None).save("leaky.toml")
    (plain, leaky), warnings = compare("plain.toml", "leaky.toml", *TINY, "--king-buckets", "0,1," * 15 + "0,1")
    assert "leaky.toml: the judge's games are also in this recipe's data" in warnings
    assert "plain.toml" not in warnings
    assert (plain["judge_overlap"], leaky["judge_overlap"]) == (0, 1)


def test_mistakes_show_before_any_training(command):
    dp.Stream("missing.binpack").save("missing.toml")
    for arguments, status, message in [
        (["missing.toml"], 1, "missing.binpack"),
        (["--features", "HalfKAv2_hm"], 2, "games need Chess768 or king buckets"),
        (["--seeds", 1], 2, "seeds: must be"),
        (["--plot", "plot.doc"], 2, "must end in"),
    ]:
        found, _, error = command("compare", "plain.toml", *arguments, "--judge", "judge.binpack")
        assert (found, message in error) == (status, True), error
    assert not Path("comparison").exists()


def test_the_matching_experiments_recipes_load_and_differ():
    recipes = [dp.Stream.load(path) for path in Path(__file__).parents[2].glob("examples/matching/*.toml")]
    assert len(set(recipes)) == 10
