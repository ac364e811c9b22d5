"""What keeps a match from its target or limits its yield, in plain words."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from datapipe.jit.compile import Float64Array, Int64Array
from datapipe.sampling.quotas import Limits, quotas
from datapipe.sampling.targets import distance, shares

NOTABLE_MASS = 0.05
"""Bins without rows are warned of when they hold more than this share of the target."""


def _delivered(have: Int64Array, wanted: Float64Array, limits: Limits) -> float:
    return float(quotas(have, wanted, **limits._asdict()).sum() / have.sum())


def scarcest_bin(have: Int64Array, wanted: Float64Array, limits: Limits) -> int:
    found = shares(have)
    lacking = _delivered(have, wanted, limits) * wanted - limits.max_copies * found
    return int(np.argmax(lacking if lacking.max() > 0 else wanted / np.maximum(found, 1e-12)))


def yield_advice(have: Int64Array, wanted: Float64Array, limits: Limits, label: Callable[[int], str]) -> str:
    """Which bin is scarce among the survivors in `have`, and what looser limits would deliver."""
    delivered = _delivered(have, wanted, limits)
    if delivered >= 0.97 * limits.ceiling:
        if limits.ceiling < 1:
            return (
                f"The rule random={round(1 / limits.ceiling) - 1} limits the yield: it allows {limits.ceiling:.1%} of "
                f"the survivors, and the match delivers {delivered:.1%}. Only a lower number would give more."
            )
        return f"No bin limits the yield: the match delivers {delivered:.1%} as many rows as there are survivors."
    found, scarce = shares(have), scarcest_bin(have, wanted, limits)
    tolerance, copies = min(max(0.05, 2 * limits.tolerance), 1), 2 * limits.max_copies
    looser = _delivered(have, wanted, limits._replace(tolerance=tolerance))
    more_copies = _delivered(have, wanted, limits._replace(max_copies=copies))
    allowed = f", where the rule random allows {limits.ceiling:.1%}" if limits.ceiling < 1 else ""
    return (
        f"A scarce bin limits the yield: {label(scarce)} has {found[scarce]:.2%} of the survivors, and the target "
        f"wants {wanted[scarce]:.2%}. So the match delivers {delivered:.1%} of the survivors{allowed}. A tolerance of "
        f"{tolerance:g} would deliver {looser:.1%}, and max_copies={copies} would deliver {more_copies:.1%}. "
        "Less weight for that bin in the target would also give more."
    )


def absent_bins_warning(unserved: Float64Array, label: Callable[[int], str]) -> str:
    """`unserved` has the target's share for each bin without rows."""
    return (
        f"bins with {unserved.sum():.0%} of the target's weight have no rows, such as "
        f"{label(int(np.argmax(unserved)))}, so only the others are matched. "
        "Add data with such positions, or choose another target"
    )


class MatchOutcome(NamedTuple):
    """How a match has fared so far. The arrays are by bin."""

    have: Int64Array  # Survivors.
    mass: Float64Array  # Delivered rows, or their weights.
    wanted: Float64Array
    limits: Limits
    label: Callable[[int], str]
    picks: bool  # Otherwise it weighs.
    is_exact: bool  # Otherwise it aims at nnue-pytorch's mix.


class Advice:
    """A match's warnings. Each remedy names an option of `Match`; users without those need a subclass."""

    def low_yield(self, outcome: MatchOutcome) -> list[str]:
        return [yield_advice(outcome.have, outcome.wanted, outcome.limits, outcome.label)]

    def missed_target(self, outcome: MatchOutcome) -> list[str]:
        got, wanted = shares(outcome.mass), outcome.wanted
        bin = int(np.argmax(wanted - got))
        remedy = "raise max_copies, lower min_keep" if outcome.picks else "raise max_weight"
        message = (
            f"the distance from the target is {distance(outcome.mass, wanted):.3f}, past the tolerance of "
            f"{outcome.limits.tolerance:g}: {outcome.label(bin)} is {got[bin]:.2%} of the rows and should be "
            f"{wanted[bin]:.2%}. Add data with such positions, {remedy}, or give that bin less weight"
        )
        return [". ".join([message, *self.low_yield(outcome)]) if outcome.picks else message]

    def absent_bins(self, unserved: Float64Array, label: Callable[[int], str]) -> list[str]:
        return [absent_bins_warning(unserved, label)]
