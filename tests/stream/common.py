import hashlib

import numpy as np

import datapipe as dp
from datapipe.board.positions import rows_of


def names(positions):
    """A number for each position that depends on its board, score, move and counters, and not on where it stands."""
    words = rows_of(positions)[:, :5].view(np.uint64)
    total = np.zeros(len(words), np.uint64)
    for column in words.T:
        total = (total ^ total >> np.uint64(29) ^ column) * np.uint64(0x9E3779B97F4A7C15)
    return total


def digest(batch):
    arrays = batch.white, batch.black, batch.score, batch.result, batch.weight, batch.piece_count, batch.white_to_move
    return hashlib.sha256(b"".join(array.tobytes() for array in (*arrays, names(batch.positions)))).hexdigest()


def run(stream, *, epochs=1, **options):
    """All that a finite stream delivers, and its report."""
    with stream.open(epochs=epochs, **options) as batches:
        return dp.Positions.concatenate(batch.positions for batch in batches), batches.report()


def same_rows(one, other):
    return np.array_equal(np.sort(names(one)), np.sort(names(other)))


def gap(values, wanted):
    """Total variation between the values' distribution and the wanted weights."""
    wanted = np.asarray(wanted, float)
    return np.abs(np.bincount(values, minlength=len(wanted)) / len(values) - wanted / wanted.sum()).sum() / 2
