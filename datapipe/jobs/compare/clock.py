"""The time that a run may take, counted over its interruptions, and the bar that shows it."""

import math
import time
from typing import Self

from datapipe.progress import Meter, ShowProgress

_SECONDS_TO_FINISH = 3.0  # For the plot, and for starting and ending the process.
_MOST_OVERRUN = 0.03


class Clock:
    """It starts when it is made. Without minutes there is no limit, and the bar counts up to `games` instead.

    A function that is given as `progress` gets each further count of games.
    """

    def __init__(self, minutes: float | None, progress: ShowProgress, games: int | None = None) -> None:
        self.seconds = math.inf if minutes is None else 60 * minutes
        self._meter = (
            Meter(progress, games, " games") if minutes is None else Meter(progress, math.ceil(self.seconds), "s")
        )
        self._began, self._earlier, self._shown = time.monotonic(), 0.0, 0
        self.note = self._meter.note

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._meter.__exit__(*error)

    @property
    def spent(self) -> float:
        return self._earlier + time.monotonic() - self._began

    @property
    def left(self) -> float:
        return self.seconds - _SECONDS_TO_FINISH - self.spent

    @property
    def is_overrun(self) -> bool:
        """Work that is nearly done may go a little past the limit."""
        return self.spent > (1 + _MOST_OVERRUN) * self.seconds

    def resume(self, spent: float) -> None:
        """Go on from what `spent` was in an earlier run."""
        self._earlier = max(self._earlier, spent)
        self._meter.advance(0, on_bar=self._seconds_not_shown(), resumed=True)

    def advance(self, games: int = 0) -> None:
        self._meter.advance(games, on_bar=self._seconds_not_shown() if math.isfinite(self.seconds) else None)

    def _seconds_not_shown(self) -> int:
        before, self._shown = self._shown, int(min(self.spent, self.seconds))
        return self._shown - before
