"""What limits the yield of a match, in plain words."""

from collections.abc import Callable

import numpy as np

from datapipe.jit.compile import Float64Array, Int64Array
from datapipe.sampling.quotas import Limits, quotas
from datapipe.sampling.targets import shares

NOTABLE_MASS = 0.05
"""Bins without rows are warned of when they hold more than this share of the target."""


def _delivered(have: Int64Array, wanted: Float64Array, limits: Limits) -> float:
    return float(quotas(have, wanted, **limits._asdict()).sum() / have.sum())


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
    found = shares(have)
    lacking = delivered * wanted - limits.max_copies * found
    scarce = int(np.argmax(lacking if lacking.max() > 0 else wanted / np.maximum(found, 1e-12)))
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
