from collections import Counter

import chess
import numpy as np
import pytest

import datapipe as dp
from datapipe.analysis import clusters
from datapipe.analysis.kmeans.kernels import race
from datapipe.analysis.kmeans.lloyd import ClusterShard, lloyd, seed_centres, standardise
from datapipe.analysis.kmeans.traits import TRAITS, traits_of
from datapipe.analysis.options import SurveyOptions
from datapipe.analysis.survey import survey
from datapipe.analysis.tiles import untiled
from datapipe.errors import RunError
from tests.analysis.datasets import rows_in, write
from tools.bench_analysis import their_kmeans


def matrix_of(rows):
    return untiled(traits_of(np.ascontiguousarray(rows)), len(rows)).astype(float)


def test_traits_are_what_python_chess_sees_from_the_movers_side(small):
    rows = rows_in(small)[::97]
    for fen, found in zip(dp.Positions(rows).fens(), matrix_of(rows), strict=True):
        board, expected = chess.Board(fen), Counter()
        for square, piece in board.piece_map().items():
            side, file = "mover's" if piece.color == board.turn else "opponent's", chess.square_name(square)[0]
            if piece.piece_type == chess.KING:
                at_home = chess.square_rank(square) in ((0, 1) if piece.color else (6, 7))
                zone = "on the queenside" if file < "d" else "in the centre" if file < "f" else "on the kingside"
                expected[f"{side} king {zone if at_home else 'advanced'}"] += 1
            else:
                expected[f"{side} {chess.piece_name(piece.piece_type)}s"] += 1
                expected[f"{side} {file}-pawns"] += piece.piece_type == chess.PAWN
        assert found.tolist() == [expected[trait] for trait in TRAITS]


@pytest.mark.parametrize(("k", "shards", "stray"), [(1, 1, False), (8, 2, False), (25, 1, False), (6, 7, True)])
def test_from_the_same_centres_it_equals_scikit_learns_lloyd(three_files, k, shards, stray):
    matrix = matrix_of(rows_in(three_files))
    with survey(three_files, ClusterShard, SurveyOptions(shards=shards, threads=3)) as data:
        means, scales = standardise(data)
        start = seed_centres(data, k, scales)
        start[-1] += 100 * stray  # No row is near, so the row that fits worst must reseed it.
        centres, sums, steps = lloyd(data, start, scales, 300)
    mean, deviation = matrix.mean(axis=0), matrix.std(axis=0)
    theirs = their_kmeans((start - mean) / deviation).fit((matrix - mean) / deviation)
    assert np.abs((centres - means) * scales - theirs.cluster_centers_).max() < 1e-9
    assert sums[:, -1].tolist() == np.bincount(theirs.labels_).tolist()
    assert steps == theirs.n_iter_


def test_seeds_are_drawn_in_proportion_to_their_weights():
    keys, weights = np.random.default_rng(0).integers(1 << 62, size=4), np.array([1.0, 0, 3, 6])
    wins = np.bincount([race(keys, weights, draw)[1] for draw in range(20000)])
    assert wins / 20000 == pytest.approx(weights / 10, abs=0.012)


def test_the_report_describes_the_clusters_that_the_model_gives(small):
    found, rows = clusters(small, 7), rows_in(small)
    matrix, labels = matrix_of(rows), found.model(dp.Positions(rows))
    distances = (((matrix[:, None] - found.model.centres) / matrix.std(axis=0)) ** 2).sum(axis=2)
    assert labels.tolist() == distances.argmin(axis=1).tolist()
    assert found.report["explained"] == pytest.approx(1 - distances.min(axis=1).mean() / len(TRAITS), abs=1e-4)
    sizes = [entry["size"] for entry in found.report["clusters"]]
    assert sizes == np.bincount(labels).tolist() == sorted(sizes, reverse=True)
    for number, entry in enumerate(found.report["clusters"]):
        nearest = np.where(labels == number, distances[:, number], np.inf).argmin()
        assert entry["typical"] == {
            "path": str(small),
            "position": nearest,
            "fen": dp.Positions(rows)[nearest].fens()[0],
        }
        apart = np.abs(matrix[labels == number].mean(axis=0) - matrix.mean(axis=0)) / matrix.std(axis=0)
        assert apart[TRAITS.index(entry["marks"][0])] == pytest.approx(apart.max(), abs=0.02)


def test_traits_that_never_vary_are_named_and_left_out(small, tmp_path):
    rows = rows_in(small)
    queenless = rows[
        matrix_of(rows)[:, [TRAITS.index("mover's queens"), TRAITS.index("opponent's queens")]].sum(1) == 0
    ]
    report = clusters(write(tmp_path / "endings.binpack", queenless), 3).report
    assert report["constant"] == ["mover's queens", "opponent's queens"]


def test_too_few_rows_constant_columns_and_no_convergence_are_named(small, tmp_path):
    rows = rows_in(small)
    with pytest.raises(dp.DataError, match=r"few\.bin: too few rows: 5 clusters need at least 5 positions, not 3"):
        clusters(write(tmp_path / "few.bin", rows[:3]), 5)
    with pytest.raises(dp.DataError, match="3 positions that differ in their traits, not 2"):
        clusters(write(tmp_path / "two.bin", rows[[0, 60] * 50]), 3)
    with pytest.raises(dp.DataError, match="every column is constant"):
        clusters(write(tmp_path / "one.bin", rows[[0] * 50]), 1)
    with pytest.raises(RunError, match="did not converge in 2 steps"):
        clusters(small, 8, max_steps=2)
