"""The filter of the viriformat crate. The counts and the digest on the reference data are that crate's own."""

import hashlib
import pickle

import chess
import numpy as np
import pytest

import datapipe as dp
from tests.games import Entry, random_games, write_plain
from tests.rules.common import judge, load, quiet, share_kept

NOTHING = "min_ply = 0\nmin_pieces = 0\nmax_eval = 4294967295\nfilter_tactical = false\nfilter_check = false\n"
ENDING = "4k3/8/8/8/8/8/4P3/R3K3 w - - 0 30"


@pytest.fixture
def filter_file(tmp_path):
    def written(text):
        (tmp_path / "filter.toml").write_text(text, "utf-8")
        return tmp_path / "filter.toml"

    return written


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    entries = random_games(30, seed=3) + random_games(30, seed=4, chess960=True)
    return entries, load(write_plain(tmp_path_factory.mktemp("rules") / "games.plain", entries))


def test_the_preset_keeps_the_crates_rows(data, reference, tmp_path, command):
    assert np.sum(~judge(load(reference), "viriformat")[0]) == 263_878
    with_model = np.sum(~judge(load(reference), dp.Skip("viriformat", wdl_filtered=True))[0])
    assert with_model == pytest.approx(149_700, abs=900)
    out = tmp_path / "kept.bullet"
    assert command("convert", data / "reference/rare-moves.binpack", out, "--skip", "viriformat")[0] == 0
    assert hashlib.sha256(out.read_bytes()).hexdigest().startswith("9958de751f7405c5")


def is_incorrect(entry, limit):
    return abs(entry.score) > limit if entry.result == 0 else entry.score * entry.result < -limit


@pytest.mark.parametrize(
    ("key", "value", "drops"),
    [
        ("min_ply", "1", lambda entry, board, move: entry.ply < 1),
        ("min_pieces", "25", lambda entry, board, move: len(board.piece_map()) < 25),
        ("max_eval", "100", lambda entry, board, move: abs(entry.score) >= 100),
        ("filter_tactical", "true", lambda entry, board, move: board.is_capture(move) or bool(move.promotion)),
        ("filter_check", "true", lambda entry, board, move: board.is_check()),
        ("filter_castling", "true", lambda entry, board, move: board.is_castling(move)),
        ("max_eval_incorrectness", "60", lambda entry, board, move: is_incorrect(entry, 60)),
        ("max_eval_incorrectness", "0", lambda entry, board, move: is_incorrect(entry, 0)),
    ],
)
def test_each_key_without_chance_drops_what_python_chess_says(games, filter_file, key, value, drops):
    others = [line for line in NOTHING.splitlines() if not line.startswith(f"{key} ")]
    skip = dp.Skip.from_viriformat(filter_file("\n".join([*others, f"{key} = {value}"])))
    expected = [drops(entry, entry.board(), chess.Move.from_uci(entry.move)) for entry in games[0]]
    assert any(expected) and judge(games[1], skip)[0].tolist() == expected


def test_a_file_has_the_crates_defaults_and_its_switches_decide(filter_file, games):
    unused = f"random_fen_skip_probability = 0.5\nmaterial_count_probabilities = {[1] * 33}\n"
    assert dp.Skip.from_viriformat(filter_file(unused)) == dp.Skip("viriformat")
    assert dp.Skip.from_viriformat(filter_file(NOTHING)) == dp.Skip("none")
    assert judge(games[1], dp.Skip.from_viriformat(filter_file("max_eval = 0")))[0].all()


def result_chance(score, result, m, a_terms, b_terms, scale):
    a, b = np.polyval(a_terms, m), np.polyval(b_terms, m) * scale
    win, loss = 1 / (1 + np.exp((a - score) / b)), 1 / (1 + np.exp((a + score) / b))
    return {1: win, -1: loss, 0: max(1 - win - loss, 0)}[result]


@pytest.mark.parametrize(
    ("fen", "m", "a_terms", "b_terms"),
    [
        (chess.STARTING_FEN, 70 / 50, [6.9, -39.7, 90.7, 170.7], [-7.2, 56.1, -139.9, 182.8]),
        (ENDING, 10 / 50, [0, 0, 900, 0], [0, 0, 0, 40]),
        ("4k3/ppp5/2n5/2b5/8/8/4P3/R2QK3 w - - 0 1", 24 / 50, [0, 0, -100, 0], [0, 0, 200, 0]),
    ],
)
def test_the_model_of_results_is_within_two_thousandths_of_its_formula(tmp_path, filter_file, fen, m, a_terms, b_terms):
    model = f"wdl_filtered = true\nwdl_model_params_a = {a_terms}\nwdl_model_params_b = {b_terms}\n"
    model += "material_min = 10\nmaterial_max = 70\nmom_target = 50\nwdl_heuristic_scale = 2"
    skip = dp.Skip.from_viriformat(filter_file(NOTHING + model))
    entries = [Entry(fen, "e2e4", score, 0, result) for score in (-9000, -240, 30) for result in (-1, 0, 1)]
    positions = load(write_plain(tmp_path / "a.plain", entries))
    for at, entry in enumerate(entries):
        expected = result_chance(entry.score, entry.result, m, a_terms, b_terms, 2)
        assert share_kept(positions[at], skip, 600_000, seed=at) == pytest.approx(expected, abs=0.002)


def test_the_random_rules_are_independent_of_each_other_and_of_ours(tmp_path):
    chances = [count / 40 for count in range(33)]
    model = {"wdl_filtered": True, "wdl_model_params_a": [0, 0, 0, 0]}
    skip = dp.Skip("none", random=1, random_fen_skip_probability=0.25, material_count_probabilities=chances, **model)
    start = quiet(tmp_path, (0, 0, 1))
    ending = dp.Positions.from_fens([ENDING], score=0, result=1)
    for position, count in ((start, 32), (ending, 4)):
        expected = 0.5 * 0.75 * 0.5 * (1 - count / 40)
        assert share_kept(position, skip, 400_000) == pytest.approx(expected, abs=0.003)


def test_a_position_without_labels_falls_only_to_max_eval():
    bare = dp.Positions.from_fens([ENDING] * 100)
    rules = {"filter_castling": True, "max_eval_incorrectness": 0, "wdl_filtered": True}
    assert judge(bare, dp.Skip("viriformat", **rules))[1] == {"max_eval": 100}
    for positions in (bare.replace(result=-1), bare.replace(score=900)):
        assert not judge(positions, dp.Skip("viriformat", max_eval=False, **rules))[0].any()


def test_recipes_options_and_pickles_hold_a_filter(filter_file, tmp_path):
    text = f"min_ply = 9\nwdl_filtered = true\nmom_target = 50\nmaterial_count_probabilities = {[0.5] * 33}\n"
    path = filter_file("\ufeff" + text + "material_count_filtered = true")
    (tmp_path / "recipe.toml").write_text('sources = ["a.vf"]\n[skip]\nviriformat = "filter.toml"\nmin_pieces = 6')
    stream = dp.Stream.load(tmp_path / "recipe.toml")
    options = {"wdl_filtered": True, "mom_target": 50, "material_count_probabilities": [0.5] * 33}
    assert stream.skip == dp.Skip("viriformat", early_ply=8, min_pieces=6, **options)
    assert dp.Stream("a.vf", skip=f"viriformat={path},min_pieces=6").skip == stream.skip
    stream.save(tmp_path / "saved.toml")
    assert dp.Stream.load(tmp_path / "saved.toml") == stream == pickle.loads(pickle.dumps(stream))


@pytest.mark.parametrize(("then", "now"), [("viriformat", "viriformat,max_eval=off"), ("none", "min_pieces=5")])
def test_a_state_does_not_resume_under_another_filter(then, now):
    with dp.Stream(dp.sample_path(), features=None, skip=then, match=None).open() as batches:
        state = batches.state()
    with pytest.raises(ValueError, match="another stream"):
        dp.Stream(dp.sample_path(), features=None, skip=now, match=None).open(state=state)


def test_a_rule_of_ones_own_may_have_the_name_of_a_rule_that_is_off(games):
    dropped, counts = judge(games[1], dp.Skip("none", rules={"max_eval": lambda positions: positions.score > 50}))
    assert counts == {"max_eval": dropped.sum()} and np.array_equal(dropped, games[1].score > 50)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("minply = 3", "did you mean 'min_ply'"),
        ("filter_check = 1", "filter_check must be true or false"),
        ("min_ply = -1", "min_ply must be from 0"),
        ("max_eval = 1.5", "max_eval must be a whole number"),
        ("random_fen_skipping = true\nrandom_fen_skip_probability = 2", "random_fen_skip_probability must be from"),
        ("material_count_filtered = true\nmaterial_count_probabilities = [0.5]", "a list of 33 numbers"),
        ("wdl_filtered = true\nwdl_heuristic_scale = 0", "above 0"),
        ("wdl_filtered = true\nmaterial_min = 90", "above the material_max"),
        ("min_ply", "not valid TOML"),
    ],
)
def test_a_mistake_in_a_filter_is_named_with_its_file(filter_file, text, message):
    with pytest.raises(dp.DataError, match=rf"filter\.toml: .*{message}"):
        dp.Skip.from_viriformat(filter_file(text))
