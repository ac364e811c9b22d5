"""A source's `pawn`: the units that `result_mismatch` takes its scores in."""

import json
import warnings

import numpy as np
import pytest

import datapipe as dp
from tests.rules.common import load, result_chance

RULE = dp.Skip("none", result_mismatch=True)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Real games with new scores. A file's results have the model's chances for the pawn that it is named by."""
    folder, games, luck = tmp_path_factory.mktemp("pawns"), load(dp.sample_path())[:10_000], np.random.default_rng(1)
    for name in ("100.viri", "300.binpack", "330.bullet"):
        score = np.rint(luck.normal(0, 1.5 * int(name[:3]), len(games)))
        wins, losses = (result_chance(score * 208 / int(name[:3]), games.ply, result) for result in (1, -1))
        drawn = luck.random(len(games))
        result = (drawn < wins).astype(int) - (drawn > 1 - losses)
        dp.write(folder / name, games.replace(score=score, result=result))
    return {int(path.stem): path for path in folder.iterdir()}


def kept(*sources, state=None):
    with dp.Stream(sources, features=None, skip=RULE, match=None).open(epochs=1, state=state) as batches:
        return dp.Positions.concatenate(batch.positions for batch in batches), batches.report()


def expected_count(path, pawn):
    positions = load(path)
    by_result = (positions[positions.result == result] for result in (-1, 0, 1))
    return sum(result_chance(some.score * 208 / pawn, some.ply, some.result[0]).sum() for some in by_result)


@pytest.mark.filterwarnings("ignore:the sources' scores differ")
def test_each_source_is_judged_in_its_own_units_and_keeps_its_labels(files):
    positions, report = kept(dp.Source(files[100], pawn=2000), dp.Source(files[300], pawn=3000))
    for path, pawn in ((files[100], 2000), (files[300], 3000)):
        assert report["sources"][str(path)]["delivered"] == pytest.approx(expected_count(path, pawn), abs=170)
        assert abs(expected_count(path, pawn) - expected_count(path, 208)) > 500
    stored = dp.Positions.concatenate([load(files[100]), load(files[300])])
    assert set(zip(positions.fens(), positions.score, strict=True)) <= set(
        zip(stored.fens(), stored.score, strict=True)
    )


def test_a_pawn_is_in_the_units_after_scaling(files):
    doubled = kept(dp.Source(files[300], score_scale=2, pawn=416))[0]
    assert np.array_equal(doubled.score, 2 * kept(files[300])[0].score)


def test_stats_gives_the_pawn_that_fit_uses(files, command):
    sources = json.loads(command("stats", *files.values(), "--json")[1])["sources"]
    assert [source["pawn"] for source in sources] == pytest.approx(list(files), rel=0.08)
    pawn = sources[list(files).index(300)]["pawn"]
    assert f"pawn = {pawn}" in command("stats", files[300])[1]
    fitted, given = (kept(dp.Source(files[300], pawn=value))[0].fens() for value in ("fit", pawn))
    assert fitted == given != kept(files[300])[0].fens()


def test_the_fit_on_real_games_is_the_likeliest_pawn(reference):
    pawns = [source["pawn"] for source in dp.stats([reference, dp.sample_path()])["sources"]]
    assert pawns == pytest.approx([247, 514], rel=0.04)


def test_sources_of_another_scale_are_named_once_with_the_scale_that_levels_them(files):
    with pytest.warns(dp.DataWarning, match=r"100\.viri score_scale=[\d.]+$") as caught:
        kept(files[300], files[330], dp.Source(files[100], score_scale=0.5))
    (warning,) = caught
    scale = float(str(warning.message).rpartition("=")[2])
    assert scale == pytest.approx(3, rel=0.08) and "330.bullet" not in str(warning.message)
    with warnings.catch_warnings(action="error"):
        kept(files[300], files[330], dp.Source(files[100], score_scale=scale))


def test_a_pawn_that_cannot_be_fitted_is_an_error(files, tmp_path):
    dp.write(path := tmp_path / "unfinished.epd", load(files[300]).replace(result=np.nan))
    with pytest.raises(dp.DataError, match=r"unfinished\.epd: its pawn cannot be fitted"):
        kept(dp.Source(path, pawn="fit"))
    assert dp.stats(path)["sources"] == [{"path": str(path), "pawn": None}]
    for pawn in (0, "auto"):
        with pytest.raises(ValueError, match="pawn must be"):
            dp.Source(path, pawn=pawn)


def test_recipes_and_states_hold_the_pawn(files, tmp_path):
    stream = dp.Stream([dp.Source(files[300], pawn="fit"), dp.Source(files[330], pawn=330)], features=None)
    stream.save(tmp_path / "recipe.toml")
    assert dp.Stream.load(tmp_path / "recipe.toml") == stream
    with dp.Stream(dp.Source(files[300], pawn=300), features=None, skip=RULE, match=None).open() as batches:
        state = batches.state()
    with pytest.raises(ValueError, match="pawn"):
        kept(files[300], state=state)


def test_convert_judges_each_source_in_its_own_units(files, tmp_path, command):
    sources = [dp.Source(files[100], pawn=2000), dp.Source(files[300], pawn=3000)]
    dp.convert(sources, tmp_path / "both.plain", skip=RULE)
    expected = expected_count(files[100], 2000), expected_count(files[300], 3000)
    assert len(load(tmp_path / "both.plain")) == pytest.approx(sum(expected), abs=250)
    assert command("convert", files[100], tmp_path / "one.plain", "--skip=result_mismatch", "--pawn=2000")[0] == 0
    assert len(load(tmp_path / "one.plain")) == pytest.approx(expected[0], abs=170)


def test_files_that_differ_in_their_results_are_not_taken_to_differ_in_scale(files, tmp_path):
    positions = load(files[300])
    dp.write(tmp_path / "decided.viri", positions[positions.result != 0])
    pawns = [source["pawn"] for source in dp.stats([tmp_path / "decided.viri", files[300]])["sources"]]
    assert pawns[1] > 1.6 * pawns[0]
    with warnings.catch_warnings(action="error"):
        kept(tmp_path / "decided.viri", files[300])
