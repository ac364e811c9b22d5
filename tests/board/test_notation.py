import chess
import pytest

import datapipe as dp
from tests.games import AWKWARD_FENS, board_of, random_games, write_plain

START = chess.STARTING_FEN


@pytest.mark.parametrize("chess960", [False, True])
def test_fens_come_back_as_python_chess_writes_them(chess960):
    entries = random_games(15, chess960=chess960)
    fens = [entry.fen for entry in entries]
    positions = dp.Positions.from_fens(fens)
    assert positions.fens() == fens
    assert positions.ply.tolist() == [entry.ply for entry in entries]
    assert set(positions.moves()) == {"0000"}


def test_shredder_and_x_fen_name_the_same_rights():
    boards = [board_of(fen) for fen in AWKWARD_FENS] + [entry.board() for entry in random_games(15, chess960=True)]
    expected = [board.fen() for board in boards]
    assert dp.Positions.from_fens(board.shredder_fen() for board in boards).fens() == expected
    assert dp.Positions.from_fens(expected).fens() == expected


@pytest.mark.parametrize("chess960", [False, True])
def test_each_move_can_be_played_on_its_board(tmp_path, chess960):
    entries = random_games(15, chess960=chess960)
    (positions,) = dp.read(write_plain(tmp_path / "games.plain", entries))
    assert positions.moves() == [entry.move for entry in entries]
    pairs = [(board, board.parse_uci(move)) for board, move in zip(positions.boards(), positions.moves(), strict=True)]
    assert [board.fen() for board, _ in pairs] == [entry.fen for entry in entries]
    assert any(board.is_castling(move) and board.chess960 == chess960 for board, move in pairs)


def test_four_fields_give_no_ply():
    positions = dp.Positions.from_fens([" 4k3/8/8/8/8/8/4P3/6K1  b - -\n"])
    assert positions.ply.tolist() == [-1]
    assert positions.fens() == ["4k3/8/8/8/8/8/4P3/6K1 b - - 0 1"]


def test_no_fens_give_no_positions():
    positions = dp.Positions.from_fens([])
    assert (len(positions), positions.fens(), positions.moves(), positions.boards()) == (0, [], [], [])


@pytest.mark.parametrize(
    ("fen", "cause"),
    [
        ("", "eight ranks"),
        (START.replace("/8/8/8/8/", "/8/8/8/"), "eight ranks"),
        (START.replace("/8/8/8/8/", "/7/81/8/8/"), "eight ranks"),
        (START.replace("RNBQ", "RNXQ"), "eight ranks"),
        (START.split()[0], "four fields"),
        (START.removesuffix(" - 0 1"), "four fields"),
        (START.removesuffix(" 1"), "four fields"),
        (START.replace(" 0 1", " -1 1"), "four fields"),
        (START + " 5", "four fields"),
        (START + "\n" + START, "four fields"),
        (START.replace(" w ", " white "), "w or b"),
        (START.replace("KQkq", "KQxq"), "castling rights"),
        (START.replace("RNBQKBNR", "RNBQKBN1"), "no king or rook"),
        (START.replace("KQkq", "Bkq"), "no king or rook"),
        (START.replace(" - ", " e4 "), "en-passant"),
        (START.replace(" 0 1", " 0 40000"), "above 65535"),
        (START.replace(" 0 1", f" {2**64} 1"), "above 65535"),
        ("8/8/8/8/8/8/8/K7 w - - 0 1", "one king"),
        ("k6R/8/8/8/8/8/8/K7 w - - 0 1", "not to move is in check"),
        ("k7/8/8/8/8/8/8/K6p w - - 0 1", "first or last rank"),
    ],
)
def test_a_bad_fen_is_named_by_its_index_with_the_cause(fen, cause):
    with pytest.raises(dp.DataError, match=rf"fens\[2\]: .*{cause}"):
        dp.Positions.from_fens([START, START, fen, START])


@pytest.mark.parametrize("fens", [START, [START, None], [chess.Board()]])
def test_only_a_list_of_strings_is_taken(fens):
    with pytest.raises(TypeError):
        dp.Positions.from_fens(fens)
