"""Datasets with known faults, made from real games."""

import numpy as np

import datapipe as dp
from datapipe.board.order import game_hashes
from datapipe.board.positions import rows_of
from datapipe.board.record import NO_SCORE, fields


def rows_in(paths):
    return rows_of(dp.Positions.concatenate(dp.read(paths)))


def games_of(path):
    rows = rows_in(path)
    return np.split(rows, np.flatnonzero(np.diff(game_hashes(rows))) + 1)


def joined(games):
    return np.concatenate(games)


def write(path, rows):
    dp.write(path, [dp.Positions(rows)])
    return path


def rescored(rows, change):
    """A copy whose scores are `change(positions)`, with NaN for none."""
    rows = rows.copy()
    fields(rows)["score"] = np.nan_to_num(np.clip(change(dp.Positions(rows)), -32000, 32000), nan=NO_SCORE)
    return rows


def with_other_results(rows, where):
    rows = rows.copy()
    fields(rows)["flags"][where & (np.abs(dp.Positions(rows).result) == 1)] ^= 4  # Wins become losses.
    return rows


def adjudicated(game, score):
    """A decisive game, stopped as soon as the winner has that score."""
    positions = dp.Positions(game)
    reached = np.flatnonzero(positions.score * positions.result >= score)
    return game[: reached[0] + 1] if len(reached) else game
