"""How many rows to take from each bin: as many as the tolerance allows."""

import numpy as np

from datapipe.jit.compile import Float64Array, Int64Array, inline, kernel

_SLACK = 1e-12


@inline
def _fill(level: float, most: Int64Array, taken: Int64Array, wanted: Float64Array, quotas: Float64Array) -> float:
    """Bring each bin's running total up to its share of the level, as far as its rows go; return the quotas' sum."""
    total = 0.0
    for bin in range(len(quotas)):
        quota = level * wanted[bin] - taken[bin]
        quotas[bin] = 0.0 if quota < 0 else most[bin] if quota > most[bin] else quota
        total += quotas[bin]
    return total


@kernel
def _highest_level(
    most: Int64Array,
    taken: Int64Array,
    wanted: Float64Array,
    tolerance: float,
    fewest_rows: float,
    top: float,
    quotas: Float64Array,
) -> None:
    """Bisect for the level. The distance falls while the level is below the running total, and rises from there."""
    before = 0.0
    for count in taken:
        before += count
    low, high, level = 0.0, top, top
    for _ in range(64):
        rows = _fill(level, most, taken, wanted, quotas)
        gap = 0.0
        for bin in range(len(quotas)):
            gap += abs(taken[bin] + quotas[bin] - (before + rows) * wanted[bin])
        fits = level <= before + rows or gap <= 2 * (tolerance + _SLACK) * (before + rows)
        if fits or rows <= fewest_rows:
            low = level
        else:
            high = level
        if low == top:
            break
        level = (low + high) / 2
    _fill(low, most, taken, wanted, quotas)


def quotas(
    have: Int64Array,
    wanted: Float64Array,
    *,
    tolerance: float,
    max_copies: int,
    min_keep: float,
    taken: Int64Array | None = None,
    seen: int = 0,
) -> Int64Array:
    """The rows to take from each bin, copies included. `wanted` sums to 1.

    Earlier buffers held `seen` rows and gave `taken`. The tolerance and `min_keep` are then for the running totals, so
    that this buffer makes up for what those lacked.
    """
    taken = np.zeros_like(have) if taken is None else taken
    rows = int(have.sum())
    exact = np.empty(len(have))
    fewest = min_keep * (seen + rows) - int(taken.sum())
    _highest_level(have * max_copies, taken, wanted, float(tolerance), float(fewest), float(seen + rows), exact)
    whole = exact.astype(np.int64)
    remainder = int(exact.sum() * (1 + _SLACK) + 1e-9) - int(whole.sum())
    fractions = (exact - whole).round(7)  # Rounding noise must not break ties.
    whole[np.argsort(-fractions, kind="stable")[: min(remainder, np.count_nonzero(fractions))]] += 1
    return whole


def split_quotas(quota: Int64Array, have: Int64Array, offsets: Int64Array) -> Int64Array:
    """Share each bin's quota among pieces, which `have` holds a row for, in proportion to their rows.

    With a random offset for each bin, every row has the same chance whichever piece it is in.
    """
    running = have.cumsum(axis=0)
    total = np.maximum(running[-1], 1)
    copies, extra = np.divmod(quota, total)
    reached = (running * extra + offsets % total) // total
    reached[1:] -= reached[:-1].copy()
    return have * copies + reached
