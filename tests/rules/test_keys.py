import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.board.positions import rows_of
from datapipe.rules.keys import NO_BIN, joint_key
from tests.games import random_games, write_plain


def total(board, values, colours):
    return sum(value * len(board.pieces(kind, colour)) for kind, value in enumerate(values, 1) for colour in colours)


def material(_, board):
    own, other = (total(board, (208, 781, 825, 1276, 2538), [colour]) for colour in (board.turn, not board.turn))
    return np.clip(round((own - other) / 208), -10, 10) + 10


def king_bucket(_, board):
    rank, file = divmod((board if board.turn else board.mirror()).king(chess.WHITE), 8)
    return 4 * (7 - rank) + min(file, 7 - file)


MODELS = {
    "piece_count": lambda _, board: len(board.piece_map()),
    "ply": lambda entry, _: min(entry.ply // 10, 20),
    "score": lambda entry, _: np.clip(round(entry.score / 100), -10, 10) + 10,
    "result": lambda entry, _: entry.result + 1,
    "material": material,
    "phase": lambda _, board: min(total(board, (0, 1, 1, 2, 4), chess.COLORS), 24),
    "king_bucket": king_bucket,
}


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    entries = [entry._replace(score=3 * entry.score) for entry in random_games(16, seed=5, plies=300)]
    positions = dp.Positions.concatenate(dp.read(write_plain(tmp_path_factory.mktemp("keys") / "a.plain", entries)))
    return [(entry, entry.board()) for entry in entries], rows_of(positions)


@pytest.mark.parametrize("name", MODELS)
def test_a_named_key_agrees_with_python_chess(games, name):
    expected, key = [MODELS[name](*position) for position in games[0]], joint_key(name)
    assert key.bins(games[1]).tolist() == expected
    assert max(expected) == key.size - 1


def test_a_joint_key_has_a_bin_for_each_combination(games):
    key = joint_key(("result", dp.Key(lambda positions: positions.white_to_move, bins=2), "phase"))
    expected = [[entry.result + 1, board.turn, MODELS["phase"](entry, board)] for entry, board in games[0]]
    assert np.transpose(np.unravel_index(key.bins(games[1]), (3, 2, 25))).tolist() == expected


@pytest.mark.parametrize("key", ["ply", "score", "result", ("piece_count", "score"), ("result", "phase")])
def test_a_position_that_lacks_the_keys_input_has_no_bin(key):
    assert joint_key(key).bins(rows_of(dp.Positions.from_fens([chess.Board().epd()]))).tolist() == [NO_BIN]


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        ("pieces", ValueError, "piece_count"),
        ((), ValueError, "needs a key"),
        (("piece_count", "ply", "score", "phase"), ValueError, "limit"),
        (lambda positions: positions.score, TypeError, "whole numbers"),
        (lambda positions: [0], ValueError, "a value for each"),
        (lambda positions: -positions.piece_count, ValueError, "bin -32"),
        (dp.Key(lambda positions: positions.piece_count, bins=32), ValueError, "bin 32"),
    ],
)
def test_a_bad_key_is_refused(games, key, error, message):
    with pytest.raises(error, match=message):
        joint_key(key).bins(games[1])
