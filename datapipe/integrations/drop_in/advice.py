"""The match's warnings for the trainer's users, who have no tolerance or copies to change."""

import dataclasses
from collections.abc import Callable

import numpy as np

from datapipe.jit.compile import Float64Array
from datapipe.sampling.advice import Advice, MatchOutcome, scarcest_bin
from datapipe.sampling.targets import shares
from datapipe.stream.match import Match

_KNOT_SPACING = 8  # Pieces between the spline's points.


def _remedy(pieces: int) -> str:
    return f"Add data with such positions, skip fewer of them, or lower pc_y{round(pieces / _KNOT_SPACING)}"


class _TrainersAdvice(Advice):
    """nnue-pytorch's own mix asks for no more of a piece count than there is, so only the exact one can be scarce."""

    def low_yield(self, outcome: MatchOutcome) -> list[str]:
        if not outcome.is_exact:
            return []
        found, pieces = shares(outcome.have), scarcest_bin(outcome.have, outcome.wanted, outcome.limits)
        return [
            f"A scarce piece count limits the yield: {found[pieces]:.2%} of the positions that pass the skip options "
            f"have {pieces} pieces, and the spline wants {outcome.wanted[pieces]:.2%}. The batches are right, but "
            f"more is read for each. {_remedy(pieces)}, or turn off exact_piece_counts"
        ]

    def missed_target(self, outcome: MatchOutcome) -> list[str]:
        if not outcome.is_exact:
            return []
        got = shares(outcome.mass)
        pieces = int(np.argmax(outcome.wanted - got))
        return [
            f"exact_piece_counts cannot meet the spline: {got[pieces]:.2%} of the rows have {pieces} pieces, and it "
            f"wants {outcome.wanted[pieces]:.2%}. {_remedy(pieces)}"
        ]

    def absent_bins(self, unserved: Float64Array, label: Callable[[int], str]) -> list[str]:
        pieces = int(np.argmax(unserved))
        return [
            f"piece counts with {unserved.sum():.0%} of the spline's weight have no rows, such as {pieces} pieces, so "
            f"only the others are matched. {_remedy(pieces)}"
        ]


class _TrainersMatch(Match):
    advice = _TrainersAdvice()


def with_trainers_advice(match: Match) -> Match:
    return _TrainersMatch(**{one.name: getattr(match, one.name) for one in dataclasses.fields(match) if one.init})
