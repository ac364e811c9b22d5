"""What `relabel` needs of anything that scores positions."""

from typing import Any, NamedTuple, Protocol

from datapipe.board.record import Rows
from datapipe.jit.compile import Int16Array

MATE = 32000  # Less the plies to it.


class Scored(NamedTuple):
    scores: Int16Array
    """For the mover, in the scorer's own units. A mate in n plies is 32000 - n, and a failure is `NO_SCORE`."""
    restarts: int = 0


class Scorer(Protocol):
    """A role. A position's score must not depend on which others it was asked for, or resuming would change it."""

    def settings(self) -> dict[str, Any]:
        """What its scores depend on, as JSON data. If there is an `identity`, only that must stay the same."""

    def score(self, rows: Rows) -> Scored: ...
