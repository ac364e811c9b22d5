"""Checking the positions that an audit lists against the search of a UCI engine."""

from typing import Any

import numpy as np

from datapipe.analysis.labels.model import squashed, surprise
from datapipe.board.positions import Positions, rows_of
from datapipe.formats.options import LOWEST_DECISIVE
from datapipe.jobs.relabel.blending import blended
from datapipe.jobs.relabel.uci import UciScorer


def check_listed(report: dict[str, Any], scorer: UciScorer, scale: float) -> None:
    """Add `engine_score` and `confirmed` to each listed position, and the engine's settings as `checked_with`.

    A label is confirmed if the audit's rule would keep it, were the engine's score the trees' prediction.
    """
    listed = report["positions"]
    rows = rows_of(Positions.from_fens(entry["fen"] for entry in listed))
    found = blended(rows, scorer.score(rows).scores, scale, old_share=0, decisive=LOWEST_DECISIVE)
    labels = np.array([entry["score"] for entry in listed])
    confirmed = surprise(squashed(labels), squashed(found)) <= report["limit"]
    for entry, score, verdict in zip(listed, found.tolist(), confirmed.tolist(), strict=True):
        entry |= {"engine_score": score, "confirmed": verdict}
    report["checked_with"] = scorer.settings()
