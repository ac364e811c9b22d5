"""What `Positions`, `where` and Numba rules say of a move, against python-chess."""

import chess
import numba
import numpy as np
import pytest

import datapipe as dp
from tests.games import AWKWARD_FENS, Entry, board_of, entries_of, random_games, write_plain
from tests.rules.common import judge, load

VALUES = {None: 0, chess.PAWN: 100, chess.KNIGHT: 300, chess.BISHOP: 300, chess.ROOK: 500, chess.QUEEN: 900}
QUESTIONS = ("is_capture", "is_promotion", "is_en_passant", "is_castling")


def best_captures(board, square, side):
    """What a side can gain on a square, by moving the pieces of a board."""
    attackers = sorted(board.attackers(side, square), key=board.piece_type_at)
    if not attackers:
        return 0
    after, taken = board.copy(stack=False), board.piece_type_at(square)
    after.set_piece_at(square, after.remove_piece_at(attackers[0]))
    if after.piece_type_at(square) == chess.KING and after.attackers(not side, square):
        return 0
    return max(0, VALUES[taken] - best_captures(after, square, not side))


def exchange(board, move):
    if board.is_castling(move):
        return 0
    gain = 100 if board.is_en_passant(move) else VALUES[board.piece_type_at(move.to_square)]
    gain += VALUES[move.promotion] - 100 if move.promotion else 0
    after = board.copy(stack=False)
    after.push(move)
    return gain - best_captures(after, move.to_square, after.turn)


@pytest.fixture(scope="module")
def games(tmp_path_factory):
    """A file, its entries, and each field's values."""
    entries = random_games(30, seed=3) + random_games(30, seed=4, chess960=True)
    for board in map(board_of, AWKWARD_FENS):
        entries += [Entry(board.fen(), board.uci(move), 0, board.ply(), 0) for move in board.legal_moves]
    pairs = [(board := entry.board(), board.parse_uci(entry.move)) for entry in entries]
    answers = {
        "has_move": lambda board, move: True,
        "in_check": lambda board, move: board.is_check(),
        "is_capture": chess.Board.is_capture,
        "is_promotion": lambda board, move: bool(move.promotion),
        "is_en_passant": chess.Board.is_en_passant,
        "is_castling": chess.Board.is_castling,
        "see": exchange,
    }
    expected = {name: np.array([answer(*pair) for pair in pairs]) for name, answer in answers.items()}
    return write_plain(tmp_path_factory.mktemp("moves") / "games.plain", entries), entries, expected


@pytest.mark.parametrize("name", ["has_move", "in_check", *QUESTIONS, "see"])
def test_positions_and_where_agree_with_python_chess(games, name):
    path, entries, expected = games
    assert expected[name].any() and np.array_equal(getattr(load(path), name), expected[name])
    chosen = [entry.move for entry, value in zip(entries, expected[name], strict=True) if value > 0]
    assert [entry.move for entry in entries_of(dp.read(path, where=f"{name} > 0"))] == chosen


def test_numba_rules_see_the_move_and_find_none_where_there_is_none(games):
    @numba.njit
    def is_special(position):
        is_rare = position.is_promotion or position.is_en_passant or position.is_castling
        return is_rare or (position.is_capture and position.see >= 0) or (position.has_move and position.in_check)

    path, entries, expected = games
    skip, rare = dp.Skip("none", rules={"special": is_special}), sum(expected[name] for name in QUESTIONS[1:]) > 0
    special = rare | expected["is_capture"] & (expected["see"] >= 0) | expected["in_check"]
    assert np.array_equal(judge(load(path), skip)[0], special)
    assert not judge(dp.Positions.from_fens(entry.fen for entry in entries), skip)[0].any()


def test_without_a_move_only_a_check_is_known(games, tmp_path):
    _, entries, expected = games
    (path := tmp_path / "bare.fen").write_text("".join(f"{entry.fen}\n" for entry in entries))
    positions = load(path)
    assert not positions.has_move.any() and np.array_equal(positions.in_check, expected["in_check"])
    for name in (*QUESTIONS, "see"):
        assert np.isnan(getattr(positions, name)).all()
        assert not list(dp.read(path, where=f"{name} or {name} == 0"))
