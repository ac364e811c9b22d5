"""`datapipe tune`."""

import json
from pathlib import Path

import numpy as np
import pytest

import datapipe as dp
from datapipe.jobs.tune.standings import Trial, ratings_of
from datapipe.jobs.tune.vary import Variations
from datapipe.sampling.targets import spline_target
from tests.platforms import needs

pytestmark = pytest.mark.filterwarnings("always::datapipe.errors.DataWarning")

SMALL = {"steps": 150, "batch_size": 256, "hidden": 16, "nodes": 30, "games": 80, "judge": "judge.binpack"}
TINY = SMALL | {"steps": 3, "batch_size": 64, "hidden": 4, "nodes": 1, "games": 4, "minutes": 0.01}
PLANTED = """match = "none"
skip = "capture,check"
sources = [{ path = "games.binpack", weight = 1 }, { path = "copy.binpack", score_scale = -1, weight = 1 }]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    positions = next(dp.read(dp.sample_path()))
    for name, part in {"games": slice(30_000), "copy": slice(30_000), "judge": slice(31_000, 35_000)}.items():
        dp.write(f"{name}.binpack", positions[part])
    Path("planted.toml").write_text(PLANTED)


def flags(keywords):
    return [part for name, value in keywords.items() for part in (f"--{name.replace('_', '-')}", value)]


def test_a_source_with_wrong_sided_labels_gets_no_weight_and_an_interruption_loses_no_trial(command, capsys):
    keywords = SMALL | {"minutes": 5, "wdl": 0}
    games = []

    def interrupt_the_second(count):
        games.append(count)
        if len(games) == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dp.tune("planted.toml", vary={"sources.2.weight": [0, 1, 3]}, progress=interrupt_the_second, **keywords)
    before = {path: path.stat().st_mtime_ns for path in Path("tuning").glob("*/trial-[01]/network.bin")}
    report = dp.tune("planted.toml", vary="sources.2.weight=0,1,3", **keywords)
    assert len(before) == 2 and all(path.stat().st_mtime_ns == time for path, time in before.items())
    assert capsys.readouterr().out == ""

    assert (report["improved"], report["winner"], report["dropped"]) == (True, {"sources.2.weight": 0}, 2)
    assert report["elo"] > report["elo_error"] > 0
    assert list(dp.Stream.load("tuning/best.toml").paths.values()) == [1, 0]
    assert max(report["keys"][0]["values"], key=lambda value: value["elo"])["value"] == 0
    assert Path(report["plot"]).read_bytes().startswith(b"\x89PNG")
    again = command("tune", "planted.toml", "--vary", "sources.2.weight=0,1,3", *flags(keywords), "--json")
    assert (again[0], json.loads(again[1])) == (0, report)


def test_the_starting_recipe_stays_unless_fresh_networks_beat_it(command):
    Path("sound.toml").write_text(PLANTED.replace("score_scale = -1, weight = 1", "score_scale = -1, weight = 0"))
    keywords = SMALL | {"minutes": 5, "wdl": 0}
    status, out, error = command("tune", "sound.toml", "--vary", "sources.2.weight=9", *flags(keywords))
    assert status == 0 and "Nothing beat the starting recipe" in out, error
    assert dp.Stream.load("tuning/best.toml") == dp.Stream.load("sound.toml")
    searched, confirmed = (
        {path.read_bytes() for path in Path("tuning").glob(f"{folder}/network.bin")}
        for folder in ("*/trial-*", "run-*")
    )
    assert len(searched) >= 2 and len(confirmed) >= 4 and not searched & confirmed


@needs("ray")
def test_trials_run_on_ray_and_a_candidate_without_rows_is_dropped():
    start = dp.Stream("games.binpack", match=None)
    vary = {"where": ["ply > 9000", "ply > 20"]}
    with pytest.warns(dp.DataWarning, match="ply > 9000.* is dropped"):
        report = dp.tune(start, vary=vary, engine="ray", **TINY | {"minutes": 0.3})
    assert report["winner"] == {"where": "ply > 20"}


@pytest.mark.parametrize(
    ("recipe", "vary", "values", "last"),
    [
        ("", "skip.early_ply=off,8", [False, 8], {"skip": dp.Skip(early_ply=8)}),
        ('skip = "heavy"', "skip.random=0..4", [0, 1, 2, 3, 4], {"skip": dp.Skip("heavy", random=4)}),
        ('skip = "check"', "skip.capture=True", [True], {"skip": "check,capture"}),
        ("", "match = none, uniform", ["none", "uniform"], {"match": "uniform"}),
        ("", "match.tolerance=0..1", [n / 10 for n in range(11)], {"match": dp.Match(tolerance=1)}),
        ("", "where=,min(ply, 9) > 8", ["", "min(ply, 9) > 8"], {"where": "min(ply, 9) > 8"}),
        ("", "match.target.spline.2=.5", [0.5], {"match": dp.Match(target=spline_target([0, 0.5, 1, 1, 0.75]))}),
        ("", "sources.2.weight=3", [3], {"paths": {"games.binpack": 1, "copy.binpack": 3}}),
        (
            "stages = [{rows = 9}, {}]",
            "stages.2.skip.check=off",
            [False],
            {"stages": [{"rows": 9}, {"skip": dp.Skip(check=False)}]},
        ),
    ],
)
def test_any_key_can_be_varied_however_the_recipe_writes_it(recipe, vary, values, last):
    Path("start.toml").write_text(f'sources = ["games.binpack", "copy.binpack"]\n{recipe}')
    variations = Variations("start.toml", [vary])
    assert variations.keys[0].values == values
    assert variations.recipe_with(variations.changes([-1])) == dp.Stream(
        **{"paths": ["games.binpack", "copy.binpack"]} | last
    )


def test_mistakes_show_before_any_training(command):
    for arguments, status, message in [
        ([], 2, "give a key to --vary"),
        (["--vary", "skip.erly_ply=1,2"], 2, "the nearest is 'early_ply'"),
        (["--vary", "skip.early_ply=1,x"], 2, "must be a whole number"),
        (["--vary", "skip.early_ply"], 2, "it needs values"),
        (["--vary", "sources.3.weight=0,1"], 2, "counted from 1 to 2"),
        (["--vary", "sources.1.weight=3..1"], 2, "from a lower number"),
        (["--vary", "sources.1.weight=1"], 2, "nothing to try"),
        (["--vary", "seed=1", "--vary", "seed=2"], 2, "given twice"),
        (["--vary", "sources.1.path=missing.binpack"], 1, "missing.binpack"),
    ]:
        found, _, error = command("tune", "planted.toml", *arguments, *flags(TINY))
        assert (found, message in error) == (status, True), error
    assert not Path("tuning").exists()
    Path("best.toml").write_text(PLANTED)
    status, _, error = command("tune", "best.toml", "--vary", "seed=1", "--out", ".")
    assert (status, "is also an input" in error, Path("best.toml").read_text()) == (2, True, PLANTED)


def test_ratings_are_those_that_the_results_were_made_from():
    truth = np.array([0, 500, 560, -300, 530, 600])
    expected = 1 / (1 + 10 ** ((truth - truth[:, None]) / 400))
    trials = [
        Trial([], own, [[other, 1000, 1000 * expected[own, other]] for other in range(max(own - 2, 0), own)])
        for own in range(len(truth))
    ]
    assert ratings_of(trials) == pytest.approx(truth, abs=5)
