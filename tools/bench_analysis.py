"""k-means beside scikit-learn's Lloyd, and the boosted trees beside XGBoost's hist, with as many threads on each side.

    python tools/bench_analysis.py [FILE] [--positions N] [--tree-positions N] [-k N] [--threads N] [--rounds N]

Each side starts from the positions' features, in memory and in its own layout. k-means starts from the same centres and
runs until it converges. The trees' time covers finding bins and fitting. XGBoost gets a sparse matrix.
"""

import argparse
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost
from scipy import sparse
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import datapipe as dp
from datapipe.analysis.kmeans.lloyd import TOLERANCE, ClusterShard, lloyd, seed_centres, standardise
from datapipe.analysis.kmeans.traits import traits_of
from datapipe.analysis.labels.model import judged, squashed
from datapipe.analysis.options import SurveyOptions
from datapipe.analysis.survey import survey
from datapipe.analysis.tiles import untiled
from datapipe.analysis.trees.bins import Bins
from datapipe.analysis.trees.boosting import Booster, TreeWorker
from datapipe.analysis.trees.features import SQUARES, features_of
from datapipe.analysis.trees.forest import predict
from datapipe.analysis.trees.histograms import TreeSettings
from datapipe.board.positions import rows_of
from datapipe.board.record import Rows
from datapipe.cluster.engine import open_engine
from datapipe.cluster.roles import Role
from datapipe.rules.holdout import held_out
from datapipe.sample import sample_path


def their_kmeans(centres: np.ndarray) -> KMeans:
    return KMeans(len(centres), init=centres, n_init=1, algorithm="lloyd", tol=TOLERANCE)


def our_trees(
    parts: list[tuple[np.ndarray, np.ndarray]], settings: TreeSettings, finder: str = "servers", threads: int = 1
) -> tuple[Bins, np.ndarray, np.ndarray]:
    """The bins, splits and leaves, from a worker for each part's features and targets."""
    workers = [Role("worker", 0, number) for number in range(len(parts))]
    with open_engine() as engine:
        for worker, part in zip(workers, parts, strict=True):
            engine.start(worker, TreeWorker, threads)
            engine.call(worker, "train_on", *part).result()
        booster = Booster(engine, workers, settings, finder)
        bins = booster.bins(SQUARES)
        return bins, *booster.fit(bins)


def their_matrix(values: np.ndarray) -> sparse.csr_matrix:
    """The 768 bits, and then the other features."""
    row, square = np.nonzero(values[:, :SQUARES])
    bit = 12 * square + values[row, square] - 1
    bits = sparse.csr_matrix((np.ones(len(row), np.float32), (row, bit)), shape=(len(values), 12 * SQUARES))
    # XGBoost takes a zero that is not stored as missing, and would learn which way to send it. So none is left.
    return sparse.hstack([bits, sparse.csr_matrix(values[:, SQUARES:] + np.float32(1))], format="csr")


def their_trees(
    matrix: sparse.csr_matrix, targets: np.ndarray, settings: TreeSettings, threads: int = 1
) -> xgboost.Booster:
    options = {"tree_method": "hist", "base_score": 0, "nthread": threads, "max_depth": settings.depth}
    options |= {"eta": settings.rate, "alpha": settings.l1, "lambda": settings.l2}
    options |= {"min_child_weight": settings.min_child_weight}
    return xgboost.train(options, xgboost.QuantileDMatrix(matrix, targets, nthread=threads), settings.rounds)


def race(name: str, rounds: int, ours: Callable[[], Any], theirs: Callable[[], Any]) -> list[Any]:
    """The two take turns, so that a busy moment cannot favour one. Gives their results."""
    best, found = [math.inf] * 2, [ours(), None]  # The first call compiles.
    for _ in range(rounds):
        for side, job in enumerate((ours, theirs)):
            start = time.perf_counter()
            found[side] = job()
            best[side] = min(best[side], time.perf_counter() - start)
    print(f"  datapipe {best[0]:.2f} s, {name} {best[1]:.2f} s: {best[1] / best[0]:.2f} times as fast")
    return found


def bench_kmeans(path: str, rows: Rows, arguments: argparse.Namespace) -> None:
    copies = -(-arguments.positions // len(rows))
    with survey(
        [path] * copies, ClusterShard, SurveyOptions(sample=copies * len(rows), threads=arguments.threads)
    ) as data:
        print(f"k-means: {data.size:,} positions ({copies} copies of the file), k={arguments.k}")
        means, scales = standardise(data)
        start = seed_centres(data, arguments.k, scales)
        matrix = np.tile((untiled(traits_of(rows), len(rows)) - means) * scales, (copies, 1))
        (centres, _, steps), theirs = race(
            "scikit-learn",
            arguments.rounds,
            lambda: lloyd(data, start, scales, 300),
            lambda: their_kmeans((start - means) * scales).fit(matrix),
        )
    difference = np.abs((centres - means) * scales - theirs.cluster_centers_).max()
    print(f"  {steps} and {theirs.n_iter_} steps; the centres differ by {difference:.1e} at most")


def bench_trees(rows: Rows, arguments: argparse.Namespace) -> None:
    rows, settings, threads = rows[: arguments.tree_positions], TreeSettings(), arguments.threads
    held = held_out(rows, 0.2)
    train, test = (rows[part & judged(rows)] for part in (~held, held))
    targets, truth = (squashed(dp.Positions(part).score) for part in (train, test))
    print(f"trees: {len(train):,} positions, {settings.rounds} trees of depth {settings.depth}")
    tiles, test_tiles = features_of(train), features_of(test)
    matrix = their_matrix(untiled(tiles, len(train)))
    (_, *forest), theirs = race(
        "XGBoost",
        arguments.rounds,
        lambda: our_trees([(tiles, targets)], settings, threads=threads),
        lambda: their_trees(matrix, targets, settings, threads),
    )
    guesses = (
        predict(test_tiles, *forest)[: len(test)],
        theirs.inplace_predict(their_matrix(untiled(test_tiles, len(test)))),
    )
    errors = [np.sqrt(np.mean((guess - truth) ** 2)) for guess in guesses]
    print(f"  holdout error {errors[0]:.4f} and {errors[1]:.4f}: {errors[0] / errors[1] - 1:+.2%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("file", nargs="?", default=str(sample_path()), help="scored games (the bundled sample)")
    parser.add_argument("--positions", type=int, default=1_000_000, help="for k-means, repeat the file up to so many")
    parser.add_argument("--tree-positions", type=int, default=1_000_000, help="for the trees, use at most so many")
    parser.add_argument("-k", type=int, default=16)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--rounds", type=int, default=2)
    arguments = parser.parse_args()
    rows = rows_of(dp.Positions.concatenate(dp.read(arguments.file)))
    print(f"threads on each side: {arguments.threads}")
    with threadpool_limits(arguments.threads):
        bench_kmeans(arguments.file, rows, arguments)
        bench_trees(rows, arguments)


if __name__ == "__main__":
    main()
