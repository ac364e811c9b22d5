import chess
import pytest

import datapipe as dp
from tests.games import random_games
from tests.text.samples import joined, records


def game(moves, result="1-0", **tags):
    lines = "".join(f'[{name} "{value}"]\n' for name, value in {"Event": "?", "Result": result, **tags}.items())
    return f"{lines}\n{moves} {result}\n\n"


GOOD = game("1. e4 {+0.10/9} e5")


@pytest.mark.parametrize("chess960", [False, True])
def test_engine_games_give_every_position_but_the_last(read, chess960):
    text, expected = joined(records("pgn", random_games(15, chess960=chess960)))
    assert read("pgn", text) == expected


@pytest.mark.parametrize(
    ("moves", "scores"),
    [
        ("1. e4 { [%eval 0.17] } 1... c5 { [%eval 0.29] [%clk 0:00:30] } 2. Nf3 { [%eval 9] }", [None, -17, 29]),
        ("1. e4 { [%clk 0:00:30]\n[%eval\n#3] } c5 { [%eval #3] } 2. Nf3", [None, -31994, 31995]),
        ("1. e4 { [%eval #-3] } c5 { [%eval #-3] } 2. Nf3", [None, 31995, -31994]),
        ("{ [%eval 0.2] } 1. e4?! { [%eval -1.13,22] } { A slip. } c5 $1 2. Nf3", [20, 113, None]),
        ("1. e4 {book} c5 {-0.17/15 0.30s} 2. Nf3 {0.00/9 1s, Draw by adjudication}", [None, -17, 0]),
        ("1. e4 {+M5/20, 0.1s, n=5} c5 {-M4/20 0s} 2. Nf3 {+1.15/3}", [31995, -31996, 115]),
        ("1. e4 {ERR/0 0.1s} c5 {/0 0.1s} 2. Nf3 {0.30s} {1/2-1/2}", [None, None, None]),
        ("1. e4 (1. d4 {+9.00/9} (1. c4) d5 {[%eval 9.0]}) 1... c5 ; 2. d4 {+9.00/9}\n\n2.Nf3", [None, None, None]),
    ],
)
def test_each_kind_of_comment_scores_the_right_position(read, moves, scores):
    entries = read("pgn", game(moves))
    assert [entry.move for entry in entries] == ["e2e4", "c7c5", "g1f3"]
    assert [entry.score for entry in entries] == scores


def test_a_game_may_start_from_a_position_with_black_to_move(read):
    fen = "4k3/8/8/8/8/8/4P3/6K1 b - - 7 40"
    first, second = read("pgn", game("40... Ke7 {[%eval 1.5]} 41. e4", FEN=fen, Variant="From Position"))
    assert (first, second[1:]) == ((fen, "e8e7", None, 79, -1), ("e2e4", 150, 80, 1))


def test_an_unfinished_game_has_no_result_and_a_forfeit_no_position(read):
    assert read("pgn", game("") + game("1. e4", "*")) == [(chess.STARTING_FEN, "e2e4", None, 0, None)]


def test_games_need_no_tags_and_no_line_between_them(read):
    clean = read("pgn", GOOD * 2)
    assert read("pgn", "1. e4 {+0.10/9} e5 1-0\n" * 2) == clean
    assert read("pgn", GOOD.replace("\n\n", "\n") * 2) == clean
    assert read("pgn", GOOD.strip() * 2) == clean


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (game("1. e4 e5 2. Ke3"), "illegal or ambiguous move: '2. Ke3'"),
        (game("1. e4 e5 2. Xf3"), "expected a move of PGN: 'Xf3 1-0'"),
        (game("1. e4 e5 2. ♘f3"), "expected a move"),
        (game("1. e4 \0\0\0\0 e5"), "expected a move"),
        (game("1. e4 -- 2. d4"), "null move"),
        (game("1. e4 {open e5"), "comment is never closed"),
        (game("1. e4 (1. d4 e5"), "variation is never closed"),
        (game("1. e4 {[%eval 17,20]} e5"), "%eval must be in pawns"),
        (game("1. e4 {+400.00/9}"), "--lossy"),
        (game("1. e4", Variant="Atomic"), "variant: 'Atomic'"),
        (game("1. e4", FEN="nonsense"), "not a FEN"),
        (game("1. Kb1", FEN="8/8/8/8/8/8/8/K7 w - - 0 1"), "impossible position"),
        (game("1. e4").replace(" 1-0", " 0-1"), "Result tag is 1-0"),
        (game("1. e4").replace(" 1-0", ""), "truncated"),
        (game("1. e4").replace('"?"]', '"?'), "tags"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_bad_game_is_named_by_its_first_line_and_costs_only_itself(read, bad, cause):
    with pytest.raises(dp.DataError, match=f"line 6: .*{cause}"):
        read("pgn", GOOD + bad + GOOD)
    with pytest.warns(dp.DataWarning):
        assert read("pgn", GOOD + bad + GOOD, on_error="skip") == read("pgn", GOOD + GOOD)


def test_every_cut_inside_a_game_is_an_error(read):
    for size in range(1, len(GOOD.strip())):
        with pytest.raises(dp.DataError):
            read("pgn", GOOD + GOOD[:size])


def test_a_game_longer_than_several_pieces_is_read_whole(read):
    long = game("1. e4 {+0.10/9 " + "wordy\n" * 60_000 + "} e5")
    assert read("pgn", GOOD + long + GOOD + long) == read("pgn", GOOD * 4)


def test_pgn_cannot_be_written(rewrite):
    with pytest.raises(dp.DataError, match="read but not written"):
        rewrite("pgn", GOOD, "pgn")
