"""What is particular to Parquet, against pyarrow."""

import contextlib
import random
import re

import pyarrow
import pyarrow.parquet
import pytest

import datapipe as dp
from tests.games import Entry
from tests.tables.common import GAMES, B, columns_of, parquet


def test_the_lichess_evaluations_on_hugging_face_are_whites(read):
    castles = "4k3/8/8/8/8/8/8/4K2R w K -"
    columns = {
        "fen": [castles, B, B],
        "line": ["e1h1 e8e7", "e8e7", None],
        "cp": [5, 150, None],
        "mate": [None, None, 2],
    }
    found = read(parquet(columns | {"depth": [20] * 3}), "parquet")
    assert [entry[1:3] for entry in found] == [("e1g1", 5), ("e8e7", -150), ("0000", -31996)]


def test_a_bad_row_of_parquet_is_numbered_and_can_be_passed_over(read):
    data = parquet(columns_of([*GAMES[:50], GAMES[50]._replace(fen="x"), *GAMES[51:]]), row_group_size=20)
    with pytest.raises(dp.DataError, match=r"given\.parquet: .*row 51: .*'x'"):
        read(data, "parquet")
    with pytest.warns(dp.DataWarning, match="row 51"):
        assert read(data, "parquet", on_error="skip") == GAMES[:50] + GAMES[51:]


def test_damage_to_parquet_is_an_error_or_changes_nothing(read, tmp_path, positions):
    dp.write(tmp_path / "out.parquet", positions)
    data, chance, errors = (tmp_path / "out.parquet").read_bytes(), random.Random(0), 0
    with pytest.raises(dp.DataError, match="not a whole Parquet file"):
        read(data[:-5], "parquet")
    pages = len(data) - 8 - int.from_bytes(data[-8:-4], "little")
    for at in chance.sample(range(pages), 60):
        try:
            assert read(data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :], "parquet") == GAMES
        except dp.DataError:
            errors += 1
    assert errors > 50
    count = bytes([2 * len(GAMES) & 127 | 128, 2 * len(GAMES) >> 7])  # As the footer spells it.
    for found in re.finditer(re.escape(b"\x16" + count), data[pages:]):
        at = pages + found.end() - 1
        with contextlib.suppress(dp.DataError):
            assert read(data[:at] + bytes([data[at] - 1]) + data[at + 1 :], "parquet") == GAMES
    assert found


def test_pyarrow_reads_what_is_written(tmp_path, positions):
    dp.write(tmp_path / "out.parquet", [positions, dp.Positions.from_fens([B])])
    expected = [*(entry._asdict() for entry in GAMES), dict.fromkeys(Entry._fields) | {"fen": B, "ply": 79}]
    assert pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pylist() == expected
