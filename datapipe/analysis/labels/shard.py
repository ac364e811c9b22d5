"""The audit's map side. Games fall in two folds, and each is judged by trees that were fitted to the other."""

from typing import Any

import numpy as np

from datapipe.analysis.labels.model import judged, squashed, surprise, unsquashed
from datapipe.analysis.labels.verdicts import RESULT_SCALES, SCORE_STEPS
from datapipe.analysis.shard import PLACE_BITS, Columns, Shard, sum_by
from datapipe.analysis.tiles import untiled
from datapipe.analysis.trees.boosting import TreeWorker
from datapipe.analysis.trees.features import LEVEL, PAWN_WORTH, SETTLED_MATERIAL, features_of
from datapipe.analysis.trees.forest import predict
from datapipe.board.positions import Positions
from datapipe.board.record import Rows
from datapipe.jit.compile import Float64Array, Int64Array

SURPRISE_STEP, _SURPRISE_BINS = 0.01, 2000
_DOUBT = 0.1  # Keeps a few tiny scores from making a game look as bad as can be.


def disbelief(misfit: np.ndarray, size: np.ndarray) -> np.ndarray:
    """From the sums of `(label - expected)**2` and of `label**2 + expected**2`: 0 equal, 1 unrelated, 2 opposite."""
    return misfit / (size + _DOUBT)


def _worst(values: np.ndarray, count: int) -> Int64Array:
    """Of equals, the first in the files comes first."""
    return np.argsort(-values, kind="stable")[:count]


class AuditShard(Shard, TreeWorker):
    whole_games = True

    def _usable(self, file: int, rows: Rows, keys: Int64Array, starts: Int64Array) -> Columns:
        usable = np.flatnonzero(judged(rows))
        return {"position": usable, "depth": usable - starts[usable]}

    def prepare(self, files: int) -> Int64Array:
        """Give the sizes of the folds."""
        rows, self._file, self._files = self.sample["rows"], self.sample["file"], files
        positions = Positions(rows)
        self._score, self._result = positions.score.astype(float), np.nan_to_num(positions.result.astype(float))
        self._side = 2 * self._file + ~positions.white_to_move
        self._start = self.sample["position"] - self.sample["depth"]
        opens = (np.diff(self._start, prepend=-1) != 0) | (np.diff(self._file, prepend=-1) != 0)
        self._game, self._openers = np.cumsum(opens) - 1, np.flatnonzero(opens)
        self._folds = [np.flatnonzero(self.sample["key"] >> PLACE_BITS & 1 == fold) for fold in (0, 1)]
        self._features = [features_of(rows[fold]) for fold in self._folds]
        self._expected, self._pawns = np.empty(len(rows)), np.empty(len(rows))
        for fold, tiles in zip(self._folds, self._features, strict=True):
            self._pawns[fold] = untiled(tiles[:, SETTLED_MATERIAL, None], len(fold))[:, 0]
        self._pawns = (self._pawns - LEVEL) / PAWN_WORTH
        return np.array([len(fold) for fold in self._folds])

    def score_range(self) -> tuple[float, float]:
        return self._score.min(initial=np.inf), self._score.max(initial=-np.inf)

    def games(self) -> Int64Array:
        return np.bincount(self._file[self._openers], minlength=self._files)

    def witnesses(self) -> Float64Array:
        """For each file and mover, the sums of the products of score, material and result."""
        signs = np.tanh(self._score / 300), np.tanh(self._pawns / 2), self._result
        products = sum_by(self._side, 2 * self._files, *(one * other for one in signs for other in signs))
        return products.reshape(self._files, 2, 3, 3)

    def correct(self, factors: Float64Array) -> None:
        """From now on, train on scores times the factor for their file and mover."""
        self._corrected = squashed(self._score * factors.ravel()[self._side])

    def train_without(self, fold: int) -> None:
        self.train_on(self._features[1 - fold], self._corrected[self._folds[1 - fold]])

    def judge(self, fold: int, splits: Int64Array, leaves: Float64Array) -> None:
        tiles, rows = self._features[fold], self._folds[fold]
        parts = self._spread(tiles, lambda part, _: predict(tiles[part], splits, leaves))
        self._expected[rows] = np.concatenate(parts)[: len(rows)]

    def _ratios(self, yardstick: Float64Array, least: float, most: float) -> tuple[Int64Array, Float64Array]:
        """Each game's file, and its median log ratio of score to yardstick where that is of a telling size."""
        rows = np.flatnonzero((np.abs(yardstick) >= least) & (np.abs(yardstick) <= most) & (self._score != 0))
        ratios = np.log(np.abs(self._score[rows] / yardstick[rows]))
        games, first, counts = np.unique(self._game[rows], return_index=True, return_counts=True)
        return self._file[self._openers[games]], ratios[np.lexsort((ratios, self._game[rows]))][first + counts // 2]

    def against_trees(self) -> tuple[Int64Array, Float64Array]:
        return self._ratios(unsquashed(self._expected), 100, 1500)

    def against_material(self) -> tuple[Int64Array, Float64Array]:
        return self._ratios(self._pawns, 1, 5)

    def against_results(self, signs: Float64Array) -> Float64Array:
        """For each file, the squared error, less a constant, of predicting the result by each of `RESULT_SCALES`."""
        size = np.searchsorted(SCORE_STEPS, np.abs(self._score)).clip(max=len(SCORE_STEPS) - 1)
        counted = ~np.isnan(Positions(self.sample["rows"]).result) & (self._score != 0)
        borne_out = np.sign(self._score) * self._result * signs.ravel()[self._side]
        sums = sum_by(self._file * len(SCORE_STEPS) + size, self._files * len(SCORE_STEPS), counted, borne_out)
        curves = np.rint(np.tanh(SCORE_STEPS[:, None] / RESULT_SCALES) * 1024) / 1024  # So that the sums are exact.
        counts, gains = sums.T.reshape(2, self._files, -1)
        return counts @ curves**2 - 2 * gains @ curves

    def surprises(self) -> Int64Array:
        """A histogram of them, for corrected scores."""
        steps = (surprise(self._corrected, self._expected) / SURPRISE_STEP).astype(np.int64)
        return np.bincount(steps.clip(max=_SURPRISE_BINS - 1), minlength=_SURPRISE_BINS)

    def _misfits(self, labels: Float64Array) -> tuple[Float64Array, Float64Array]:
        return (labels - self._expected) ** 2, labels**2 + self._expected**2

    def by_file(self, limit: float) -> Float64Array:
        """Sums of: positions, those past the limit, the terms of `disbelief`, and corrected misfits and squares."""
        labels = squashed(self._score)
        misfits = *self._misfits(labels), self._misfits(self._corrected)[0], self._corrected**2
        return sum_by(self._file, self._files, np.ones(len(labels)), surprise(labels, self._expected) > limit, *misfits)

    def worst_positions(self, count: int) -> list[dict[str, Any]]:
        surprises, expected = surprise(squashed(self._score), self._expected), unsquashed(self._expected)
        return [
            self._cite(row)
            | {"score": int(self._score[row]), "expected": round(expected[row]), "surprise": float(surprises[row])}
            for row in _worst(surprises, count)
        ]

    def worst_games(self, count: int) -> list[dict[str, Any]]:
        sizes = np.bincount(self._game)
        doubts = disbelief(*sum_by(self._game, len(sizes), *self._misfits(squashed(self._score))).T)
        games = np.flatnonzero(sizes > 1)
        games = games[_worst(doubts[games], count)]
        return [
            {"file": int(self._file[row]), "position": int(self._start[row]), "judged": size, "disbelief": doubt}
            for row, size, doubt in zip(
                self._openers[games], sizes[games].tolist(), doubts[games].tolist(), strict=True
            )
        ]
