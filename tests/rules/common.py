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


def result_chance(score, ply, result):
    m, x = np.minimum(ply, 240) / 64, np.clip(100 * score / 208, -2000, 2000)
    a = np.polyval([-3.68389304, 30.07065921, -60.52878723, 149.53378557], m)
    b = 1.5 * np.polyval([-2.0181857, 15.85685038, -29.83452023, 47.59078827], m)
    win, loss = 1 / (1 + np.exp((a - x) / b)), 1 / (1 + np.exp((a + x) / b))
    return {1: win, -1: loss, 0: 1 - win - loss}[result]
