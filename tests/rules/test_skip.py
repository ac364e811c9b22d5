import dataclasses

import chess
import numpy as np
import pytest

import datapipe as dp
from tests.games import random_games, write_plain
from tests.rules.common import judge, load, quiet, result_chance, share_kept

NONE = dp.Skip(unscored=False, false_zero=False, capture=False, check=False, result_mismatch=False, opening=False)
CURVES = {
    "default": ([0, 6, 10, 18, 20], [0.1, 0.15, 0.25, 0.75, 1]),
    "heavy": ([0, 22, 25.5, 28, 32], [0.025, 0.05, 0.2, 0.75, 1]),
}
VALUES = {chess.PAWN: 208, chess.KNIGHT: 781, chess.BISHOP: 825, chess.ROOK: 1276, chess.QUEEN: 2538, chess.KING: 0}


def only(**rules):
    return dataclasses.replace(NONE, **rules)


@pytest.fixture(scope="module")
def real(reference):
    return load(reference), dict(np.load(reference.with_suffix(".rules.npz")))


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    entries = random_games(30, seed=3) + random_games(30, seed=4, chess960=True)
    return entries, load(write_plain(tmp_path_factory.mktemp("rules") / "games.plain", entries))


def test_captures_checks_and_material_are_nnue_pytorchs(real):
    positions, theirs = real
    for rule in ("capture", "check"):
        assert np.array_equal(judge(positions, only(**{rule: True}))[0], theirs[rule])
    assert np.array_equal(positions.material, theirs["material"])
    for lead in (1, 208, 209, 1000):
        assert np.array_equal(judge(positions, only(balanced=lead))[0], np.abs(theirs["material"]) < lead)


def test_results_are_kept_with_nnue_pytorchs_chances(real):
    positions, theirs = real
    scored = ~np.isnan(positions.score)
    chances = theirs["result_probability"][scored]
    kept = 1 - np.mean([judge(positions, only(result_mismatch=True), seed)[0][scored] for seed in range(40)], axis=0)
    for group in np.array_split(np.argsort(chances), 12):
        assert kept[group].mean() == pytest.approx(chances[group].mean(), abs=0.002)


def test_placeholder_zeros_are_those_of_a_walk_through_the_file(real):
    positions, expected, last_real, last_ply = real[0], [], 0, -1
    for score, result, ply in zip(positions.score.tolist(), positions.result, positions.ply, strict=True):
        expected.append(score == 0 and result != 0 and ply > last_ply and abs(last_real) > 100)
        last_real, last_ply = last_real if expected[-1] or np.isnan(score) else score, ply
    assert np.array_equal(judge(positions, only(false_zero=True))[0], expected)
    assert np.array_equal(judge(positions, only(unscored=True))[0], np.isnan(positions.score))


def test_each_rule_agrees_with_python_chess_and_a_position_counts_under_the_first(games):
    entries, positions = games
    verdicts, rare = [], set()
    for entry in entries:
        board, move = entry.board(), chess.Move.from_uci(entry.move)
        lead = sum(VALUES[piece.piece_type] * (1 if piece.color else -1) for piece in board.piece_map().values())
        takes = board.is_capture(move) and not board.is_en_passant(move)
        verdicts.append((entry.ply <= 9, takes, board.is_check(), abs(lead) < 781, entry.score > 50))
        rare.add((board.is_en_passant(move), board.is_castling(move), board.chess960))
    assert {(True, False, False), (False, True, False), (False, True, True)} <= rare

    options = {
        "early_ply": 9,
        "capture": True,
        "check": True,
        "balanced": 781,
        "rules": {"own": lambda p: p.score > 50},
    }
    verdicts = np.array(verdicts)
    for (name, value), expected in zip(options.items(), verdicts.T, strict=True):
        assert np.array_equal(judge(positions, only(**{name: value}))[0], expected)
    dropped, counts = judge(positions, only(**options))
    assert np.array_equal(dropped, verdicts.any(axis=1))
    firsts = np.bincount(verdicts[dropped].argmax(axis=1)).tolist()
    assert counts == dict(zip(("early_ply", "capture", "check", "balanced", "own"), firsts, strict=True))


@pytest.mark.parametrize("ply", [0, 70, 200, 240, 1000])
def test_the_result_rule_is_within_two_thousandths_of_the_formula(tmp_path, ply):
    labels = [(score, ply, result) for score in (-31000, -700, -240, 0, 330) for result in (-1, 0, 1)]
    positions = quiet(tmp_path, *labels)
    for at, label in enumerate(labels):
        kept = share_kept(positions[at], only(result_mismatch=True), 1_000_000, seed=at)
        assert kept == pytest.approx(result_chance(*label), abs=0.002)


@pytest.mark.parametrize(("preset", "first_ply", "random"), [("default", 0, 1), ("heavy", 17, 1 / 11)])
def test_a_presets_random_rules_are_independent_and_follow_its_curve(tmp_path, preset, first_ply, random):
    plies = [0, 3, 8, 16, 17, 19, 20, 24, 27, 31, 32, 300]
    positions = quiet(tmp_path, *((300, ply, 1) for ply in plies))
    for at, ply in enumerate(plies):
        chance = (ply >= first_ply) * random * result_chance(300, ply, 1) * np.interp(ply, *CURVES[preset])
        assert share_kept(positions[at], preset, 300_000) == pytest.approx(chance, abs=4.5 * np.sqrt(chance / 300_000))


def test_the_heavy_preset_counts_in_the_order_of_the_rules(real):
    positions, theirs = real
    counts = judge(positions, "heavy")[1]
    left = ~judge(positions, only(unscored=True, false_zero=True))[0]
    assert counts["early_ply"] == np.sum(left & (positions.ply <= 16))
    left &= positions.ply > 16
    chances = {
        "random": 10 / 11,
        "capture": theirs["capture"],
        "check": theirs["check"],
        "result_mismatch": 1 - theirs["result_probability"],
        "opening": 1 - np.interp(positions.ply, *CURVES["heavy"]),
    }
    for rule, chance in chances.items():
        expected, left = np.sum(left * chance), left * (1.0 - chance)
        assert counts[rule] == pytest.approx(expected, abs=4 * np.sqrt(expected))


def test_a_curve_of_ones_own_ends_at_its_last_point(tmp_path):
    positions, skip = (
        quiet(tmp_path, *((0, ply, 0) for ply in (0, 300, 400, 401))),
        only(opening=[(200, 0), (400, 0.5)]),
    )
    assert [share_kept(positions[at], skip, 100_000) for at in range(4)] == pytest.approx([0, 0.25, 0.5, 1], abs=0.006)


@pytest.mark.parametrize(
    ("line", "rules"),
    [
        ("{epd}", {"capture": True, "result_mismatch": True, "early_ply": 500, "opening": [(500, 0)]}),
        ("{epd} | -3000 | 1.0", {"unscored": True, "result_mismatch": True}),
        ("{epd} | 0 | 1.0", {"false_zero": True}),
        ('{fen} c9 "1-0";', {"result_mismatch": True}),
        ("{fen} ce -3000;", {"result_mismatch": True}),
    ],
)
def test_a_rule_lets_pass_what_lacks_its_input(games, tmp_path, line, rules):
    entries, path = games[0][:300], tmp_path / ("a.epd" if ";" in line else "a.fen")
    path.write_text("".join(line.format(fen=entry.fen, epd=entry.board().epd()) + "\n" for entry in entries))
    dropped, counts = judge(load(path), only(**rules))
    assert (len(dropped), dropped.any(), counts) == (300, False, {})


@pytest.mark.parametrize("skip", ["none", None])
def test_no_rules_drop_nothing(real, skip):
    assert not judge(real[0], skip)[0].any()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"capture": "no"}, TypeError, "capture"),
        ({"random": -1}, ValueError, "random"),
        ({"random": 0.5}, TypeError, "random"),
        ({"early_ply": True}, TypeError, "early_ply"),
        ({"balanced": -1}, ValueError, "balanced"),
        ({"opening": "light"}, ValueError, "heavy"),
        ({"opening": 20}, TypeError, "opening"),
        ({"opening": [(0, 1.5)]}, ValueError, "chance"),
        ({"opening": [(9, 0), (3, 1)]}, ValueError, "must not fall"),
        ({"rules": {"check": len}}, ValueError, "check"),
        ({"rules": {"mine": 3}}, TypeError, "mine"),
        ({"captures": False}, TypeError, "captures"),
    ],
)
def test_a_bad_option_is_named(options, error, message):
    with pytest.raises(error, match=message):
        dp.Skip(**options)
