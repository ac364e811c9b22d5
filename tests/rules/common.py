import chess
import numpy as np

import datapipe as dp
from datapipe.board.positions import rows_of
from datapipe.board.record import fields
from datapipe.stream.file_filter import Filter
from tests.games import Entry, write_plain


def judge(positions, skip, seed=0):
    """Which positions are dropped, and the count for each rule that dropped any."""
    rules, dropped = Filter(skip=skip, match=None, seed=seed), np.ones(len(positions), np.bool_)
    for rows in rules.apply([rows_of(positions)]):
        dropped[fields(rows)["place"]] = False
    return dropped, {rule: count for rule, count in rules.report()["skipped"].items() if count}


def load(path):
    return dp.Positions.concatenate(dp.read(path))


def quiet(tmp_path, *labels):
    """A quiet position for each (score, ply, result)."""
    entries = [Entry(chess.STARTING_FEN, "e2e4", *label) for label in labels]
    return load(write_plain(tmp_path / "quiet.plain", entries))


def share_kept(position, skip, times, seed=0):
    return 1 - judge(position[np.zeros(times, np.int64)], skip, seed)[0].mean()
