import collections

import chess
import pytest

import datapipe as dp
from datapipe.formats.table import load_format
from tests.games import AWKWARD_FENS, Entry, board_of, entries_of, plain_text, random_games
from tests.text.samples import joined, records

pytestmark = pytest.mark.filterwarnings("error::datapipe.DataWarning")

FOUR = "4k3/8/8/8/8/8/4P3/6K1 b - -"
SIX = FOUR + " 7 40"


@pytest.mark.parametrize("suffix", ["fen", "epd"])
@pytest.mark.parametrize("chess960", [False, True])
def test_random_games_are_read_and_written_as_python_chess_has_them(read, rewrite, suffix, chess960):
    entries = random_games(15, chess960=chess960)
    text, expected = joined(records(suffix, entries))
    assert read(suffix, text) == expected
    assert rewrite("plain", plain_text(entries), suffix)[0] == text


def test_san_of_every_legal_move_is_that_of_python_chess(read, rewrite):
    boards = [board_of(fen) for fen in AWKWARD_FENS] + [entry.board() for entry in random_games(15)[::20]]
    pairs = [(board, move) for board in boards for move in board.legal_moves]
    expected = [board.uci(move) for board, move in pairs]
    spellings = (chess.Board.san, chess.Board.lan, chess.Board.uci)
    texts = ["".join(f"{board.epd()} bm {spell(board, move)};\n" for board, move in pairs) for spell in spellings]
    for text in texts:
        assert [entry.move for entry in read("epd", text)] == expected
        assert rewrite("epd", text, "epd")[0] == texts[0]


@pytest.mark.parametrize(
    ("line", "score", "ply", "result"),
    [
        (SIX, None, 79, None),
        (FOUR, None, -1, None),
        (FOUR + " 0 0", None, 1, None),
        (SIX + " | 150 | 1.0", -150, 79, -1),
        (SIX + "|+150|1-0", -150, 79, -1),
        (FOUR + " | -3 | [0.5]", 3, -1, 0),
        (SIX + " | 0 | 0", 0, 79, 1),
        (SIX + " | 32002 | 1", None, 79, -1),
        (SIX + " | 150 | * # unfinished", -150, 79, None),
        (SIX + " [1.0]", None, 79, -1),
        (SIX + " [1.0] 150", -150, 79, -1),
        (SIX + "; [0-1]", None, 79, 1),
        (SIX + ";1/2", None, 79, 0),
        (SIX + " 0", None, 79, 1),
        (FOUR + " 1-0", None, -1, -1),
        (FOUR + " 0.5;", None, -1, 0),
        (FOUR + ' "1/2-1/2";', None, -1, 0),
        (FOUR + ' c9 "1-0";', None, -1, -1),
        (SIX + '; C9 "0-1"', None, 79, 1),
        (FOUR + ' id "a; ce 5 | \\" é"; ce -150; fmvn 40; hmvc 7; noop;', -150, 79, None),
        (FOUR + " ce 32762;", 31995, -1, None),
        (FOUR + " ce -32763;", -31996, -1, None),
        (SIX + " | 150", -150, 79, None),
        (SIX + " | -150cp | 0.500000", 150, 79, 0),
        (SIX + " [1.000000] +150 cp", -150, 79, -1),
        (SIX.replace("K1", "K1/") + " | 150 | 1.0", -150, 79, -1),
        (FOUR + " bm #3;", 31995, -1, None),
        (FOUR + " bm #-3; ep; 00:01; PV: e8e7 g1g2;", -31994, -1, None),
        (FOUR + " bm (none); ce 5;", 5, -1, None),
        (FOUR + ' bm Ke7; c8 "10 2"; c9 "e8e7 e8d7";', None, -1, None),
        (SIX + " ;D1 5 ;D2 39", None, 79, None),
        (SIX + " | 150 | ½-½", -150, 79, 0),
        (FOUR + ' c9 "0.5-0.5";', None, -1, 0),
        (f"{FOUR} dm 3; from https://example.org/{FOUR.replace(' ', '_')}", 31995, -1, None),
        (FOUR + " dm 3; ce 900;", 31995, -1, None),
        (FOUR + " bm #-3; cdb eval: -900;", -31994, -1, None),
        (FOUR + " ; cdb eval: -M4, ply: 12; PV: e8e7;", -31996, -1, None),
        (FOUR + " ce 5; cdb eval: 31;", 5, -1, None),
        (FOUR + " ; cdb eval: unknown;", None, -1, None),
        (FOUR + " bm #3; Duals(2); --:-- @ C0/R-1/K4/P8/X9; 2'30\" (Gustav); (#4 é | a)", 31995, -1, None),
        (FOUR + ' acd 20; acs 1.25; id "1.25"; c0 "Ke7=10, Kd7=2"; 00:01; c9 "1-0";', None, -1, -1),
    ],
)
def test_every_style_of_label_gives_the_movers_values(read, line, score, ply, result):
    (entry,) = read("txt", line)
    assert (entry.score, entry.ply, entry.result) == (score, ply, result)


def test_the_cases_give_their_results(data):
    def case(name):
        return entries_of(dp.read(data / "cases" / name))

    lost = Entry(SIX, "0000", -150, 79, -1)
    assert case("mate-in.epd") == [Entry("6k1/R7/8/8/8/8/4K3/2R5 w - - 0 1", "0000", 31999, -1, None)]
    assert case("other-spellings.txt") == [lost._replace(result=None), lost, lost]
    assert case("labelled.book") == [lost]


def test_the_score_of_a_book_may_be_the_movers(read):
    text = f"{SIX} [1.0] -150\n{SIX} | 150 | 1.0"
    assert [entry.score for entry in read("epd", text, book_score="mover")] == [-150, -150]


@pytest.mark.parametrize(
    ("labels", "score", "result"),
    [("[1.0] 150", 150, -1), ("| 150 | 1.0", 150, 1), ("| 150 | 1-0", 150, -1), ('ce 150; c9 "1-0";', 150, -1)],
)
def test_the_view_says_whose_the_numbers_are_where_the_syntax_does_not(read, labels, score, result):
    (entry,) = read("txt", f"{SIX} {labels}", view="mover")
    assert (entry.score, entry.result) == (score, result)


@pytest.mark.parametrize("note", ['c2 "150"', "c0 -0.31", "150", "eval 31", 'c1 "score: 31"', "#3", "cdb eval: 0.31"])
def test_a_score_that_is_not_read_is_quoted_unless_its_line_has_another(read, note):
    with pytest.warns(dp.DataWarning) as caught:
        entries = read("epd", f"{FOUR} ce 5; {note};\n" + f"{FOUR} bm Ke7; {note};\n" * 2)
    assert [entry.score for entry in entries] == [5, None, None]
    (warning,) = caught
    assert "line 2: " in str(warning.message)
    assert note in str(warning.message)


@pytest.mark.parametrize(
    ("last", "options", "score", "result"),
    [
        ("0.5", {}, None, -1),
        ("0-1", {}, None, -1),
        ("150", {}, -1, None),
        ("0", {"columns": "fen,result"}, None, -1),
        ("0", {"columns": "fen,score"}, -1, None),
    ],
)
def test_a_lone_1_is_what_the_files_other_lines_or_the_user_say(read, monkeypatch, last, options, score, result):
    monkeypatch.setattr(load_format("fen"), "segment_bytes", 500)
    entries = read("txt", f"{SIX} | 1\n" * 100 + f"{SIX} | {last}\n" + f"{SIX} | 1\n" * 100, threads=3, **options)
    del entries[100]
    assert [(entry.score, entry.result) for entry in entries] == [(score, result)] * 200


@pytest.mark.parametrize("labels", [(1, 0), (1, -1, 0), (0, 2), ("150 | 1.0", 1)])
def test_lone_numbers_that_may_be_scores_or_results_are_an_error_that_says_how_to_choose(read, labels):
    with pytest.raises(dp.DataError, match="--columns fen,score or --columns fen,result"):
        read("txt", "".join(f"{SIX} | {label}\n" for label in labels))


def test_pawns_after_the_bar_are_not_taken_for_results(read):
    with pytest.raises(dp.DataError, match=r"line 1: .*score must be a whole number"):
        read("txt", f"{SIX} | 0.5\n{SIX} | 0.31\n")


def test_the_first_of_several_best_moves_is_taken(read):
    assert read("epd", FOUR + " bm Kd7!, Ke7; hmvc 7; fmvn 40;") == [Entry(SIX, "e8d7", None, 79, None)]


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (" 1", "four fields, or six"),
        (" | 150 1.0", "expected `| score | result`"),
        (" | 150 |", "result must be"),
        (" | 1.5cp", "score must be a whole number"),
        (" | 150cpx | 1.0", "score must be a whole number"),
        (" [0.500001]", "result must be"),
        (' c9 "draw";', "result must be"),
        (" bm #500;", "a mate such as #3"),
        (" bm #1.5;", "expected"),
        (" bm Xe7;", "SAN"),
        (" bm Ke7; note | 150 | 1.0", "expected"),
        (" dm 500;", "dm must be"),
        (" | 1.5 | 1.0", "score must be a whole number"),
        (" | 150 | -1", "result must be"),
        (" | 150 | 0.7", "result must be"),
        (" | 150 | 1.0 | 4", "expected"),
        (" [1.0", "result must be"),
        (" [1.0] 1.5", "expected"),
        (" 0 1 1 0", "expected"),
        (" e8e7 150 1-0", "expected"),
        (' c9 "1-0";' + FOUR, "expected"),
        (' id "open; ce 5;', "expected"),
        (" ce 5 fmvn 3;", "expected"),
        (" ce;", "score must be"),
        (" hmvc -1;", "whole numbers from 0"),
        (" bm Ke6;", "illegal or ambiguous"),
        (" bm O-O;", "illegal or ambiguous"),
        (" bm Ke7 ce 5;", "SAN"),
        (" ce 40000;", "--lossy"),
        (" | -32768 | 1.0", "--lossy"),
        (" | -32002 | 1.0", "--lossy"),
        (" fmvn 40000;", "--lossy"),
    ],
)
def test_a_bad_line_is_named_and_costs_only_itself(read, labels, cause):
    text = f"{SIX}\n{FOUR}{labels}\n{SIX}\n"
    with pytest.raises(dp.DataError, match=r"input\.fen: line 2: ") as raised:
        read("fen", text)
    assert cause in str(raised.value)
    assert FOUR in str(raised.value)
    with pytest.warns(dp.DataWarning):
        assert [entry.fen for entry in read("fen", text, on_error="skip")] == [SIX, SIX]


def test_an_ambiguous_best_move_is_an_error(read):
    with pytest.raises(dp.DataError, match="ambiguous"):
        read("epd", "7k/8/8/Q2Q4/8/Q7/8/K5N1 w - - bm Qac5;")


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        ("fen", f"{FOUR}\n{SIX}\n{FOUR} [0.5]\n{SIX} | 150 | *\n{FOUR} | -150 | 0.0\n"),
        ("epd", f'{FOUR}\n{FOUR} hmvc 7;\n{FOUR} c9 "0-1";\n{FOUR} bm Ke7; ce -32763;\n{FOUR} ce 31235;\n'),
    ],
)
def test_what_is_absent_stays_absent(rewrite, suffix, text):
    assert rewrite(suffix, text, suffix) == (text, {})


def test_fen_lines_count_what_they_leave_out(rewrite):
    text, changes = rewrite("epd", FOUR + " bm Ke7; hmvc 7;", "fen")
    assert (text, changes) == (FOUR + "\n", {"move left out": 1, "halfmove clock left out": 1})


def test_a_score_that_epd_would_turn_into_a_mate_is_an_error_or_clamped(rewrite):
    with pytest.raises(dp.DataError, match=r"position 1: score -32500.*--lossy"):
        rewrite("fen", FOUR + " | 32500 | *", "epd")
    assert rewrite("fen", FOUR + " | 32500 | *", "epd", lossy=True) == (FOUR + " ce -32767;\n", {"score clamped": 1})


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("zurichess-style-1000.epd", (1000, 0, 0, 378, 258, 364)),
        ("ethereal-style-100.epd", (100, 100, 0, 40, 30, 30)),
        ("cutechess-book-moves.pgn", (306, 262, 306, 0, 0, 306)),
        ("cutechess-frc.pgn", (396, 396, 396, 206, 0, 190)),
        ("bratko-kopec-bm.epd", (24, 0, 24, 0, 0, 0)),
        ("chess960-fens.txt", (10000, 0, 0, 0, 0, 0)),
        ("lichess-eval-game.pgn", (26, 25, 26, 0, 0, 26)),
        ("lichess-eval-1.jsonl", (1, 1, 1, 0, 0, 0)),
    ],
)
def test_users_files_give_their_counts(data, name, counts):
    entries = entries_of(dp.read(data / "imports" / name))
    results = collections.Counter(e.result if " w " in e.fen else e.result and -e.result for e in entries)
    scored, moved = sum(e.score is not None for e in entries), sum(e.move != "0000" for e in entries)
    assert (len(entries), scored, moved, results[1], results[0], results[-1]) == counts


@pytest.mark.parametrize("name", ["zurichess-style-1000.epd", "bratko-kopec-bm.epd"])
def test_real_epd_is_read_as_python_chess_reads_it(data, name):
    path, expected = data / "imports" / name, []
    for board, operations in map(chess.Board.from_epd, path.read_text().splitlines()):
        for_white = {"1-0": 1, "1/2-1/2": 0, "0-1": -1, None: None}[operations.get("c9")]
        move = operations.get("bm", [chess.Move.null()])[0]
        expected.append(Entry(board.fen(), move.uci(), None, -1, for_white and for_white * (1 if board.turn else -1)))
    assert entries_of(dp.read(path)) == expected


def test_a_real_book_has_the_boards_of_python_chess_and_the_movers_labels(data):
    path, expected = data / "imports/ethereal-style-100.epd", []
    for fen, result, score in (line.rsplit(maxsplit=2) for line in path.read_text().splitlines()):
        board = chess.Board(fen)
        sign, for_white = 1 if board.turn else -1, round(2 * float(result.strip("[]")) - 1)
        expected.append(Entry(board.fen(), "0000", sign * int(score), board.ply(), sign * for_white))
    assert entries_of(dp.read(path)) == expected


def test_real_chess960_fens_are_those_of_python_chess(data):
    path = data / "imports/chess960-fens.txt"
    fens = [entry.fen for entry in entries_of(dp.read(path))]
    assert fens == [board_of(line).fen() for line in path.read_text().splitlines()]
    assert sum(fen.split()[3] != "-" for fen in fens) == 13
