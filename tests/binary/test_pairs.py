"""Random legal games through every pair of formats."""

import contextlib
import functools
import itertools

import chess
import pytest

import datapipe as dp
from tests.binary.models import Files
from tests.games import entries_of, random_games

FORMATS = ("binpack", "bin", "plain", "fen", "epd", "bullet", "marlin", "viri")
STANDARD_ONLY = ("binpack", "bin", "plain")


@functools.cache
def kept(entry, suffix):
    """What a format keeps of an entry when writing is lossy; None if it is dropped."""
    board = entry.board()
    if suffix == "bullet":
        placement = (board if board.turn else board.mirror()).board_fen()
        return entry._replace(fen=f"{placement} w - - 0 1", move="0000", ply=-1)
    if suffix in ("fen", "marlin"):
        entry = entry._replace(move="0000")
    if suffix == "viri" and entry.move == "0000":
        return None
    if suffix in STANDARD_ONLY and board.chess960:
        move, standard = chess.Move.from_uci(entry.move), board.copy()
        standard.chess960 = False
        standard.castling_rights = standard.clean_castling_rights()
        if move and board.is_castling(move) and not standard.castling_rights >> move.to_square & 1:
            move = chess.Move.null()
        entry = entry._replace(fen=standard.fen(), move=board.uci(move, chess960=False) if move else "0000")
    if suffix in STANDARD_ONLY and entry.ply <= 0:
        return entry._replace(ply=-1 if entry.move == "0000" else 0)
    return entry._replace(ply=0) if entry.ply < 0 and suffix == "viri" else entry


@pytest.fixture(scope="module", params=[False, True], ids=["standard", "chess960"])
def games(request, tmp_path_factory):
    entries = random_games(16, seed=11, chess960=request.param)
    return entries, Files(tmp_path_factory.mktemp("games")).positions(entries)


@pytest.mark.parametrize("suffixes", list(itertools.product(FORMATS, repeat=2)), ids="-".join)
def test_a_pair_of_formats_keeps_all_that_both_can_hold(tmp_path, games, suffixes):
    expected, positions = games
    for step, suffix in enumerate(suffixes):
        path = tmp_path / f"{step}.{suffix}"
        expected = [left for entry in expected if (left := kept(entry, suffix))]
        with contextlib.nullcontext() if expected else pytest.warns(dp.DataWarning, match="no position was written"):
            report = dp.write(path, positions, lossy=True)
        positions = list(dp.read(path))
        assert entries_of(positions) == expected
        assert report["positions"] == len(expected)
