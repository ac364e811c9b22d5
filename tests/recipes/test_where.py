"""`where` against Python's own evaluation over python-chess's boards."""

import math
import random

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.board.positions import rows_of
from datapipe.where.filter import where_filter

NAMES = {"pawn": chess.PAWN, "knight": chess.KNIGHT, "bishop": chess.BISHOP, "rook": chess.ROOK, "queen": chess.QUEEN}
LABELS = ("score", "result", "ply")


@pytest.fixture(scope="module")
def labelled():
    """More than two of the kernel's blocks, so that the last is a short one."""
    positions = next(dp.read(dp.sample_path()))[:40_000:67]
    return positions[~np.isnan(positions.score)]


def fields_of(positions):
    arrays = {name: getattr(positions, name).tolist() for name in (*LABELS, "material", "phase", "king_bucket")}
    for row, board in enumerate(positions.boards()):
        types = [piece.piece_type for piece in board.piece_map().values()]
        yield {
            **{f"{name}_count": types.count(piece_type) for name, piece_type in NAMES.items()},
            **{name: values[row] for name, values in arrays.items()},
            **{f"has_{name}": True for name in LABELS},
            "piece_count": len(types),
            "halfmove_clock": board.halfmove_clock,
            "white_to_move": board.turn,
        }


def kept(positions, *expressions):
    return where_filter(*expressions)(rows_of(positions)).tolist()


def random_expression(chance, names, depth):
    if depth == 0:
        return chance.choice([*names, "0", "1", "2", "-3", "0.5", "20", "True"])
    forms = ["{} + {}", "{} - {}", "{} * {}", "{} / 4", "{} // 3", "{} % 7", "{} % -2", "{} ** 2", "-{}", "+{}"]
    forms += [f"{{}} {operator} {{}}" for operator in ("<", "<=", ">", ">=", "==", "!=", "and", "or")]
    forms += ["not {}", "abs({})", "min({}, {})", "max({}, {}, {})", "{} < {} <= {}", "{} or {} or {}"]
    parts = [f"({random_expression(chance, names, chance.randrange(depth))})" for _ in range(3)]
    return chance.choice(forms).format(*parts)


def test_every_field_has_its_value(labelled):
    fields = list(fields_of(labelled))
    for name in fields[0]:
        for value in {fields[0][name], fields[300][name], fields[-1][name]}:
            assert kept(labelled, f"{name} == {value}") == [one[name] == value for one in fields], name


def test_random_expressions_mean_what_they_mean_in_python(labelled):
    chance, fields, mixed = random.Random(1), list(fields_of(labelled)), 0
    for _ in range(400):
        text = f"({random_expression(chance, list(fields[0]), 3)}) {chance.choice(['', '> 1', '% 2 < 1'])}"
        code = compile(text, "where", "eval")
        expected = [bool(eval(code, {}, one)) for one in fields]
        assert kept(labelled, text) == expected, text
        mixed += len(set(expected)) == 2
    assert mixed > 100


def test_several_expressions_must_all_hold(labelled):
    expected = ((labelled.ply > 20) & (labelled.score > 0)).tolist()
    assert kept(labelled, "ply > 20", None, "score > 0") == expected
    assert kept(labelled, "ply > 20 and score > 0", "ply > 20") == expected
    assert where_filter(None, " ") is None


@pytest.mark.parametrize("label", LABELS)
def test_a_comparison_with_a_missing_label_is_false(label):
    bare = dp.Positions.from_fens(["4k3/8/8/8/8/8/4P3/6K1 b - -"])
    for value in (label, f"abs({label})", f"0 * {label}", f"min({label}, 1)", f"max(1, {label})", f"{label} ** 0"):
        for operator in ("<", "<=", "==", "!=", ">", ">="):
            assert kept(bare, f"{value} {operator} 1") == kept(bare, f"1 {operator} {value}") == [False]
    assert kept(bare, label) == kept(bare, f"has_{label}") == [False]
    assert kept(bare, f"not {label} > 0") == kept(bare, f"not has_{label} or {label} > 0") == [True]


@pytest.mark.parametrize("value", ["1 / score", "1 // score", "1 % score", "score ** -1", "(score - 1) ** 0.5"])
def test_arithmetic_without_an_answer_is_missing(value):
    positions = dp.Positions.from_fens([chess.STARTING_FEN] * 3, score=[0, 2, math.nan])
    assert kept(positions, f"{value} >= 0 or {value} < 0") == [False, True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("scroe > 1", r"column 1 .*no field 'scroe' \(did you mean 'score'"),
        ("  ply > 1 and\n Score > 1", r"column 16 .*did you mean 'score'"),
        ("ply > 1 and __import__('os').mkdir('ran')", "column 13 .*cannot be used"),
        ("score.real > 1", "column 1 .*'score.real' cannot be used"),
        ("ply in (1, 2)", "cannot be used"),
        ("ply is None", "cannot be used"),
        ("ply > 1 & score > 1", "column 7 .*cannot be used"),
        ("ply > 'a'", "column 7 .*cannot be used"),
        ("ply > 1j", "column 7 .*cannot be used"),
        ("1 if ply else 0", "cannot be used"),
        ("(x := 1)", "cannot be used"),
        ("min(*ply, 1)", "cannot be used"),
        ("max(ply, 1, key=abs)", "cannot be used"),
        ("ply ≥ 3", "column 5 .*cannot be used"),
        ("ply > 1 # late\nand score > 0", "column 9 .*cannot be used"),
        ("abs(ply, 1)", "abs takes one value"),
        ("min(ply)", "min takes two or more"),
        ("ply = 3", "column 5"),
        ("ply >", "column 6"),
        ("ply < 1e999", "too large"),
        ("ply < " + "9" * 400, "too large"),
        ("1 + " * 600 + "1", "limit of 2,000"),
        ("1+" * 900 + "1", "limit of 300"),
        ("-" * 1900 + "1", "limit of 300"),
        ("(" * 900 + "1" + ")" * 900, "nested|limit of 300"),
    ],
    ids=lambda value: value[:24],
)
def test_anything_else_is_refused_with_its_place(text, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        dp.Stream("games.binpack", where=text)
    assert not list(tmp_path.iterdir())


def test_the_deepest_expression_within_the_limit_works(labelled):
    assert kept(labelled, "-" * 296 + "ply > 20") == (labelled.ply > 20).tolist()
