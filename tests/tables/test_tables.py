"""CSV, TSV and Parquet, against python-chess and the standard library's csv."""

import csv
import io
import json
import subprocess
import sys

import pytest

import datapipe as dp
from datapipe.formats.table import load_format
from tests.binary.models import same, whole
from tests.games import Entry, entries_of, random_games, write_plain
from tests.tables.common import GAMES, LOST_B, SCORED_B, A, B, columns_of, parquet


@pytest.mark.parametrize("suffix", ["csv", "tsv", "parquet", "csv.gz", "parquet.zst"])
def test_a_table_keeps_every_field_and_every_missing_one(tmp_path, positions, suffix):
    bare = dp.Positions.from_fens(["4k3/8/8/8/8/8/8/RK5R w HA -", B])
    chess960 = whole(write_plain(tmp_path / "960.plain", random_games(3, seed=1, chess960=True)))
    for given in (positions[:0], positions, bare, chess960):
        report = dp.write(tmp_path / f"out.{suffix}", given)
        assert (report["positions"], report["changes"]) == (len(given), {})
        assert entries_of(dp.read(tmp_path / f"out.{suffix}")) == entries_of([given])
    dp.write(tmp_path / f"out.{suffix}", positions)
    assert same(whole(tmp_path / f"out.{suffix}"), positions)


def test_other_programs_read_what_is_written_and_find_no_formula(tmp_path, positions):
    given = [positions, dp.Positions.from_fens([B])]
    expected = [*(entry._asdict() for entry in GAMES), dict.fromkeys(Entry._fields) | {"fen": B, "ply": 79}]
    for suffix, separator in (("csv", ","), ("tsv", "\t")):
        dp.write(tmp_path / f"out.{suffix}", given)
        with open(tmp_path / f"out.{suffix}", newline="") as file:
            rows = list(csv.DictReader(file, delimiter=separator))
        assert rows == [{key: "" if cell is None else str(cell) for key, cell in row.items()} for row in expected]
        assert all(cell[:1] not in tuple("=+-@") or cell[1:].isdecimal() for row in rows for cell in row.values())


@pytest.mark.parametrize(
    "text",
    [
        f"FEN,Evaluation\n{B},+150\n",
        f"fen,EVALUATION\r\n{B},150",
        f'\ufeffMy positions;;\r\n;;\r\n"FEN";"Evaluation";\r\n"{B}";"\'+150";\r\n;;\r\n',
        f"sep=;\nFEN;Evaluation\n{B};150,0\n",
        f"Evaluation\tFEN\r150\t{B}\r",
        f"FEN,Evaluation\n{B},1.500E+02\n",
        f",FEN,Evaluation\n0,{B},150.0\n",
        f'FEN , Evaluation , Note\n{B} , 150 , "two\nlines, and a comma"\n',
        f"FEN,Evaluation\n\nFEN,Evaluation\n{B},150\n",
        f"fen,line,depth,knodes,cp,mate\n{B},,30,100,150,\n",
    ],
)
def test_a_known_header_needs_no_option_however_the_file_was_saved(read, text):
    assert read(text) == [SCORED_B]


def test_c_chess_clis_mate_codes_are_mates_but_not_in_our_own_tables(read):
    text = f"{B},32765,2\n{B},-32767,0\n{B},-32768,0\n"
    entries = read(text, columns="fen,score,result_012", view="mover")
    assert [entry.score for entry in entries] == [31997, -31998, -32000]
    assert read(f"fen,move,score,ply,result\n{B},,32765,,\n")[0].score == 32765


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_pawns_are_rounded_once(read, suffix):
    columns = {"fen": [A, "nonsense", B, B, B], "pawns": ["0.314", "1", "-0.004", "#1", ""]}
    text = "".join(f"{fen},{pawns}\n" for fen, pawns in [tuple(columns), *zip(*columns.values(), strict=True)])
    options = {"columns": "fen,pawns", "view": "white", "score_scale": 10, "on_error": "skip"}
    with pytest.warns(dp.DataWarning, match="nonsense"):
        entries = read(text if suffix == "csv" else parquet(columns), suffix, **options)
    assert [entry.score for entry in entries] == [314, 4, -31998, None]


@pytest.mark.parametrize(
    ("suffix", "columns"),
    [
        ("parquet", {"White": ["a"], "Result": ["1-0"], "movetext": ["1. e4 e5 1-0"]}),
        ("parquet", {"FEN": [A], "Result": ["1-0"], "movetext": ["1. e4 e5 1-0"]}),
        ("parquet", {"moves_uci": [["e2e4", "e7e5"]], "winner": ["white"]}),
        ("parquet", {"text": ['[Event "?"]\n\n1. e4 e5 1-0']}),
        ("csv", {"winner": ["white"], "moves": ["e4 e5"]}),
    ],
)
def test_a_table_of_whole_games_is_named(read, suffix, columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    with pytest.raises(dp.DataError, match="table of whole games") as raised:
        read(parquet(columns) if suffix == "parquet" else "\n".join(map(",".join, rows)), suffix)
    assert "column" not in str(raised.value).partition("given")[2]


def test_mates_count_moves_and_are_turned_for_the_mover(read):
    rows = [(A, "#+3"), (A, "#-3"), (B, "#+3"), (B, "#-1"), (B, "")]
    text = "FEN,Evaluation\n" + "".join(f"{fen},{score}\n" for fen, score in rows)
    assert [entry.score for entry in read(text)] == [31995, -31994, -31994, 31999, None]


@pytest.mark.parametrize(
    ("text", "columns", "view"),
    [
        (f"{B},-150,0\n", "fen,score,result_012", "mover"),
        (f"7,{B},1.5,1-0\n", "-,fen,pawns,result", "white"),
        (f"Id;Board;Eval;WDL\n7;{B};1,50;1,0\n", "fen=board,pawns=EVAL,result_points=wdl", "white"),
        (f"result,fen,score\n-1,{B},-150\n", None, "mover"),
    ],
)
def test_the_user_can_name_the_columns_and_their_view(read, text, columns, view):
    assert read(text, columns=columns, view=view) == [LOST_B]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (f"{B},-150,0\n", {}, "no header.*--columns.*--view"),
        (f"fen,score\n{B},150\n", {}, "White's or the mover's.*--view"),
        (f"fen,eval\n{B},150\n", {}, "'eval' may hold the score.*--columns"),
        (f"fen,score\n{B},1.5\n", {"view": "white"}, "pawns"),
        (f"fen,result\n{B},0\n{B},1\n", {"view": "white"}, "which number is a draw"),
        (f"fen,score\n{B},1\n", {"columns": "score=cp", "view": "white"}, "no column is headed 'cp'"),
        (f'FEN,Evaluation\n{B},1\n{B},"1,500"\n', {}, "line 3: .*no separator.*'1,500'"),
        (f"FEN,Evaluation\n{B},1\n{B},1,500\n", {}, "line 3: the row has 3 of the table's 2 cells"),
        (f"FEN,Evaluation\n{B},40000\n", {}, "line 2: .*16 bits; --lossy"),
        (f"FEN,Evaluation,Move\n{B},1,e2e4\n", {}, "line 2: illegal move"),
        (f"FEN,Evaluation\n{B},1\n".encode("utf-16"), {}, "UTF-16"),
    ],
)
def test_what_is_unclear_or_wrong_is_named(read, text, options, message):
    with pytest.raises(dp.DataError, match=rf"given\.csv: .*{message}"):
        read(text, **options)


def test_the_cases_give_their_results(data, tmp_path, command):
    assert entries_of(dp.read(data / "cases/evaluation.csv")) == [SCORED_B]
    arguments = "convert", data / "cases/c-chess-cli.csv", tmp_path / "out.plain"
    status, _, errors = command(*arguments)
    advice = ["--columns", "fen,score,result_012", "--view", "mover"]
    assert status == 1 and " ".join(advice) in errors
    assert command(*arguments, *advice)[0] == 0
    assert entries_of(dp.read(tmp_path / "out.plain")) == [LOST_B]


def test_a_column_that_is_not_read_is_counted(tmp_path, command):
    (tmp_path / "in.csv").write_text(f"fen,rating\n{B},1500\n")
    _, out, _ = command("convert", tmp_path / "in.csv", tmp_path / "out.epd", "--json")
    assert json.loads(out)["changes"] == {"column 'rating' not read": 1}


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_segments_change_nothing_even_when_cells_hold_line_ends(read, monkeypatch, suffix):
    text = io.StringIO()
    csv.writer(text).writerows([(*Entry._fields, "note"), *((*entry, "one\ntwo, three\n") for entry in GAMES)])
    data = text.getvalue() if suffix == "csv" else parquet(columns_of(GAMES), row_group_size=37)
    monkeypatch.setattr(load_format(suffix), "segment_bytes", 5003)
    assert read(data, suffix, threads=2) == GAMES


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_stream_delivers_each_row_of_a_table_once(tmp_path, positions, suffix):
    dp.write(tmp_path / f"in.{suffix}", positions)
    with dp.Stream(tmp_path / f"in.{suffix}", skip=None, match=None, features=None).open(epochs=1) as batches:
        assert sorted(entries_of(batch.positions for batch in batches)) == sorted(GAMES)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_seal_shows_a_changed_score(tmp_path, command, suffix):
    def content(score):
        if suffix == "csv":
            return f"FEN,Evaluation\n{B},{score}\n".encode()
        return parquet({"FEN": [B], "Evaluation": [score]}, compression="none")

    path = tmp_path / f"in.{suffix}"
    path.write_bytes(content(150))
    assert command("check", "--seal", path)[0] == 0 and entries_of(dp.read(path)) == [SCORED_B]
    path.write_bytes(content(151))
    with pytest.warns(dp.DataWarning, match="seal"):
        assert not list(dp.read(path, on_error="skip"))


def test_parquet_without_pyarrow_names_the_extra():
    program = (
        "import sys; sys.modules['pyarrow'] = None; from datapipe.formats.table import load_format as f; f('parquet')"
    )
    assert (
        'pip install ".[parquet]"'
        in subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    )
