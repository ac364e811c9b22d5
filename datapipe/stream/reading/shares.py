"""Dividing a feed's segments into a share for each rank."""

from typing import NamedTuple

import numpy as np

from datapipe.jit.compile import BoolArray, Int64Array
from datapipe.sampling.draws import draw_each, spread_order

WHOLE = 1 << 20
"""Parts of a segment count up to this. It is also the work of a full task, which is that of a binpack's segment."""


class FeedSegments(NamedTuple):
    """The segments of the files that can be read at any place, end to end. Each array has an item for each."""

    files: Int64Array  # The number of its file, among those files.
    work: Int64Array

    @property
    def file_count(self) -> int:
        return int(self.files[-1]) + 1 if len(self.files) else 0

    @property
    def ends_its_file(self) -> BoolArray:
        return np.diff(self.files, append=self.file_count) != 0


class Share(NamedTuple):
    """Where a share's part of each segment begins and ends, from 0 to WHOLE. They are equal where it has none."""

    low: Int64Array
    high: Int64Array


def sums_in_groups(amounts: Int64Array, groups: Int64Array) -> tuple[Int64Array, Int64Array]:
    """For each item of sorted groups: the sum of the amounts before it in its group, and the group's whole sum."""
    sums = np.concatenate([[0], amounts.cumsum()])
    first, stop = groups.searchsorted(groups), groups.searchsorted(groups, "right")
    return sums[:-1] - sums[first], sums[stop] - sums[first]


def share_of(segments: FeedSegments, number: int, count: int, key: int) -> Share:
    """One of `count` equal shares, which are disjoint and together have everything.

    Take a file of 7.5 segments, and three shares. Segments 0 to 2 are dealt out whole, one to each share, and so are 3
    to 5. That leaves 1.5 segments, which are laid end to end and cut into three halves.

    Reading a part of a segment takes the work of finding all of it. So each file is divided by itself only if a share
    has as many segments as there are files. Otherwise all the files are one group.
    """
    divides_each_file = len(segments.files) >= segments.file_count * count
    groups = segments.files if divides_each_file else np.zeros_like(segments.files)
    is_dealt, owners = _deal_whole_segments(segments, groups, count, key)
    is_mine = is_dealt & (owners == number)
    share = Share(np.zeros_like(groups), np.where(is_mine, WHOLE, 0))

    rest = np.flatnonzero(~is_dealt)
    rest = rest[spread_order(len(rest), key)]  # So that each share has some of every part of a group.
    rest = rest[np.argsort(groups[rest], kind="stable")]
    share.low[rest], share.high[rest] = _cut_the_rest(segments.work[rest], groups[rest], number, count)
    return share


def _deal_whole_segments(
    segments: FeedSegments, groups: Int64Array, count: int, key: int
) -> tuple[BoolArray, Int64Array]:
    """Which segments are dealt out, and the share that each of those goes to.

    A deal gives `count` neighbours to the shares in turn, from a random one on. A file's last segment is shorter than
    the others, so it is in no deal.
    """
    is_full = ~segments.ends_its_file
    full_before, full_in_group = sums_in_groups(is_full.astype(np.int64), groups)
    deal = full_before // count
    is_dealt = is_full & (deal < full_in_group // count)
    first_owner = draw_each(key, groups << 32 | deal) % count
    return is_dealt, (first_owner + full_before) % count


def _cut_the_rest(work: Int64Array, groups: Int64Array, number: int, count: int) -> Share:
    """Lay each group's segments end to end, cut them into `count` pieces of equal work, and give a share its piece."""
    work_before, work_in_group = sums_in_groups(work, groups)
    piece = (groups + number) % count  # So that no share gets the start of every group.

    def place_in_segment(cut: Int64Array) -> Int64Array:
        work_before_cut = work_in_group * cut // count
        return (work_before_cut - work_before).clip(0, work) * WHOLE // work

    return Share(place_in_segment(piece), place_in_segment(piece + 1))
