import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import datapipe as dp
from datapipe.analysis import audit
from datapipe.sample import sample_path
from tests.analysis.datasets import games_of, joined, rescored, rows_in, with_other_results, write


def negated(rows):
    return rescored(rows, lambda positions: -positions.score)


def whites_view(rows):
    return rescored(rows, lambda positions: np.where(positions.white_to_move, positions.score, -positions.score))


def all_in_whites_view(rows):
    return with_other_results(whites_view(rows), ~dp.Positions(rows).white_to_move)


def times(factor):
    return lambda rows: rescored(rows, lambda p: np.where(np.abs(p.score) < 31000, p.score * factor, p.score))


@pytest.fixture(scope="module", params=["sample", "reference"])
def real_games(request):
    return games_of(sample_path() if request.param == "sample" else request.getfixturevalue("reference"))


@pytest.mark.parametrize(
    ("spoil", "files", "faults", "scale"),
    [
        (negated, 2, ["scores negated"], 1),
        (whites_view, 2, ["scores from White's side"], 1),
        (all_in_whites_view, 3, ["scores from White's side", "results from White's side"], 1),
        (lambda rows: with_other_results(rows, True), 2, ["results negated"], 1),
        (times(2.08), 2, ["scores on another scale"], 2.08),
        (times(1 / 2.08), 2, ["scores on another scale"], 1 / 2.08),
        (times(-3), 3, ["scores negated", "scores on another scale"], 3),
    ],
)
def test_the_faulty_one_of_files_of_one_size_is_named_first(real_games, tmp_path, spoil, files, faults, scale):
    parts = [joined(real_games[number::12]) for number in range(files)]
    paths = [write(tmp_path / f"{n}.binpack", spoil(rows) if n == 1 else rows) for n, rows in enumerate(parts)]
    worst, *others = audit(paths).report["files"]
    assert (worst["path"], worst["faults"]) == (str(paths[1]), faults)
    assert worst["scale"] == pytest.approx(scale, rel=0.2)
    assert not any(other["faults"] for other in others)


def test_a_wrong_file_is_named_when_it_is_most_of_the_data_and_when_scores_are_noise(games, tmp_path):
    good, rest = write(tmp_path / "good.binpack", joined(games[:60])), joined(games[60:400])
    noise = rescored(rest, lambda positions: np.random.default_rng(0).permutation(positions.score))
    for rows in (negated(rest), times(4)(rest), noise):
        assert audit([good, write(tmp_path / "bad.binpack", rows)]).report["files"][0]["path"].endswith("bad.binpack")


def test_games_with_flipped_signs_are_ranked_with_an_auroc_of_at_least_095(real_games, tmp_path):
    flipped = np.random.default_rng(0).random(len(real_games)) < 0.05
    rows = joined([negated(game) if flip else game for game, flip in zip(real_games, flipped, strict=True)])
    report = audit(write(tmp_path / "flipped.binpack", rows), top=len(real_games)).report
    doubts = {game["position"]: game["disbelief"] for game in report["games"]}
    starts = np.cumsum([0, *map(len, real_games[:-1])])
    assert roc_auc_score(flipped, [doubts.get(start, 0) for start in starts]) >= 0.95


def test_placeholders_missing_scores_and_mates_fool_neither_the_report_nor_the_rule(games, tmp_path):
    def spoil(positions):
        turn, decisive = positions.ply % 4, positions.result != 0
        odd = [decisive & (turn == 1), turn == 2, decisive & (turn == 3)]
        return np.select(odd, [0, np.nan, 31990 * positions.result], positions.score)

    odd = write(tmp_path / "odd.binpack", rescored(joined(games[:300]), spoil))
    unscored = write(tmp_path / "none.binpack", rescored(joined(games[300:400]), lambda p: p.score * np.nan))
    found = audit([unscored, odd, write(tmp_path / "plain.binpack", joined(games[400:700]))], top=200)
    *scored, last = found.report["files"]
    assert (last["path"], last["judged"], last["disbelief"]) == (str(unscored), 0, None)
    assert all(not file["faults"] and file["disbelief"] < 0.2 for file in scored)
    assert all(abs(entry["score"]) < 31000 for entry in found.report["positions"])
    positions = dp.Positions(rows_in(odd))
    assert not found.model(positions[(positions.ply % 4 != 0) & (positions.result != 0)]).any()


def test_a_wrong_label_is_found_at_its_place_and_the_rule_drops_it(games, tmp_path):
    rows = joined(games[:300])
    positions = dp.Positions(rows)
    wrong = np.flatnonzero((positions.material > 2000) & (positions.score > 2000) & (positions.score < 9000))[-1]
    rows[wrong : wrong + 1] = negated(rows[wrong : wrong + 1])
    found = audit(write(tmp_path / "one.plain", rows), shards=2)
    entry = next(entry for entry in found.report["positions"] if entry["position"] == wrong)
    assert (entry["fen"], entry["score"]) == (positions[wrong].fens()[0], positions.score[wrong])
    assert entry["expected"] > 1000
    assert found.model.expected_score(positions[wrong]) > 1000
    dropped = found.model(dp.Positions(rows))
    assert dropped[wrong]
    assert dropped.mean() < 0.03


def test_too_few_rows_and_constant_columns_are_named(games, tmp_path):
    rows = joined(games[:50])
    with pytest.raises(dp.DataError, match=r"few\.binpack: too few rows"):
        audit(write(tmp_path / "few.binpack", rows[:150]))
    with pytest.raises(dp.DataError, match="the score is a constant column: it is 7"):
        audit(write(tmp_path / "seven.binpack", rescored(rows, lambda positions: np.full(len(positions), 7))))
    with pytest.raises(dp.DataError, match=r"too few rows: .* different games"):
        audit(write(tmp_path / "same.bin", rescored(rows[[0] * 2000], lambda positions: np.arange(1, 2001))))
