import io
import random
import re

import chess
import chess.engine
import chess.pgn
import pytest

import datapipe as dp
from datapipe.formats.table import load_format
from tests.games import AWKWARD_FENS, Entry, board_of, entries_of, random_game, random_games
from tests.text.samples import joined, records
from tests.text.samples import pgn_game as game


def score_before(node):
    """From python-chess's reading of `%eval`, or from a comment in cutechess's style."""
    comment = " ".join(node.comments) if hasattr(node, "comments") else node.comment  # Its versions differ.
    if found := re.match(r"([+-]?)M(\d+)/|(\S+\.\d+)/", comment):
        return round(100 * float(found[3])) if found[3] else int(f"{found[1]}{32000 - int(found[2])}")
    if (score := node.parent.eval()) is None:
        return None
    moves = score.relative.mate()
    return score.relative.score() if moves is None else 32001 - 2 * moves if moves > 0 else -32000 - 2 * moves


def read_by_python_chess(text):
    entries, file = [], io.StringIO(text)
    while record := chess.pgn.read_game(file):
        assert not record.errors
        board, for_white = record.board(), {"1-0": 1, "1/2-1/2": 0, "0-1": -1, "*": None}[record.headers["Result"]]
        for node in record.mainline():
            move = board.uci(node.move, chess960=board.has_chess960_castling_rights())
            result = for_white and for_white * (1 if board.turn else -1)
            entries.append(Entry(board.fen(), move, score_before(node), board.ply(), result))
            board.push(node.move)
    return entries


def annotated(entries, chance):
    """A game as python-chess writes it, with variations, glyphs, clocks and evaluations."""
    board = entries[0].board()
    record = node = chess.pgn.Game.from_board(board)
    record.headers["Result"] = chance.choice(["1-0", "1/2-1/2", "0-1", "*"])
    for entry in entries:
        if chance.random() < 0.2:
            node.add_variation(chance.choice(list(board.legal_moves)), comment="+9.00/9 (", starting_comment="Or")
        move = board.push_uci(entry.move)
        node = node.add_main_variation(move, nags=chance.sample(range(1, 140), chance.randrange(3)))
        node.set_clock(chance.uniform(0, 600))
        score = chance.choice([chess.engine.Cp(entry.score), chess.engine.Mate(entry.score % 9 - 4 or 20)])
        if chance.random() < 0.8:
            node.set_eval(chess.engine.PovScore(score, board.turn), chance.choice([None, 22]))
    return record.accept(chess.pgn.StringExporter(columns=chance.choice([None, 40]))) + "\n\n"


GOOD = game("1. e4 {+0.10/9} e5")


@pytest.mark.parametrize("chess960", [False, True])
def test_engine_games_give_every_position_but_the_last(read, chess960):
    text, expected = joined(records("pgn", random_games(15, chess960=chess960)))
    assert read("pgn", text) == expected


@pytest.mark.parametrize("name", ["cutechess-book-moves", "cutechess-frc", "lichess-eval-game"])
def test_real_games_are_read_as_python_chess_reads_them(data, name):
    path = data / f"imports/{name}.pgn"
    assert entries_of(dp.read(path)) == read_by_python_chess(path.read_text())


@pytest.mark.parametrize("chess960", [False, True])
def test_annotated_games_are_read_as_python_chess_reads_them(read, chess960):
    chance, text = random.Random(chess960), ""
    for seed in range(12):
        text += annotated(random_game(seed, chess960=chess960, plies=80), chance)
    expected = read_by_python_chess(text)
    assert 0 < sum(entry.score is None for entry in expected) < len(expected) / 2
    assert read("pgn", text) == expected


@pytest.mark.parametrize("spell", [chess.Board.san, chess.Board.lan, chess.Board.uci])
def test_every_legal_move_is_read_in_each_notation(read, spell):
    pairs = [(board, move) for board in map(board_of, AWKWARD_FENS) for move in board.legal_moves]
    text = "".join(game(spell(board, move), FEN=board.fen()) for board, move in pairs)
    assert [entry.move for entry in read("pgn", text)] == [board.uci(move) for board, move in pairs]


@pytest.mark.parametrize(
    "moves",
    [
        "e4 a6 e5 d5 exd6 Nf6 Bb5+ c6 Nf3 e6 O-O",
        "1.e4 a6 2.e5 2...d5 3.exd6e.p. Nf6 4.Bb5+!? c6 5.Nf3 e6 6.0-0",
        "1 e4 1. ... a6 2 e5 d5 3 exd6 e.p. Nf6 4 Bb5!?+ c6= 5 Nf3+- e6 +/- 6 O-O$1",
        "1. e2-e4 a7a6 2. e5{a}d5(2... -- 3. Z0 (3. 0000) *)3. e5xd6ep Ng8-f6 4. Bb5 c6 5. Nf3 e6 6. e1g1",
    ],
)
def test_numbers_glyphs_and_variations_change_nothing(read, moves):
    expected = "e2e4 a7a6 e4e5 d7d5 e5d6 g8f6 f1b5 c7c6 g1f3 e7e6 e1g1"
    assert " ".join(entry.move for entry in read("pgn", game(moves))) == expected


def test_the_cases_give_their_positions(data):
    mate = entries_of(dp.read(data / "cases/glyph-before-mate-sign.pgn"))
    assert [entry.move for entry in mate] == ["f2f3", "e7e5", "g2g4", "d8h4"]
    assert [entry.result for entry in entries_of(dp.read(data / "cases/unfinished-game.pgn"))] == [1, -1, None, None]


@pytest.mark.parametrize(
    "tags", ['[Result "½-½"]', '[Event "a "b" c"] [Result "?"] ; d', '[FEN ""][Variant "Chess 960"]']
)
def test_tags_as_people_write_them_are_read(read, tags):
    assert read("pgn", f"{tags}\n1. e4 ½-½") == [(chess.STARTING_FEN, "e2e4", None, 0, 0)]


@pytest.mark.parametrize(
    "tag",
    [
        r'[White "The \"Best\"] engine"]',
        r'[Site "C:\games\"]',
        '[Site "First line\nsecond line"]',
        '[Site "First line\r\n\r\n1. d4 and a third\r\n"]',
    ],
)
def test_an_odd_tag_changes_nothing_wherever_the_file_is_cut(read, monkeypatch, tag):
    clean = read("pgn", GOOD * 40)
    monkeypatch.setattr(load_format("pgn"), "segment_bytes", 53)
    assert (
        read("pgn", GOOD.replace("[Result", f"{tag}\n[Result") * 20 + GOOD.replace("\n\n1", f"\n{tag}\n1") * 20)
        == clean
    )


@pytest.mark.parametrize(
    ("spelling", "result"),
    [
        *((spelling, 0) for spelling in ("1/2", "0.5-0.5", "0,5-0,5", "½", "½:½", "1/2 - 1/2")),
        *((spelling, 1) for spelling in ("1:0", "1 - 0", "1\N{EN DASH}0")),
        *((spelling, -1) for spelling in ("0:1", "0\N{EM DASH}1")),
        *((spelling, None) for spelling in ("0-0", "0:0", "+/-", "1/2-0")),
    ],
)
def test_a_result_may_be_spelled_in_many_ways(read, spelling, result):
    text = game("1. e4", spelling) + game("", spelling) + game("1. e4", spelling)
    assert read("pgn", text) == [(chess.STARTING_FEN, "e2e4", None, 0, result)] * 2


def test_castling_with_zeros_is_told_from_a_double_forfeit(read):
    fen = "4k2r/8/8/8/8/8/8/4K2R w Kk - 0 1"
    assert [entry.move for entry in read("pgn", game("1.0-0", "0-0", FEN=fen))] == ["e1g1"]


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
        (game("1. e4 e5 2. Nf3 Nf6 3. Be2 Be7 4. Kg1"), "illegal or ambiguous move: '4. Kg1'"),
        (game("1. d4 d5 2. Nf3 Nf6 3. Nd2"), "illegal or ambiguous move: '3. Nd2'"),
        (game("1. e4 e4"), "illegal or ambiguous move: '1... e4'"),
        (game("1. e4 e5 2. ♘f3"), "expected a move"),
        (game("1. e4 \0\0\0\0 e5"), "expected a move"),
        (game("1. e4 -- 2. d4"), "null move"),
        (game("1. e4 {open e5"), "comment is never closed"),
        (game("1. e4 (1. d4 e5"), "variation is never closed"),
        (game("1. e4 {+400.00/9}"), "--lossy"),
        (game("1. e4", Variant="Atomic"), "variant: 'Atomic'"),
        (game("1. e4", "won"), "Result tag must be.*'won'"),
        ('[Event "?"]\n\n' + game("1. e4"), "tags but no moves"),
        ("e4 e5 1-0\n", "without tags must start at move 1"),
        (game("1. e4", FEN="nonsense"), "not a FEN"),
        (game("1. e4", FEN=chess.STARTING_FEN.replace(" 0 1", '"0 1')), "not a FEN"),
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


def test_an_illegal_move_among_games_without_tags_costs_only_its_game(read):
    with pytest.warns(dp.DataWarning, match="line 2"):
        entries = read("pgn", "1. e4 *\n1. a3 a3 *\n1. d4 *", on_error="skip")
    assert [entry.move for entry in entries] == ["e2e4", "d2d4"]


def test_a_game_longer_than_several_segments_is_read_whole(read, monkeypatch):
    monkeypatch.setattr(load_format("pgn"), "segment_bytes", 1 << 16)
    long = game("1. e4 {+0.10/9 " + "wordy\n" * 60_000 + "} e5")
    assert read("pgn", GOOD + long + GOOD + long) == read("pgn", GOOD * 4)


def test_pgn_cannot_be_written(rewrite):
    with pytest.raises(dp.DataError, match="read but not written"):
        rewrite("pgn", GOOD, "pgn")
