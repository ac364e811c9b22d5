"""How many rows to take from each bin: as many as the tolerance allows."""

from typing import NamedTuple

import numpy as np

from datapipe.jit.bits import shr
from datapipe.jit.compile import Float64Array, Float64Table, Int64Array, Int64Table, brief_kernel, inline, routine
from datapipe.sampling.draws import draw_at, draw_each


class Limits(NamedTuple):
    tolerance: float
    max_copies: int
    min_keep: float
    ceiling: float = 1.0  # The highest level, as a share of the rows. `min_keep` is a share of that.


_SLACK = 1e-12
_FRACTIONS = 10**7  # Finer differences are rounding noise, which must not break ties.


@inline
def _fill(
    level: float, have: Int64Array, copies: int, taken: Int64Array, wanted: Float64Array, exact: Float64Array
) -> float:
    """Bring each bin's running total up to its share of the level, as far as its rows go; return the quotas' sum."""
    total = 0.0
    for bin in range(len(exact)):
        exact[bin] = min(max(level * wanted[bin] - taken[bin], 0.0), have[bin] * copies)
        total += exact[bin]
    return total


@routine
def _fill_highest(
    have: Int64Array, wanted: Float64Array, limits: Limits, taken: Int64Array, seen: int, exact: Float64Array
) -> None:
    """Bisect for the level. The distance falls while the level is below the running total, and rises from there."""
    tolerance, copies, min_keep, ceiling = limits
    before = 0
    for bin in range(len(have)):
        before, seen = before + taken[bin], seen + have[bin]
    top = seen * ceiling
    low, high, level = 0.0, top, top
    for _ in range(64):
        rows = _fill(level, have, copies, taken, wanted, exact)
        gap = 0.0
        for bin in range(len(exact)):
            gap += abs(taken[bin] + exact[bin] - (before + rows) * wanted[bin])
        fits = level <= before + rows or gap <= 2 * (tolerance + _SLACK) * (before + rows)
        if fits or rows <= min_keep * top - before:
            low = level
        else:
            high = level
        if low == top:
            break
        level = (low + high) / 2
    _fill(low, have, copies, taken, wanted, exact)


@routine
def _round(exact: Float64Array, whole: Int64Array) -> None:
    """Round down, and give the remainder to the largest fractions, the lowest bin first. This spoils `exact`."""
    rows, fractions = 0, 0.0
    for bin in range(len(exact)):
        whole[bin] = exact[bin]
        rows, fractions = rows + whole[bin], fractions + (exact[bin] - whole[bin])
        exact[bin] = round((exact[bin] - whole[bin]) * _FRACTIONS)
    remainder = int(fractions + (rows + fractions) * _SLACK + 1e-9)
    low, cut, ties = -1, _FRACTIONS, remainder
    while cut - low > 1:  # For the lowest cut that the remainder can pay for.
        middle, left = (low + cut) >> 1, remainder
        for bin in range(len(exact)):
            left -= exact[bin] > middle
        if left < 0:
            low = middle
        else:
            cut, ties = middle, left
    for bin in range(len(exact)):
        tied = exact[bin] == cut and cut > 0 and ties > 0
        whole[bin] += tied or exact[bin] > cut
        ties -= tied


@brief_kernel
def quota_kernel(
    have: Int64Array,
    wanted: Float64Array,
    limits: Limits,
    taken: Int64Array,
    seen: int,
    exact: Float64Array,
    whole: Int64Array,
) -> None:
    _fill_highest(have, wanted, limits, taken, seen, exact)
    _round(exact, whole)


def quotas(
    have: Int64Array, wanted: Float64Array, *, tolerance: float, max_copies: int, min_keep: float, ceiling: float = 1.0
) -> Int64Array:
    """The rows to take from each bin, copies included. `wanted` sums to 1."""
    limits, none = Limits(float(tolerance), max_copies, float(min_keep), ceiling), np.zeros(len(have), np.int64)
    return buffer_quotas(have, wanted, limits, none, 0, none)


def buffer_quotas(
    have: Int64Array, wanted: Float64Array, limits: Limits, taken: Int64Array, seen: int, coming: Int64Array
) -> Int64Array:
    """The same for one of many buffers. Earlier ones held `seen` rows and gave `taken`.

    The limits are for the running totals, so that this buffer makes up for what those lacked. Where more rows are
    `coming` than it has, it takes its share of the quota for them all.
    """
    planned, whole = np.maximum(coming, have), np.empty(len(have), np.int64)
    quota_kernel(planned, wanted, limits, taken, seen, np.empty(len(have)), whole)
    return np.rint(whole * (have / np.maximum(planned, 1))).astype(np.int64)


@inline
def share_quota(quota: int, total: int, haves: Int64Table, bin: int, offset: int, takes: Int64Table) -> None:
    """Among tasks, in proportion to their rows. A random offset gives every row the same chance."""
    copies, extra, reached = quota // total, quota % total, offset % total
    for task in range(len(haves)):
        reached = reached % total + haves[task, bin] * extra
        takes[task, bin] = haves[task, bin] * copies + reached // total


@brief_kernel
def share_kernel(quotas: Int64Array, haves: Int64Table, key: int, takes: Int64Table) -> None:
    for bin in range(len(quotas)):
        total = 0
        for task in range(len(haves)):
            total += haves[task, bin]
        share_quota(quotas[bin], max(total, 1), haves, bin, shr(draw_at(key, bin), 1), takes)


def share_quotas(quotas: Int64Array, haves: Int64Table, key: int) -> Int64Table:
    """The rows to take from each bin of each task. `haves` has a line for each task."""
    takes = np.empty_like(haves)
    share_kernel(quotas, haves, key, takes)
    return takes


def quotas_by_file(quotas: Int64Array, have: Int64Table, rates: Float64Table, copies: int, key: int) -> Int64Table:
    """Share each bin's quota among files, so that a row's chance follows its rate as far as the copies go."""
    most, amounts, is_full = copies * have, rates * have, have == 0
    while True:
        level = (quotas - (most * is_full).sum(axis=0)) / np.maximum((amounts * ~is_full).sum(axis=0), _SLACK)
        overflows = ~is_full & (amounts * level > most)
        if not overflows.any():
            break
        is_full |= overflows
    offsets = draw_each(key, np.arange(len(quotas))) / 2**63  # Rounding then favours no file.
    ends = np.floor(np.where(is_full, most, amounts * level).cumsum(axis=0) + offsets).astype(np.int64)
    return np.minimum(np.diff(ends, axis=0, prepend=0), most)
