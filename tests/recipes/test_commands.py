"""One recipe through every command, and flags that override it."""

import argparse
import dataclasses
import json
from pathlib import Path

import numpy as np
import pytest

import datapipe as dp
from datapipe.cli.main import main
from datapipe.cli.options import add_options
from datapipe.jobs.inputs import one_stage_of, stream_of
from datapipe.jobs.options import InputOptions, SamplingOptions, WeightOptions

pytestmark = pytest.mark.filterwarnings("ignore:the sources. scores differ")  # One source is scaled to mark it.

STAGED = """
batch_size = 100
where = "ply > 4"
skip = "heavy"
match = { target = "parabola", tolerance = 0.2 }
sources = [{ path = "a.bin", weight = 1, where = "has_score" }, { path = "b.bin", weight = 2, score_scale = 2 }]
stages = [{ rows = 10 }, { where = "ply > 9", weights = [3, 4], skip = "none", match = { max_copies = 5 } }]
"""

SHARED = """
version = 1
batch_size = 256
features = "Chess768"
where = "abs(score) < 900 and piece_count > 6"
seed = 3
holdout = 0.1
skip = { preset = "none", capture = true, early_ply = 20 }
match = { key = "result", target = [1, 2, 1], tolerance = 0.001, max_copies = 1 }

[[sources]]
path = "white.binpack"
where = "white_to_move"

[[sources]]
path = "black.bin"
where = "not white_to_move and score != 0"
score_scale = 2
"""


@dataclasses.dataclass(frozen=True, kw_only=True)
class KeepingAll(SamplingOptions, WeightOptions, InputOptions):
    """With the defaults of a command that keeps every position."""

    skip: str = "none"
    match: str = "none"
    max_copies: int = 1


def parsed(*words):
    add_options(parser := argparse.ArgumentParser(), KeepingAll)
    return KeepingAll.from_keywords(parser.parse_args(words).given)


@pytest.fixture
def staged(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("staged.toml").write_text(STAGED)
    return "--recipe", "staged.toml"


def test_with_a_recipe_a_command_adds_no_defaults(staged):
    Path("bare.toml").write_text('sources = ["a.bin"]')
    assert stream_of([], parsed("--recipe", "bare.toml"), holdout=0.5) == dp.Stream("a.bin")
    assert stream_of([], parsed(*staged), holdout=0.5) == dp.Stream.load("staged.toml")
    expected = dp.Stream("a.bin", skip=None, match=None, holdout=0.5)
    assert stream_of(["a.bin"], parsed(), holdout=0.5) == expected


def test_flags_override_every_stage_even_with_their_default_values(staged):
    flags = "--where", "ply > 1", "--skip", "none", "--max-copies", "1", "--score-scale", "1", "--weights", "5,6"
    match = dp.Match(target="parabola", tolerance=0.2, max_copies=1)
    paths = {dp.Source("a.bin", where="has_score"): 5, "b.bin": 6}
    expected = dp.Stream(paths, batch_size=100, where="ply > 1", skip=None, match=match, stages=[{"rows": 10}, {}])
    assert stream_of([], parsed(*staged, *flags)) == expected


def test_files_replace_the_sources_and_one_pass_takes_one_stage(staged):
    with pytest.warns(dp.DataWarning, match="has 2 stages, and this command uses the first"):
        first = one_stage_of(["c.bin"], parsed(*staged, "--match", "none"))
    assert first == dp.Stream("c.bin", batch_size=100, where="ply > 4", skip="heavy", match=None)
    second = one_stage_of(["c.bin"], parsed(*staged, "--match", "none", "--stage", "2"))
    assert second == dataclasses.replace(first, where="ply > 9", skip=None)
    with pytest.raises(ValueError, match="no stage 3"):
        one_stage_of([], parsed(*staged, "--stage", "3"))


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder, positions = tmp_path_factory.mktemp("shared"), next(dp.read(dp.sample_path()))
    dp.write(folder / "white.binpack", positions[:20_000])
    dp.write(folder / "black.bin", positions[20_000:40_000])
    (folder / "recipe.toml").write_text(SHARED)
    return folder / "recipe.toml"


@pytest.fixture(scope="module")
def in_python(shared):
    """One epoch's positions, and its report."""
    with dp.Stream.load(shared).open(epochs=1) as batches:
        return dp.Positions.concatenate(batch.positions for batch in batches), batches.report()


def described(positions):
    return list(zip(positions.fens(), positions.score.tolist(), positions.result.tolist(), strict=True))


def check_follows_the_shared_recipe(positions):
    assert len(positions) > 2000
    assert (abs(positions.score) < 900).all() and positions.piece_count.min() > 6 and positions.ply.min() > 20
    white, black = positions.score[positions.white_to_move], positions.score[~positions.white_to_move]
    assert (white % 2).any() and len(black) and black.all() and not (black % 2).any()
    assert np.bincount(positions.result.astype(int) + 1) / len(positions) == pytest.approx([0.25, 0.5, 0.25], abs=0.003)


def test_python_follows_the_recipe(in_python):
    check_follows_the_shared_recipe(in_python[0])


def test_pipe_gives_the_same_rows(shared, in_python, tmp_path, capsysbinary):
    assert main(["pipe", "--recipe", str(shared), "--to", "bin", "--epochs", "1"]) == 0
    (tmp_path / "piped.bin").write_bytes(capsysbinary.readouterr().out)
    assert described(dp.Positions.concatenate(dp.read(tmp_path / "piped.bin"))) == described(in_python[0])


def test_train_gets_the_same_batches_and_stores_the_recipe(shared, in_python, tmp_path, command, monkeypatch):
    pytest.importorskip("torch")
    by_stream, take = {}, dp.Batches.__next__

    def noted(batches):
        batch = take(batches)
        by_stream.setdefault(batches, []).append(batch)
        return batch

    monkeypatch.setattr(dp.Batches, "__next__", noted)
    status, _, errors = command("train", "--recipe", shared, "--out", tmp_path / "run", "--steps", 4, "--hidden", 16)
    assert status == 0, errors
    (taken,) = (batches for batches in by_stream.values() if (batches[0].weight == 1).all())  # The holdout is weighed.
    assert [len(batch.score) for batch in taken] == [256] * 4
    assert described(dp.Positions.concatenate(batch.positions for batch in taken)) == described(in_python[0][:1024])
    assert dp.Stream.load(tmp_path / "run/recipe.toml") == dp.Stream.load(shared)


def test_bench_applies_the_same_sources_rules_and_target(shared, in_python, command):
    found, report = json.loads(command("bench", "--recipe", shared, "--json")[1]), in_python[1]
    assert report["skipped"]["where"] > 0
    for name in ("read", "skipped", "delivered"):
        assert found[name] == report[name]
    assert found["wanted"] == pytest.approx([0.25, 0.5, 0.25])


def test_convert_applies_the_same_sources_rules_and_target(shared, in_python, tmp_path, command):
    assert command("convert", "--recipe", shared, tmp_path / "out.bin")[0] == 0
    converted = dp.Positions.concatenate(dp.read(tmp_path / "out.bin"))
    check_follows_the_shared_recipe(converted)
    assert len(converted) == pytest.approx(len(in_python[0]), rel=0.01)


@pytest.mark.parametrize("words", [("stats",), ("clusters", "-k", 2)])
def test_a_command_that_describes_data_takes_the_sources_and_filters(shared, words, command):
    white = dp.Positions.concatenate(dp.read(shared.parent / "white.binpack"))
    black = dp.Positions.concatenate(dp.read(shared.parent / "black.bin"))
    expected = (white.white_to_move & (white.ply < 30)).sum()
    expected += (~black.white_to_move & (abs(black.score) > 0) & (black.ply < 30)).sum()
    report = json.loads(command(*words, "--recipe", shared, "--where", "ply < 30", "--json")[1])
    assert report["positions" if "stats" in words else "used"] == expected


def test_a_mistake_in_the_file_is_bad_data_and_one_in_a_flag_is_wrong_usage(shared, tmp_path, command):
    (tmp_path / "wrong.toml").write_text(SHARED.replace("seed", "sead"))
    status, _, errors = command("stats", "--recipe", tmp_path / "wrong.toml")
    assert status == 1 and "wrong.toml: unknown key 'sead'; the nearest is 'seed'" in errors
    status, _, errors = command("stats", "--recipe", shared, "--where", "ply >")
    assert status == 2 and "column 6" in errors
    assert command("stats")[0] == 2
