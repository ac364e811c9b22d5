"""Every writer's comments give their scores, and scores that are not understood are not lost in silence."""

import itertools
import json

import pytest

import datapipe as dp
from datapipe.cli.main import main
from datapipe.formats.table import load_format
from tests.text.samples import pgn_game

pytestmark = pytest.mark.filterwarnings("error::datapipe.DataWarning")


def commented(*comments):
    return pgn_game(" ".join(f"{move} {{{text}}}" for move, text in zip(("e4", "c5", "Nf3"), comments, strict=False)))


def scores_of(entries):
    return [entry.score for entry in entries]


def long_game(form, scores, result="1-0"):
    """Knights go out and back, with a comment for each score."""
    moves = itertools.cycle(("Nf3", "Nf6", "Ng1", "Ng8"))
    return pgn_game(" ".join(f"{next(moves)} {{{form.format(score / 100)}}}" for score in scores), result)


STYLES = {
    "Lichess": ((" [%eval 0.17] ", " [%eval 0.29] [%clk 0:00:30] ", " [%eval 9] "), [None, -17, 29]),
    "Lichess, White mates": ((" [%clk 0:00:30]\n[%eval\n#3] ", "[%eval #3]", ""), [None, -31994, 31995]),
    "Lichess, Black mates": (("[%eval #-3]", "[%eval #-3,22]", ""), [None, 31995, -31994]),
    "cutechess": (("book", "-0.17/15 0.30s", "0.00/9 1s, Draw by adjudication"), [None, -17, 0]),
    "cutechess, mates": (("+M5/20, 0.1s, n=5", "-M4/20 0s", "+1.15/3"), [31995, -31996, 115]),
    "cutechess, long mates": (("+9997.99/40 1s", "-9990.01/40", "+M199/40"), [31799, -31001, 31801]),
    "decimal commas": (("+0,31/9", "-1,5/9", "0,07"), [31, -150, 7]),
    "fastchess without scores": (("ERR/0 0.1s", "/0 0.100s, tl=1.25s, n=0", "0.30s"), [None, None, None]),
    "OpenBench": (("+0.31 14/22 120 250000", "-M8\n15/24 90 7", "0.00 1/1 0 1"), [31, -31992, 0]),
    "OpenBench, compact": (("+0.31", "-M8", "unknown"), [31, -31992, None]),
    "OpenBench, a long mate": (("book", "-9997.99", "+0.31/14, line=wv=9.00"), [None, -31799, 31]),
    "c-chess-cli": (("M2/9", "-850/9 3ms", "-M3/9 1ms"), [31997, -850, -31994]),
    "c-chess-cli, zero": (("0/1", "M1/9", "M10/9"), [0, 31999, 31981]),
    "mates alone count plies": (("M3/9", "-M2/9", "M1/9"), [31997, -31998, 31999]),
    "Arena": (("(e2-e4 c7-c5+)\n+0.31/11\n3", "-M2/1 0", "(g1f3) +M2/3 1 Black resigns"), [31, -31996, 31997]),
    "TCEC": (("book, mb=+0+0-1+0+0,", "d=28, pv=c5 Nf3, wv=0.27, R50=49,", " ev=9.00, wv=-1.50"), [None, -27, -150]),
    "TCEC, mates": (("d=1, wv=M5,", "d=1, wv=M4,", "d=1, wv=-M2,"), [31995, -31996, -31998]),
    "ChessBase": (("-0.41/20 329", "0.\r\n29/20 234 (Nd7)", "#3/\n18 84"), [-41, -29, 31995]),
    "no plus sign, but a unit of time": (("0.41/20 3s", "0.29/20 0.5s", "0.00/9 1"), [41, 29, 0]),
    "scripts": ((" 0.31 ", " -2 ", " 0.30000000000000004 [%clk 0:01:00] "), [31, -200, 30]),
    "scripts, mates": ((" #3 ", " #-2 ", "0.126, White wins"), [31995, -31996, 13]),
    "signed centipawns": (("+24/8 1s", "-\n30/8", "0/9"), [24, -30, 0]),
    "c-chess-cli, no signs": (("24/8", "30/8", "1/2"), [24, 30, 1]),
    "c-chess-cli, mate codes": (("32765/9 1ms", "-32767/9 1ms", ""), [31997, -31998, None]),
    "xboard": (("+0.31/14 3", "-0.27/12 3", "0.00/12 1:02"), [31, -27, 0]),
    "CCRL": (("+0.00/1 0s", "(c5) -0.27/17 35s", "+0.00/1 0s"), [None, -27, 0]),
    "older TCEC": (("ev=0.00, d=1, mt=00:00:00,", "ev=-0.18, d=27, pd=Nf3,", "ev=0.00, d=1,"), [None, 18, 0]),
    "TCEC, ev beside wv": (("ev=0.00, d=1, wv=0.00,", "ev=-0.09, d=26, wv=0.09,", "ev=#2, wv=#2"), [None, -9, 31997]),
    "ChessBase, Black is better": (("-0.60/20 5", "-0.62/20 4 (e5)", "-0.70/20"), [-60, 62, -70]),
    "ChessBase, wrapped": (("-\r\n0.4\n1/20 3", "1\n2.\n50\n/\n20\n4", "-0. 29/ 20 5"), [-41, -1250, -29]),
    "ChessBase's %eval": (("[%eval 0,0]", "[%eval -32747,\n21] [%emt 0:00:05]", ""), [None, None, -31980]),
    "ChessBase's %eval, no depth": (("[%eval 31,20]", "[%eval -45]", ""), [None, -31, -45]),
    "a command before the score": (("[%emt 0:00:05] +0.31/9", "[%clk 0:01:00]", ""), [31, None, None]),
    "a lone number beside a search is no score": (("+0.31/9", "5", "12/05/2020"), [31, None, None]),
}


@pytest.mark.parametrize("style", STYLES)
def test_each_style_gives_the_movers_scores(read, style):
    comments, scores = STYLES[style]
    assert [entry.score for entry in read("pgn", commented(*comments))] == scores


@pytest.mark.parametrize(
    ("moves", "scores"),
    [
        ("{ [%eval 0.2] } 1. e4?! { [%eval -1.13,22] } { (0.20 → -1.13) A slip. } c5 $1 2. Nf3", [20, 113, None]),
        ("1. e4 (1. d4 {+9.00/9} (1. c4) d5 {[%eval 9.0]}) 1... c5 ; 2. d4 {+9.00/9}\n\n2.Nf3", [None, None, None]),
        ("{[%evp 1,3,29997,-29998,0]} 1. e4 c5 2. Nf3", [None, -31997, -31998]),
        ("{[%evp 0,4,1,2,3,4,5]} 1. e4 {+0.31/9} c5 {[%eval 0.5]} 2. Nf3", [31, -2, 50]),
        ("1. e4 {[%eval 0.3]} (1. d4 {[%evp 0,0,9]}) {[%eval 0.9]} c5 ({+9.00/9} 1... e5) 2. Nf3", [None, -30, None]),
        ("{0.5} 1. e4 {Good.} {+0.31/9} {7} c5 (1... e5) {-0.27/9} 2. Nf3", [31, -27, None]),
    ],
)
def test_a_comment_scores_the_right_position(read, moves, scores):
    assert [entry.score for entry in read("pgn", pgn_game(moves))] == scores


OPEN_FORMS = ["{:+.2f}/9 1s", "{:+.2f} 9/9 1 1", "(e4) {:+.2f}/9 3", "{:.2f}/9 3", "{:.2f}", "{:+.2f}", "ev={:.2f},"]


@pytest.mark.parametrize("form", OPEN_FORMS)
@pytest.mark.parametrize(
    ("options", "scores"),
    [
        ({"view": "mover"}, [310, 320, 330, 340]),
        ({"view": "white"}, [310, -320, 330, -340]),
        ({"view": "white", "scored": "before"}, [310, -320, 330, -340]),
        ({"view": "white", "scored": "after"}, [None, -310, 320, -330]),
        ({"view": "mover", "scored": "after"}, [None, 310, 320, 330]),
    ],
)
def test_the_users_word_always_wins(read, form, options, scores):
    assert scores_of(read("pgn", long_game(form, [310, 320, 330, 340]), **options)) == scores


@pytest.mark.parametrize("form", ["wv={:.2f}", "[%eval {:.2f}]"])
def test_a_view_that_the_syntax_fixes_is_neither_replaced_nor_doubted(read, form):
    text = long_game(form, [500, -500] * 4)
    assert read("pgn", text, view="mover") == read("pgn", text)


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("form", OPEN_FORMS)
def test_the_usual_view_is_the_same_whoever_wins_and_the_other_is_an_error(read, form, sign):
    whites = [sign * score for score in range(300, 380, 10)]
    movers = [score * (-1) ** ply for ply, score in enumerate(whites)]
    usual, other = (whites, movers) if form in ("{:.2f}/9 3", "ev={:.2f},") else (movers, whites)
    assert scores_of(read("pgn", long_game(form, usual))) == movers
    with pytest.raises(dp.DataError, match=r"line 1: .*--view.*--scored after"):
        read("pgn", long_game(form, other))


def test_a_wrong_view_is_no_damage_to_pass_over(read):
    """The quiet games beside it would be misread."""
    text = long_game("{:+.2f}/9 1s", [30] * 8) + long_game("{:+.2f}/9 1s", [300] * 8)
    with pytest.raises(dp.DataError, match=r"line 6: .*--view"):
        read("pgn", text, on_error="skip")


@pytest.mark.parametrize("scores", [[40] * 60, [150] * 5, [900, 900], [320] * 6 + [-400, 400] * 10])
def test_engines_that_disagree_for_a_while_are_no_error(read, scores):
    assert scores_of(read("pgn", long_game("{:+.2f}/9 1s", scores))) == scores


@pytest.mark.parametrize(("threads", "size"), [(1, 1 << 20), (3, 211), (2, 1009)])
def test_no_score_depends_on_cuts_or_threads(read, monkeypatch, threads, size):
    monkeypatch.setattr(load_format("pgn"), "segment_bytes", size)
    text = "".join(commented(*comments) for comments, _ in STYLES.values()) * 3
    assert scores_of(read("pgn", text, threads=threads)) == [one for _, scores in STYLES.values() for one in scores] * 3


def test_a_score_is_rounded_once(read):
    text = commented("+0.314/9", "-0.004/9", "+M5/9") + commented("[%eval 0.126]", "[%eval 0.0049]", "")
    assert scores_of(read("pgn", text, score_scale=10)) == [314, -4, 31995, None, -126, 5]


@pytest.mark.parametrize(
    "comment",
    [
        "eval=31",
        "score cp -31 depth 9",
        "d=9 e=0.31",
        "31cp",
        "[%eval 150]",
        "[%eval 1.5 x]",
        "[%evp 0,5,1,2]",
        "[%cp 31]",
        "wv=31,",
        "+0.31/300",
        "-31",
        "Score: #3",
        "9:-0.3",
        "9 +M3",
        "0.3 d9",
    ],
)
def test_scores_in_an_unknown_style_give_a_warning_that_quotes_one(read, comment):
    with pytest.warns(dp.DataWarning) as caught:
        entries = read("pgn", commented("+0.31/9") + commented("book", comment, comment))
    assert [entry.score for entry in entries] == [31, None, None, None]
    (warning,) = caught
    assert "input.pgn: line 9: " in str(warning.message)
    assert str(warning.message).endswith(f"'{{{comment}}}'")


@pytest.mark.parametrize(
    "comment",
    [
        "[%clk 0:00:30.25] [%emt 0.25]",
        "1/2-1/2",
        "0-1 White resigns",
        "2021.09.20",
        "Stockfish 15.1",
        "12. e4",
        "0:01.25",
        "12/2019",
        "12/10",
        "1/2",
        "4.5/9 points",
        "#82",
        "45",
    ],
)
def test_other_numbers_give_neither_score_nor_warning(read, comment):
    assert [entry.score for entry in read("pgn", commented(comment, comment))] == [None, None]


def test_an_unknown_style_is_quoted_in_a_game_that_has_other_scores(read):
    with pytest.warns(dp.DataWarning, match="eval=5"):
        assert scores_of(read("pgn", commented("+0.31/9", "eval=5"))) == [31, None]


def test_a_conversion_warns_once_and_counts_what_it_did_not_understand(tmp_path, capsys, monkeypatch, recwarn):
    monkeypatch.setattr(load_format("pgn"), "segment_bytes", 1000)
    (tmp_path / "games.pgn").write_text((commented("eval=31", "book") + commented("+0.31/9", "eval=5")) * 50)
    assert main(["convert", str(tmp_path / "games.pgn"), str(tmp_path / "out.epd"), "--json"]) == 0
    output = capsys.readouterr()
    assert json.loads(output.out)["changes"] == {"score comment not understood": 100}
    assert output.err.count("{eval=31}") + len(recwarn) == 1


def test_a_stream_warns_too(tmp_path):
    (tmp_path / "games.pgn").write_text((commented("eval=31") + commented("+0.31/9")) * 50)
    stream = dp.Stream(tmp_path / "games.pgn", batch_size=8, features="Chess768", skip="none", match=None)
    with pytest.warns(dp.DataWarning, match="eval=31"), stream.open(epochs=1) as batches:
        next(batches)
