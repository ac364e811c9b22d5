"""Scoring positions with a user's function, such as a PyTorch model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from datapipe.board.positions import Positions
from datapipe.board.record import NO_SCORE, Rows
from datapipe.jobs.relabel.scorer import MATE, Scored
from datapipe.rules.own import call_on_block, identity


class FunctionScorer:
    """With `pass_over`, a position for which the function gives no valid score gets none, and is no error."""

    ROWS_A_TASK = 16384

    def __init__(self, function: Callable[[Positions], Any], pass_over: bool) -> None:
        self._function, self._pass_over = function, pass_over

    def settings(self) -> dict[str, Any]:
        return {"function": identity(self._function)}

    def score(self, rows: Rows) -> Scored:
        values = np.rint(call_on_block(self._numbers, rows.copy(), "the scorer"))  # Kernels take no read-only rows.
        is_score = np.abs(values) <= MATE
        if not (is_score.all() or self._pass_over):
            row = np.argmin(is_score)
            (fen,) = Positions(rows[[row]]).fens()
            raise ValueError(f"the scorer gave {values[row]:g} for {fen}, but a score is from {-MATE} to {MATE}")
        return Scored(np.where(is_score, values, NO_SCORE).astype(np.int16))

    def _numbers(self, positions: Positions) -> np.ndarray:
        values = self._function(positions)
        if hasattr(values, "detach"):  # A PyTorch tensor, on any device and of any precision.
            values = values.detach().cpu().double()
        values = np.asarray(values, np.float64)
        return values[:, 0] if values.shape[1:] == (1,) else values
