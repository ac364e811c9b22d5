"""The small inputs that other tools get wrong give their right values, at any thread count."""

import json

import pytest

import datapipe as dp
from datapipe.cli.main import main
from tests.games import entries_of

pytestmark = pytest.mark.filterwarnings("error::datapipe.DataWarning")


@pytest.fixture(params=[1, 3])
def case(request, data):
    return lambda name, **options: entries_of(dp.read(data / "cases" / name, threads=request.param, **options))


@pytest.mark.parametrize(
    ("name", "options", "scores"),
    [
        ("openbench.pgn", {}, [31, -27, 35, -31992]),
        ("openbench-upload.pgn.bz2", {}, [31, -27, None, -31992]),
        ("c-chess-cli.pgn", {}, [850, -31996, 31997, -31998, 31999]),
        ("long-mate.pgn", {}, [31, -31802, 31799, -31800]),
        ("arena.pgn", {}, [31, -27]),
        ("tcec.pgn", {}, [31, -27]),
        ("white-view-two-games.pgn", {}, [31, -110, 115, -240, -60, 62, -190, 185]),
        ("white-view-signed.pgn", {"view": "white"}, [31, -110, 115, -240, 245, -710, 720]),
        ("after-the-move.pgn", {"view": "white", "scored": "after"}, [None, -31, 110, -115]),
        ("book-placeholders.pgn", {}, [None, None, 31, -27, 0]),
        ("not-scores.pgn", {}, [None] * 4),
        ("signed-centipawns.pgn", {}, [24, -30, 35, -28]),
        ("wrapped-number.pgn", {"view": "white"}, [31, -115, -40, -20]),
        ("evaluation-profile.pgn", {}, [20, -31, 110, None]),
        ("eval-dialects.pgn", {}, [None, -31, 110] * 3),
        ("fine-pawns.pgn", {"view": "mover", "score_scale": 10}, [314, -4]),
        ("notes.epd", {}, [31999]),
        ("c-chess-cli-mates.csv", {"columns": "fen,score,result_012", "view": "mover"}, [31999, -31984]),
    ],
)
def test_a_case_gives_its_scores(case, name, options, scores):
    assert [entry.score for entry in case(name, **options)] == scores


@pytest.mark.parametrize(
    ("name", "results"),
    [
        ("result-spellings.pgn", [0] * 6 + [None] * 2),
        ("odd-tags.pgn", [1, -1] * 2),
        ("result-after-bar.txt", [-1, 1, 0]),
    ],
)
def test_a_case_gives_its_results_and_no_score(case, name, results):
    assert [(entry.score, entry.result) for entry in case(name)] == [(None, result) for result in results]


@pytest.mark.parametrize("name", ["white-view-signed.pgn", "after-the-move.pgn"])
def test_a_case_whose_view_is_unusual_asks_for_it(case, name):
    with pytest.raises(dp.DataError, match=r"--view.*--scored after"):
        case(name)


def test_other_scores_of_epd_are_read_or_counted(case, data, tmp_path):
    with pytest.warns(dp.DataWarning, match='line 3: .*c2 "150"'):
        assert [entry.score for entry in case("other-scores.epd")] == [31999, -150, None]
    with pytest.warns(dp.DataWarning):
        report = dp.convert(data / "cases/other-scores.epd", tmp_path / "out.csv")
    assert report["changes"] == {"score comment not understood": 1}


def test_commands_and_recipes_take_the_view_and_the_scored_position(data, tmp_path):
    path, recipe = data / "cases/after-the-move.pgn", tmp_path / "recipe.toml"
    source = f'path = {json.dumps(str(path))}\nview = "white"\nscored = "after"'
    recipe.write_text(f'version = 1\nskip = "none"\nmatch = "none"\n[[sources]]\n{source}\n')
    for number, inputs in enumerate([["--view", "white", "--scored", "after", str(path)], ["--recipe", str(recipe)]]):
        assert main(["convert", *inputs, str(tmp_path / f"{number}.epd")]) == 0
        assert [entry.score for entry in entries_of(dp.read(tmp_path / f"{number}.epd"))] == [None, -31, 110, -115]
