"""The match over an epoch's buffers: each makes up for what those before it lacked."""

import numpy as np

from datapipe.jit.compile import Float64Array, Float64Table, Int64Array, Int64Table
from datapipe.rules.skip import Skip
from datapipe.sampling.advice import NOTABLE_MASS, MatchOutcome
from datapipe.sampling.quotas import buffer_quotas, quotas_by_file
from datapipe.sampling.targets import distance, nnue_pytorch_mix, nnue_pytorch_rates, shares
from datapipe.stream.match import Match, key_of, limits_of, wanted_shares, weights_of
from datapipe.stream.progress import Progress

_PATIENCE = 16  # Buffers for which the tolerance may be missed in the midst of an epoch, before a warning.
_TELLING_BUFFERS = 4  # After so many, a low yield is no accident.
_LOW_YIELD = 0.1
_DRAWS = 1 << 32
_MASS_WORTH_A_SEARCH = 0.005
_CHUNK_BYTES = 1 << 20
_SHARE_OF_FULL_BINS = 0.02  # Of the rows: so many may come from bins of a file that has too few for its share.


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
        self._ceiling = self._limits.ceiling  # Keeping files apart can lower it.
        self._file_rates: Float64Table | None = None  # If files are kept apart: how likely each one's rows are, by bin.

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
        if self._progress.tally.by_file.any():
            self._aim_by_file(known)

    def _aim_by_file(self, known: Int64Array) -> None:
        tally = self._progress.tally
        have = tally.by_file.reshape(len(tally.file_sizes), -1)
        chunk_rows = have.sum(axis=1) * _CHUNK_BYTES / np.maximum(tally.file_sizes, 1) * self._limits.ceiling
        self._file_rates = nnue_pytorch_rates(self._weights, have, chunk_rows)
        pooled = have.sum(axis=0)
        amounts = known * (have * self._file_rates).sum(axis=0) / np.maximum(pooled, 1)
        self.wanted = tally.wanted = shares(np.where(pooled > 0, amounts, nnue_pytorch_mix(self._weights, known)))

        # Past the level at which one file's scarce rows run out of copies, other files would take their place.
        rates, kept = self._file_rates.ravel(), (have * self._file_rates).ravel()
        order = np.argsort(-rates)
        high_rate = rates[order][kept[order].cumsum().searchsorted(_SHARE_OF_FULL_BINS * kept.sum())]
        if high_rate:
            self._ceiling = min(self._limits.ceiling, self._limits.max_copies / high_rate * kept.sum() / pooled.sum())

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

    def quotas(self, counts: Int64Table, key: int) -> Int64Array:
        """The rows to take from each bin of a buffer, whose bins have been served. `counts` has a line for each set."""
        place, limits = self._progress.place, self._limits._replace(ceiling=float(self._ceiling))
        quotas = buffer_quotas(counts.sum(axis=0), self.wanted, limits, place.taken, place.seen, place.coming)
        if self._file_rates is None:
            return quotas
        return quotas_by_file(quotas, counts, self._file_rates, self._limits.max_copies, ~key).ravel()

    def single_row(self, counts: Int64Table, key: int) -> Int64Array:
        """The quotas of an epoch so small that they round down to nothing: one row, of a bin drawn by the target."""
        sums, quotas = (
            (counts * self.wanted / np.maximum(counts.sum(axis=0), 1)).cumsum(),
            np.zeros(counts.size, np.int64),
        )
        if sums[-1]:
            quotas[sums.searchsorted(sums[-1] * (key % _DRAWS) / _DRAWS, "right")] = 1
        return quotas

    def weigh(self, counts: Int64Table) -> Float64Array:
        """The weight of a row in each bin of each set of a buffer. Weights average 1 but for the cap."""
        place, have = self._progress.place, counts.sum(axis=0)
        coming = np.maximum(place.coming, have)
        lacking = (place.seen + coming.sum()) * self.wanted - place.mass
        weights = np.broadcast_to(lacking / np.maximum(coming, 1), counts.shape)
        if self._file_rates is not None:
            amounts = (self._file_rates * counts).sum(axis=0)
            weights = weights * self._file_rates * np.divide(have, amounts, out=np.zeros(len(have)), where=amounts > 0)
        return weights.clip(0, self._match.max_weight).astype(np.float32).astype(np.float64).ravel()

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
