"""`datapipe compare`."""

import dataclasses
import json
import math
import re
from pathlib import Path

import pytest

import datapipe as dp
from datapipe.jobs.compare.sizes import Costs, Size, best_size
from datapipe.jobs.play.elo import Spread
from datapipe.training import load_network

pytestmark = pytest.mark.filterwarnings("always::datapipe.errors.DataWarning")

TINY = "--steps", 3, "--batch-size", 64, "--hidden", 4, "--games", 4, "--nodes", 1, "--seeds", 2
TINY_KEYWORDS = {flag[2:].replace("-", "_"): value for flag, value in zip(TINY[::2], TINY[1::2], strict=True)}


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


def test_scores_from_the_wrong_side_lose_clearly_and_early(compare, command):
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
        2000,
        "--nodes",
        50,
    )
    (plain, wrong), warnings = compare(*options)
    assert "warning" not in warnings
    assert (plain["recipe"], plain["elo"], plain["elo_error"], len(plain["seeds"])) == ("plain.toml", 0, 0, 3)
    assert math.isfinite(wrong["elo"]) and wrong["elo"] + wrong["elo_error"] < 0
    assert wrong["games"] <= 1000  # It was decided early.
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


def networks_in(folder="comparison"):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("run-*/network.bin")}


def interrupt(_):
    raise KeyboardInterrupt


def test_it_goes_on_after_an_interruption_and_prints_nothing(compare, capsys):
    dp.Stream("games.binpack", match=None, seed=1).save("reseeded.toml")
    recipes = "plain.toml", "reseeded.toml"
    whole, _ = compare(*recipes, *TINY, "--out", "whole")
    assert "within the noise" in whole[1]["verdict"]
    assert whole[0]["loss"] != whole[1]["loss"]

    with pytest.raises(KeyboardInterrupt):
        dp.compare(recipes, judge="judge.binpack", progress=interrupt, **TINY_KEYWORDS)
    trained, games = networks_in(), []
    resumed = dp.compare(recipes, judge="judge.binpack", progress=games.append, **TINY_KEYWORDS)["recipes"]
    assert json.dumps(resumed).replace("comparison", "whole") == json.dumps(whole)
    assert (networks_in(), sum(games), capsys.readouterr().out) == (trained, whole[1]["games"] - 2, "")


def test_work_is_reused_for_a_moved_file_and_not_after_a_label_in_its_middle_has_changed(compare):
    dp.write("games.bin", dp.read("games.binpack"))
    dp.Stream("games.bin", match=None).save("plain.toml")
    compare("plain.toml", *TINY)
    trained = networks_in()
    Path("games.bin").rename("moved.bin")
    dp.Stream("moved.bin", match=None).save("plain.toml")
    compare("plain.toml", *TINY)
    assert networks_in() == trained

    records = bytearray(Path("moved.bin").read_bytes())
    records[40 * 9_000 + 32] ^= 1  # The lowest bit of one score.
    Path("moved.bin").write_bytes(records)
    compare("plain.toml", *TINY)
    assert len(networks_in()) == 2 * len(trained)


def test_it_trains_with_the_users_settings_and_judges_by_them(compare):
    seen = set()
    for setting in (
        [],
        ["--where", "ply > 30"],
        ["--learning-rate", 0.1],
        ["--schedule", "constant"],
        ["--wdl", "0:0.75", "--scale", 200, "--buckets", 2],
    ):
        seed = compare("plain.toml", *TINY, *setting)[0][0]["seeds"][0]
        seen.add(Path(seed["network"]).read_bytes())
    description = load_network(seed["network"]).description
    assert (len(seen), description.buckets, description.scale) == (5, 2, 200)
    rules = "default,result_mismatch=off,opening=off"
    judged = dp.evaluate(seed["network"], "judge.binpack", skip=rules, wdl=0.75, scale=200)
    assert judged["loss"] == pytest.approx(seed["loss"])


def test_all_recipes_start_from_the_same_weights():
    recipes = dp.Stream("games.binpack", match=None), dp.Stream("games.binpack", match=None, seed=5)
    first, second = dp.compare(recipes, judge="judge.binpack", learning_rate=0, **TINY_KEYWORDS)["recipes"]
    weights = [[Path(seed["network"]).read_bytes() for seed in report["seeds"]] for report in (first, second)]
    assert weights[0] == weights[1] and weights[0][0] != weights[0][1]


def test_without_a_judge_every_recipe_holds_out_the_same_games():
    dp.write("copy.bin", dp.read("games.binpack"))
    recipes = dp.Stream("games.binpack", match=None), dp.Stream("copy.bin", match=None, seed=3, holdout=0.1)
    report = dp.compare(recipes, **TINY_KEYWORDS)

    def positions(stream):
        with dataclasses.replace(stream, skip=None).open(epochs=1) as batches:
            return {fen for batch in batches for fen in batch.positions[batch.piece_count < 29].fens()}

    runs = [Path(recipe["seeds"][0]["network"]).parent for recipe in report["recipes"]]
    first, second = (positions(dp.Stream.load(run / "recipe.toml")) for run in runs)
    held_out = dp.Stream("games.binpack", holdout=0.1, split="holdout", match=None)
    assert first == second and len(first & positions(held_out)) < 20
    skip = dp.Skip(result_mismatch=False, opening=False)
    judged = dp.evaluate(runs[1], recipe=dataclasses.replace(held_out, skip=skip))
    assert judged["positions"] == report["judge_positions"]
    assert judged["loss"] == pytest.approx(report["recipes"][1]["seeds"][0]["loss"])
    assert [recipe["judge_overlap"] for recipe in report["recipes"]] == [0, 0]


def test_at_equal_reading_a_choosier_recipe_gets_fewer_rows():
    recipes = dp.Stream("games.binpack", match=None), dp.Stream("games.binpack", match=None, where="ply > 70")
    plain, choosy = dp.compare(recipes, judge="judge.binpack", equal="read", **TINY_KEYWORDS | {"steps": 40})["recipes"]
    assert choosy["steps"] < 0.7 * plain["steps"] == 28
    assert choosy["read"] == pytest.approx(plain["read"], rel=0.1)


def test_with_minutes_it_plans_its_work_says_what_to_expect_and_does_not_repeat_it(compare):
    dp.Stream("games.binpack", match=None, seed=1).save("reseeded.toml")
    options = "plain.toml", "reseeded.toml", *TINY, "--minutes", 60, "--seeds", 3, "--games", 80
    reports, shown = compare(*options)
    assert (len(reports[1]["seeds"]), reports[1]["games"]) == (3, 72)
    assert re.search(r"expect an error of \d+ Elo, from 3 seeds and 72 games", shown)
    assert compare(*options)[0] == reports


def test_a_network_that_cannot_fit_the_minutes_is_refused(command):
    status, _, error = command("compare", "plain.toml", *TINY, "--steps", 10**9, "--minutes", 5)
    assert status == 1 and "give more --minutes, or fewer --steps" in error


def test_time_goes_to_seeds_or_games_as_their_costs_and_spreads_say():
    def plan(seed_seconds, seed_spread):
        size = best_size(Size(2, 1), 900, Costs(seed_seconds, 0.1), Spread(seed_spread, 215), 100, 10**7)
        assert 600 < (size.seeds - 2) * seed_seconds + (size.all_pairs - 4) * 0.1 <= 900
        return size.seeds

    assert plan(100, 20) < plan(5, 2) < plan(5, 20) <= plan(5, 60)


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
        (["--wdl", "0:1:0"], 2, "wdl must be a share"),
        (["--plot", "plot.doc"], 2, "must end in"),
    ]:
        found, _, error = command("compare", "plain.toml", *arguments, "--judge", "judge.binpack")
        assert (found, message in error) == (status, True), error
    assert not Path("comparison").exists()


def test_the_matching_experiments_recipes_load_and_differ():
    recipes = [dp.Stream.load(path) for path in Path(__file__).parents[2].glob("examples/matching/*.toml")]
    assert len(set(recipes)) == 4
