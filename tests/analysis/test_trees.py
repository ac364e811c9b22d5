import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.analysis.labels.model import judged, squashed
from datapipe.analysis.tiles import untiled
from datapipe.analysis.trees import features
from datapipe.analysis.trees.bins import make_bins
from datapipe.analysis.trees.features import SQUARES, features_of
from datapipe.analysis.trees.forest import predict
from datapipe.analysis.trees.histograms import TreeSettings
from datapipe.board.positions import rows_of
from tests.analysis.datasets import joined
from tools.bench_analysis import our_trees, their_matrix, their_trees


def problem(rows):
    rows = rows[judged(rows)]
    return features_of(rows), squashed(dp.Positions(rows).score)


@pytest.mark.parametrize(
    "settings",
    [TreeSettings(rounds=12), TreeSettings(rounds=8, depth=4, rate=0.5, min_child_weight=900, l1=60, l2=300, bins=8)],
)
def test_on_the_same_bins_predictions_equal_xgboosts(games, settings):
    tiles, targets = problem(joined(games[:450]))  # More rows than a packed sum can take at once.
    bins, *forest = our_trees([(tiles, targets)], settings)
    values = untiled(tiles, len(targets)).copy()
    for column in range(SQUARES, values.shape[1]):
        values[:, column] = np.searchsorted(bins.splits[bins.splits[:, 0] == column, 1], values[:, column], "right")
    matrix = their_matrix(values)
    theirs = their_trees(matrix, targets, settings).inplace_predict(matrix)
    assert theirs.std() > 1
    assert np.abs(predict(tiles, *forest)[: len(targets)] - theirs).max() < 1e-4


def test_with_its_own_bins_the_holdout_error_is_within_2_percent_of_xgboosts(games):
    (tiles, targets), (held, truth) = problem(joined(games[:700])), problem(joined(games[700:1400]))
    _, *forest = our_trees([(tiles, targets)], TreeSettings())
    theirs = their_trees(their_matrix(untiled(tiles, len(targets))), targets, TreeSettings())
    guesses = predict(held, *forest)[: len(truth)], theirs.inplace_predict(their_matrix(untiled(held, len(truth))))
    errors = [np.sqrt(np.mean((guess - truth) ** 2)) for guess in guesses]
    assert errors[0] < 1.02 * errors[1] < 0.6 * truth.std()


@pytest.mark.parametrize(("workers", "finder", "threads"), [(1, "workers", 3), (3, "servers", 1), (7, "workers", 1)])
def test_workers_threads_and_who_finds_the_splits_do_not_change_the_trees(games, workers, finder, threads):
    rows, settings = joined(games[:500]), TreeSettings(rounds=3)
    _, *alone = our_trees([problem(rows)], settings)
    _, *spread = our_trees([problem(rows[n::workers].copy()) for n in range(workers)], settings, finder, threads)
    assert all(map(np.array_equal, alone, spread))


def test_bins_follow_the_quantiles_and_a_common_value_does_not_use_them_up():
    counts = np.zeros((3, 128), np.int64)
    counts[0], counts[1, :61], counts[2, [3, 9, 70]] = 10, [10_000] + [10] * 60, 5
    splits = make_bins(counts, 0, 4).splits
    assert [splits[splits[:, 0] == column, 1].tolist() for column in range(3)] == [[32, 64, 96], [1, 21, 41], [9, 70]]


def test_features_are_what_python_chess_sees_and_hide_the_movers_colour(games):
    rows = joined(games[:200])[::53].copy()
    boards = [chess.Board(fen) for fen in dp.Positions(rows).fens()]
    mirrored = rows_of(dp.Positions.from_fens([board.mirror().fen() for board in boards]))
    assert np.array_equal(features_of(rows), features_of(mirrored))
    for board, found in zip(boards, untiled(features_of(rows), len(rows)).tolist(), strict=True):
        board = board if board.turn else board.mirror()
        men = [board.piece_at(square) for square in chess.SQUARES]
        assert found[:SQUARES] == [piece.piece_type + 6 * (not piece.color) if piece else 0 for piece in men]
        ours, theirs = found[features._SIDES :], found[features._SIDES + features._SIDE :]
        assert ours[:5] == [len(board.pieces(piece_type, chess.WHITE)) for piece_type in range(1, 6)]
        assert [lead - features.LEVEL for lead in found[SQUARES:][:5]] == np.subtract(ours[:5], theirs[:5]).tolist()
        own = board.occupied_co[chess.WHITE]
        officers = chess.SquareSet(own & ~board.pawns & ~board.kings)
        assert ours[features._MOBILITY] == sum(len(board.attacks(square) - own) for square in officers)
        assert theirs[features._CHECKS] == board.is_check()
        stoppers = board.pieces(chess.PAWN, chess.BLACK)
        pawns = board.pieces(chess.PAWN, chess.WHITE)
        passed = [p for p in pawns if not any(abs(p % 8 - s % 8) <= 1 and s // 8 > p // 8 for s in stoppers)]
        assert (ours[features._PASSED], ours[features._BEST_PASSED]) == (len(passed), max(passed, default=0) // 8)


@pytest.mark.parametrize(
    ("fen", "pawns"),
    [
        ("4k3/8/8/3q4/8/8/8/3RK3 w - - 0 1", 5),  # The queen hangs.
        ("4k3/8/4p3/3q4/8/8/8/3RK3 w - - 0 1", -1),  # It costs the rook.
        ("4k3/8/4p3/3n4/8/8/8/3RK3 w - - 0 1", 1),  # The knight is not worth taking.
    ],
)
def test_settled_material_counts_the_best_capture(fen, pawns):
    found = features_of(rows_of(dp.Positions.from_fens([fen])))[0, features.SETTLED_MATERIAL, 0]
    assert found == features.LEVEL + features.PAWN_WORTH * pawns
