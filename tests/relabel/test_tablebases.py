"""`relabel --syzygy`, against python-chess's prober asked about every position."""

import json
import os
import shutil

import chess.syzygy
import numpy as np
import pytest

import datapipe as dp
from tests.platforms import needs
from tests.relabel.common import whole

ROOK_WINS = "8/8/8/4k3/8/8/8/R3K3 w - - {} 80"
QUEEN_WINS = "8/8/8/4k3/8/8/8/1Q2K3 w - - 0 80"


@pytest.fixture(scope="module")
def syzygy(data):
    return data / "syzygy"


def own_result(tables, board):
    outcome = tables.probe_wdl(board)
    in_time = abs(outcome) == 2 and (abs(tables.probe_dtz(board)) + board.halfmove_clock <= 100 or board.is_checkmate())
    return outcome // 2 if in_time else 0


@pytest.fixture(scope="module")
def games(reference):
    """The reference's 302 games that come down to four men: runs of plies in which the result is the same."""
    positions = whole(reference)
    goes_on = (np.diff(positions.ply) == 1) & (positions.result[1:] == -positions.result[:-1])
    goes_on &= np.isin(np.diff(positions.piece_count), (0, -1))
    runs = (positions[rows] for rows in np.split(np.arange(len(positions)), np.flatnonzero(~goes_on) + 1))
    return [game for game in runs if game.piece_count[0] > 4 >= game.piece_count[-1]]


def right_results(syzygy, games):
    results = []
    with chess.syzygy.open_tablebase(syzygy) as tables:
        for game in games:
            ending = [own_result(tables, board) for board in game[game.piece_count <= 4].boards()]
            results += [ending[0] * (-1) ** plies for plies in range(len(game) - len(ending), 0, -1)] + ending
    return np.array(results)


def test_the_reference_games_get_python_chesss_results_and_keep_their_scores(syzygy, games, tmp_path):
    old, wanted = dp.Positions.concatenate(games).replace(result=0), right_results(syzygy, games)
    dp.write(tmp_path / "in.binpack", old)
    report = dp.relabel(tmp_path / "in.binpack", tmp_path / "out.binpack", syzygy=syzygy)
    new = whole(tmp_path / "out.binpack")
    assert (len(games), new.fens(), new.result.tolist()) == (302, old.fens(), wanted.tolist())
    np.testing.assert_array_equal(new.score, old.score)
    assert (report["results_changed"], report["missing_tables"]) == (np.count_nonzero(wanted), [])
    assert report["probes"] < 0.7 * np.count_nonzero(old.piece_count <= 4)


def test_results_that_are_missing_are_found_beside_a_scorer_and_behind_a_filter(syzygy, games, tmp_path):
    old, wanted = dp.Positions.concatenate(games[:20]), right_results(syzygy, games[:20])
    dp.write(tmp_path / "in.epd", old.replace(result=np.nan, score=1))
    options = {"syzygy": syzygy, "scorer": lambda positions: positions.material, "where": "piece_count > 10"}
    report = dp.relabel(tmp_path / "in.epd", tmp_path / "out.binpack", **options)
    new, kept = whole(tmp_path / "out.binpack"), old.piece_count > 10
    assert (new.result.tolist(), new.score.tolist()) == (wanted[kept].tolist(), old.material[kept].tolist())
    assert report["probes"] <= 20


@needs("pyarrow")
def test_a_game_that_row_groups_share_is_one_game(syzygy, games, tmp_path):
    import pyarrow.parquet as pq

    dp.write(tmp_path / "one.parquet", dp.Positions.concatenate(games[:8]).replace(result=np.nan))
    pq.write_table(pq.read_table(tmp_path / "one.parquet"), tmp_path / "many.parquet", row_group_size=37)
    dp.relabel(tmp_path / "many.parquet", tmp_path / "out.epd", syzygy=syzygy)
    assert whole(tmp_path / "out.epd").result.tolist() == right_results(syzygy, games[:8]).tolist()


def test_in_shuffled_rows_no_position_takes_a_neighbours_result(syzygy, games, tmp_path):
    old = dp.Positions.concatenate(games[:40]).replace(result=np.nan)
    old = old[np.random.default_rng(0).permutation(len(old))]
    dp.write(tmp_path / "in.epd", old)
    dp.relabel(tmp_path / "in.epd", tmp_path / "out.epd", syzygy=syzygy)
    assert np.isnan(whole(tmp_path / "out.epd").result).tolist() == (old.piece_count > 4).tolist()


def relabelled(fens, folder, syzygy):
    dp.write(folder / "in.epd", dp.Positions.from_fens(fens))
    report = dp.relabel(folder / "in.epd", folder / "out.epd", syzygy=syzygy, force=True)
    return np.nan_to_num(whole(folder / "out.epd").result, nan=9).tolist(), report


def test_the_clock_spoils_a_win_but_not_a_mate_and_castling_is_not_in_the_tables(syzygy, tmp_path):
    with chess.syzygy.open_tablebase(syzygy) as tables:
        last_clock = 100 - tables.probe_dtz(chess.Board(ROOK_WINS.format(0)))
    fens = [ROOK_WINS.format(last_clock), ROOK_WINS.format(last_clock + 1), "R3k3/8/4K3/8/8/8/8/8 b - - 100 70"]
    assert relabelled([*fens, "8/8/8/4k3/8/8/8/R3K3 w Q - 0 60"], tmp_path, syzygy)[0] == [1, 0, -1, 9]


def test_missing_tables_are_named_and_their_positions_left_alone(command, syzygy, tmp_path):
    for folder, name in (("one", "KRvK.rtbw"), ("other", "KNvK.rtbw")):
        (tmp_path / folder).mkdir()
        shutil.copy(syzygy / name, tmp_path / folder)
    folders = f"{tmp_path / 'other'}{os.pathsep}{tmp_path / 'one'}"
    results, report = relabelled([ROOK_WINS.format(0), ROOK_WINS.format(5), QUEEN_WINS], tmp_path, folders)
    assert (results, report["missing_tables"]) == ([1, 9, 9], ["KQvK.rtbw", "KRvK.rtbz"])
    words = "relabel", tmp_path / "in.epd", tmp_path / "out.epd", "--syzygy", folders, "--force"
    assert json.loads(command(*words, "--json")[1]) == report
    assert "changed 1 result.\nThese tables were needed, but are missing: KQvK.rtbw, KRvK.rtbz" in command(*words)[1]


def test_a_folder_without_tables_and_a_damaged_table_are_errors(syzygy, tmp_path):
    with pytest.raises(dp.DataError, match="holds no Syzygy table"):
        relabelled([QUEEN_WINS], tmp_path, tmp_path)
    (tmp_path / "KQvK.rtbw").write_bytes((syzygy / "KQvK.rtbw").read_bytes()[:-5])
    with pytest.raises(dp.DataError, match=r"KQvK\.rtbw"):
        relabelled([QUEEN_WINS], tmp_path, tmp_path)
    assert not (tmp_path / "out.epd").exists()
