import numpy as np
import pytest
from statsmodels.duration.hazard_regression import PHReg

import datapipe as dp
from datapipe.analysis import survival
from datapipe.analysis.cox.model import CAUSES, covariates
from datapipe.analysis.cox.shard import CENSORED, SurvivalShard
from datapipe.analysis.options import SurveyOptions
from datapipe.analysis.survey import survey
from datapipe.errors import RunError
from datapipe.sample import sample_path
from tests.analysis.datasets import adjudicated, joined, rescored, rows_in, write


class OpenShard(SurvivalShard):
    def columns(self):
        return self.sample


def picks_from(paths):
    with survey(paths, OpenShard, SurveyOptions()) as data:
        return data.map("columns")[0]


@pytest.fixture(scope="module")
def sources(games, tmp_path_factory):
    """Two alike, and one that stops its decisive games early."""
    folder = tmp_path_factory.mktemp("sources")
    parts = games[:800], games[800:1600], [adjudicated(game, 800) for game in games[1600:2400]]
    return [write(folder / f"{name}.binpack", joined(part)) for name, part in zip("abc", parts, strict=True)]


@pytest.mark.parametrize("strata", ["phase", "source", "none"])
def test_coefficients_and_standard_errors_equal_statsmodels_with_efrons_ties(sources, strata):
    picks, report = picks_from(sources), survival(sources, strata=strata, shards=2).report
    design = covariates(picks["rows"], 0)
    groups = {"phase": np.digitize(design[:, 2], (13, 23)), "source": picks["file"], "none": None}[strata]
    if strata != "source":
        design = np.column_stack([design, picks["file"] == 1, picks["file"] == 2])
    for number, cause in enumerate(CAUSES):
        theirs = PHReg(picks["time"], design, picks["ending"] == number, strata=groups, ties="efron").fit(tol=1e-12)
        assert [term["coefficient"] for term in report["causes"][cause]] == pytest.approx(theirs.params, abs=1e-8)
        assert [term["standard_error"] for term in report["causes"][cause]] == pytest.approx(theirs.bse, abs=1e-8)


def test_a_game_gives_one_position_with_its_plies_to_the_end_and_its_ending(games, sources):
    picks, ends = picks_from(sources[0]), np.cumsum([len(game) for game in games[:800]])
    game = np.searchsorted(ends, picks["position"], side="right")
    assert len(set(game)) == len(game) > 0.85 * 800
    assert picks["time"].tolist() == (ends[game] - picks["position"]).tolist()
    seen, drawn = picks["ending"] != CENSORED, dp.Positions(picks["rows"]).result == 0
    assert seen.mean() > 0.95
    assert picks["ending"][seen].tolist() == drawn[seen].tolist()


def test_a_chain_that_stops_before_its_game_is_decided_is_censored(games, tmp_path):
    stops = [(game, np.flatnonzero(np.isin(np.abs(dp.Positions(game).score), range(1, 100)))) for game in games[:400]]
    parts = [game[: level[-1] + 1] for game, level in stops if len(level) and dp.Positions(game).result[0]]
    endings = picks_from(write(tmp_path / "parts.binpack", joined(parts)))["ending"]
    assert len(endings) > 100
    assert (endings == CENSORED).all()


def test_it_tells_which_source_adjudicates_sooner(sources):
    report = survival(sources).report
    alike, early = report["causes"]["decisive"][-2:]
    assert (alike["name"], alike["against"], alike["ends"]) == (str(sources[1]), str(sources[0]), None)
    assert (early["ends"], early["interval"][0] > 1.5) == ("sooner", True)
    assert report["sources"][2]["median_plies"] < 0.8 * report["sources"][0]["median_plies"]
    for source in report["sources"]:
        assert np.sum(list(source["curves"].values()), axis=0) == pytest.approx(1, abs=1e-4)
        assert (np.diff(source["curves"]["playing"]) <= 0).all()


def test_expected_plies_match_those_that_really_remain_in_other_games(games, sources):
    model, positions = survival(sources[:2]).model, dp.Positions(joined(games[1600:]))
    left = joined([np.arange(len(game), 0, -1) for game in games[1600:]])
    expected, bins = model.expected_plies(positions), model(positions)
    for number in range(model.bins):
        assert expected[bins == number].mean() == pytest.approx(left[bins == number].mean(), rel=0.1, abs=5)


def test_sources_without_draws_or_without_games_do_not_stop_the_fit(games, sources, tmp_path):
    decisive = write(tmp_path / "won.binpack", joined([g for g in games[2400:2800] if dp.Positions(g).result[0]]))
    shuffled = write(tmp_path / "shuffled.bin", np.random.default_rng(0).permutation(joined(games[:50])))
    report = survival([shuffled, decisive, *sources[:2]]).report
    assert report["without_games"] == [str(shuffled)]
    assert [(term["name"], term["against"]) for term in report["causes"]["drawn"][4:]] == [
        tuple(map(str, sources[1::-1]))
    ]
    assert report["sources"][0]["curves"]["drawn"][-1] == 0
    assert survival(decisive).report["causes"]["drawn"] == []


def test_on_data_without_games_it_says_that_it_cannot_apply(tmp_path):
    rows = np.random.default_rng(0).permutation(rows_in(sample_path()))[:20000]
    with pytest.raises(dp.DataError, match=r"shuffled\.binpack: survival cannot apply"):
        survival(write(tmp_path / "shuffled.binpack", rows))


def test_too_few_rows_a_constant_column_and_no_convergence_are_named(games, tmp_path):
    with pytest.raises(dp.DataError, match="too few rows"):
        survival(write(tmp_path / "few.binpack", joined(games[:10])))
    flat = rescored(joined(games[:200]), lambda positions: np.where(positions.result < 0, -500, 500))
    with pytest.raises(dp.DataError, match="score is a constant column"):
        survival(write(tmp_path / "flat.binpack", flat))
    prophetic = [rescored(game, lambda p: p.result * (4000 - 10 * np.arange(len(p), 0, -1))) for game in games[:200]]
    with pytest.raises(RunError, match="decisive endings did not converge: score"):
        survival(write(tmp_path / "prophetic.binpack", joined(prophetic)))
