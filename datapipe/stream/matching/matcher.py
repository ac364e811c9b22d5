"""The match over an epoch's buffers: each makes up for what those before it lacked."""

import numpy as np

from datapipe.jit.compile import Float64Array, Int64Array, Int64Table
from datapipe.rules.skip import Skip
from datapipe.sampling.advice import NOTABLE_MASS, MatchOutcome
from datapipe.sampling.quotas import split_quotas
from datapipe.sampling.targets import distance, shares
from datapipe.stream.match import Match, key_of, limits_of, wanted_shares, weights_of
from datapipe.stream.progress import Progress

_PATIENCE = 16  # Buffers for which the tolerance may be missed in the midst of an epoch, before a warning.
_TELLING_BUFFERS = 4  # After so many, a low yield is no accident.
_LOW_YIELD = 0.1
_MASS_WORTH_A_SEARCH = 0.005


def _excess(mass: Float64Array, wanted: Float64Array) -> float:
    """The distance, less what rounding to whole rows explains."""
    return distance(mass, wanted) - min(np.count_nonzero(wanted) / max(2 * mass.sum(), 1), NOTABLE_MASS)


class Matcher:
    def __init__(self, match: Match, skip: Skip, progress: Progress) -> None:
        self._match, self._progress = match, progress
        self.picks = match.mode == "pick"
        self._limits = limits_of(match, skip)
        self._most_lacking = max(match.tolerance, _MASS_WORTH_A_SEARCH)
        self._warned_of_target = self._warned_of_yield = False
        self._refresh()
        self.wanted = shares(self._weights)

    def _refresh(self) -> None:
        served = self._progress.tally.served > 0
        weights = weights_of(self._match, served)
        self._weights, self._unserved = weights * served, shares(weights) * ~served
        self._unserved_share = float(self._unserved.sum())

    def serve(self, have: Int64Array) -> None:
        """Aim by the rows of the next buffer too. A bin stays wanted even through buffers that lack it."""
        served = self._progress.tally.served
        if (have[served == 0]).any():
            served |= have > 0
            self._refresh()
        known = self._progress.tally.available + np.maximum(have, self._progress.place.coming)
        self.wanted = wanted_shares(self._match, self._weights, known)

    @property
    def may_lack_bins(self) -> bool:
        """Whether bins that have had no rows so far could matter."""
        open_ended = self._match.target == "uniform" or key_of(self._match).open_ended
        return open_ended or self._unserved_share > _MASS_WORTH_A_SEARCH

    def lacks(self, have: Int64Array) -> bool:
        """Whether rows with these counts could not come within the tolerance, whatever was picked."""
        return bool(self.wanted[have == 0].sum() > self._most_lacking)

    def expect(self, coming: Int64Array) -> None:
        """Plan for the epoch's remaining survivors as a whole, and take each bin's rows at one rate as they come."""
        self.serve(coming)
        self._progress.place.coming[:] = coming

    def split(self, haves: Int64Table, key: int) -> Int64Array:
        """The rows to take from each bin of each of a buffer's tasks, whose bins have been served."""
        place = self._progress.place
        return split_quotas(haves, self.wanted, self._limits, place.taken, place.seen, place.coming, key)

    def weigh(self, have: Int64Array) -> Float64Array:
        """The weight of a row in each bin of a buffer. Weights average 1 but for the cap."""
        place = self._progress.place
        coming = np.maximum(place.coming, have)
        lacking = (place.seen + coming.sum()) * self.wanted - place.mass
        weights = (lacking / np.maximum(coming, 1)).clip(0, self._match.max_weight)
        return weights.astype(np.float32).astype(np.float64)

    def warnings(self, epoch_ended: bool) -> list[str]:
        """After a buffer has been counted: say what keeps the match from its target or its yield, each thing once."""
        match, place, label = self._match, self._progress.place, key_of(self._match).label
        missed = _excess(place.mass, self.wanted) > match.tolerance + 1e-6
        place.missed = place.missed + 1 if missed and not place.coming.any() else 0
        if not place.mass.any():
            return []
        if not self._warned_of_target:
            if missed and (epoch_ended or place.missed >= _PATIENCE):
                self._warned_of_target = self._warned_of_yield = True
                return match.advice.missed_target(self._outcome())
            if self._unserved_share > max(match.tolerance, NOTABLE_MASS) and (
                epoch_ended or place.buffers >= _PATIENCE
            ):
                self._warned_of_target = self._warned_of_yield = True
                return match.advice.absent_bins(self._unserved, label)
        is_low = self.picks and place.taken.sum() < int(_LOW_YIELD * self._limits.ceiling * place.seen)
        if is_low and not missed and not self._warned_of_yield and (epoch_ended or place.buffers >= _TELLING_BUFFERS):
            self._warned_of_yield = True
            return match.advice.low_yield(self._outcome())
        return []

    def _outcome(self) -> MatchOutcome:
        have, mass, label = self._progress.tally.available, self._progress.place.mass, key_of(self._match).label
        return MatchOutcome(have, mass, self.wanted, self._limits, label, self.picks, self._match.mix == "exact")
