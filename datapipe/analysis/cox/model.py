"""What the Cox models see of a position, and the key that they give."""

import dataclasses

import numpy as np
from numpy.typing import NDArray

from datapipe.analysis.model import Model, in_steps
from datapipe.board.measures import PAWN_VALUE
from datapipe.board.positions import Positions
from datapipe.board.record import FALSE_ZERO, NO_SCORE, Rows, fields
from datapipe.jit.compile import Float64Array, Int64Array

CAUSES = ("decisive", "drawn")
COVARIATES = {"score": "doubling", "material lead": "pawn", "pieces": "piece", "ply": "10 plies"}
"""Each with the step that its hazard ratio is for."""
PIECES = 2  # That covariate's column.
_WIDEST_LEAD, _LAST_PLY = 20, 600


def has_score(rows: Rows) -> NDArray[np.bool_]:
    named = fields(rows)
    return (named["score"] != NO_SCORE) & (named["flags"] & FALSE_ZERO == 0)


def covariates(rows: Rows, usual_ply: float) -> Float64Array:
    """It does not matter who leads. The lead in material stands in for a missing score."""
    positions = Positions(rows)
    lead, ply = np.minimum(np.abs(positions.material) / PAWN_VALUE, _WIDEST_LEAD), positions.ply
    pawns = np.where(has_score(rows), np.abs(fields(rows)["score"].astype(float)) / PAWN_VALUE, lead)
    plies = np.where(ply < 0, usual_ply, np.minimum(ply, _LAST_PLY))
    return np.stack([np.log2(1 + np.minimum(pawns, _WIDEST_LEAD)), lead, positions.piece_count, plies / 10], axis=1)


def combined(values: Float64Array, coefficients: Float64Array) -> Float64Array:
    """`values @ coefficients`, but with a row's rounding independent of the rows around it, which BLAS's is not."""
    return sum((values[:, n] * weight for n, weight in enumerate(coefficients)), np.zeros(len(values)))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class SurvivalModel(Model):
    """A key for `dp.Match`: called on positions, it bins their expected plies to the end, soonest first."""

    kind = "survival"
    coefficients: Float64Array  # For each cause and covariate.
    spans: Float64Array  # For each cause, the log risks at the two ends of its axis of the table.
    table: Float64Array  # Expected plies by phase, decisive risk and drawn risk.
    phases: Float64Array  # The piece counts at which the next phase begins, and one past any.
    usual_ply: Float64Array
    edges: Float64Array
    """The expected plies at which the second and each later bin begin."""

    def __post_init__(self) -> None:
        self._shape("coefficients", len(CAUSES), len(COVARIATES))
        self._shape("spans", len(CAUSES), 2)
        (phases,) = self._shape("phases", None)
        self._shape("usual_ply")
        self._shape("edges", None)
        if min(self._shape("table", phases, None, None)[1:]) < 2 or (np.diff(self.spans) <= 0).any():
            raise ValueError("the table has no extent")

    @property
    def bins(self) -> int:
        return len(self.edges) + 1

    def _expected(self, rows: Rows) -> Float64Array:
        values = covariates(rows, float(self.usual_ply))
        phase = np.searchsorted(self.phases[:-1], values[:, PIECES], side="right")
        corners, shares = [], []
        for coefficients, (low, high), size in zip(self.coefficients, self.spans, self.table.shape[1:], strict=True):
            place = ((combined(values, coefficients) - low) / (high - low)).clip(0, 1) * (size - 1)
            corners.append(np.minimum(place.astype(np.int64), size - 2))
            shares.append(place - corners[-1])
        (row, column), (down, across) = corners, shares
        near, far = (
            (1 - across) * self.table[phase, at, column] + across * self.table[phase, at, column + 1]
            for at in (row, row + 1)
        )
        return (1 - down) * near + down * far

    def expected_plies(self, positions: Positions) -> Float64Array:
        """Until the game ends, counting the position's own move."""
        return in_steps(self._expected, positions)

    def _apply(self, rows: Rows) -> Int64Array:
        return np.searchsorted(self.edges, self._expected(rows), side="right")
