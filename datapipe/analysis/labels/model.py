"""The audit's model, and the measures of belief that it shares with the report."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from datapipe.analysis.model import Model, in_steps
from datapipe.analysis.tiles import VALUES
from datapipe.analysis.trees.features import COLUMNS, features_of
from datapipe.analysis.trees.forest import MAX_DEPTH, predict
from datapipe.board.positions import Positions
from datapipe.board.record import FALSE_ZERO, Rows, fields
from datapipe.formats.scale import LOWEST_MATE
from datapipe.jit.compile import Float64Array, Int64Array

_KNEE, _CAP = 300, 3000


def squashed(scores: np.ndarray) -> Float64Array:
    """What the trees predict: linear in small scores, logarithmic in large ones, and flat once the game is decided."""
    return np.arcsinh(np.clip(scores, -_CAP, _CAP, dtype=np.float64) / _KNEE)


def unsquashed(values: Float64Array) -> Float64Array:
    return _KNEE * np.sinh(values)


def judged(rows: Rows) -> NDArray[np.bool_]:
    """Whether a row's score is an evaluation: not missing, a mate, or a zero that may hold a place.

    Readers flag only the placeholders that file order proves, so no zero in a decisive game is trusted.
    """
    named, positions = fields(rows), Positions(rows)
    placeholder = (named["flags"] & FALSE_ZERO != 0) | ((named["score"] == 0) & (np.abs(positions.result) == 1))
    return (np.abs(positions.score) < LOWEST_MATE) & ~placeholder


def surprise(labels: Float64Array, expected: Float64Array) -> Float64Array:
    """The distance between squashed scores, with more for two that name different winners."""
    contradiction = np.where(labels * expected < 0, np.minimum(np.abs(labels), np.abs(expected)), 0)
    return np.abs(labels - expected) + 2 * contradiction


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class AuditModel(Model):
    """A rule for `dp.Skip`: called on positions, it gives True for each whose score is not believable."""

    kind = "audit"
    splits: Int64Array
    leaves: Float64Array
    limit: Float64Array
    """The greatest surprise that is kept."""

    def __post_init__(self) -> None:
        trees, leaves = self._shape("leaves", None, None)
        self._shape("splits", trees, leaves - 1, 3, dtype=np.int64)
        self._shape("limit")
        if leaves > 1 << MAX_DEPTH or self.splits.min() < 0 or (self.splits >= (COLUMNS, VALUES, VALUES)).any():
            raise ValueError("splits are out of range")

    def _expected(self, rows: Rows) -> Float64Array:
        return predict(features_of(rows), self.splits, self.leaves)[: len(rows)]

    def expected_score(self, positions: Positions) -> Float64Array:
        """For the mover."""
        return unsquashed(in_steps(self._expected, positions))

    def _apply(self, rows: Rows) -> NDArray[np.bool_]:
        return judged(rows) & (surprise(squashed(fields(rows)["score"]), self._expected(rows)) > self.limit)
