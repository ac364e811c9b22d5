"""Which of a round's tasks read each segment of a share.

The segments are laid out in file order and divided into tracks. Each track has one segment open at a time, and every
task takes a little of each open segment. All tracks end together, so every task holds every part of the files in
proportion to its size.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from datapipe.jit.compile import Int64Array
from datapipe.sampling.draws import draw_each
from datapipe.stream.reading.shares import WHOLE, FeedSegments, Share, sums_in_groups

Timetable: TypeAlias = NDArray[np.void]
"""A line for each visit to a segment, in the order of their first tasks."""
_LINE = np.dtype([(name, np.int64) for name in ("first_task", "stop_task", "segment", "low", "high")])


def one_task_each(segments: Int64Array) -> Timetable:
    """The timetable that reads these whole segments one after another."""
    table = np.zeros(len(segments), _LINE)
    table["first_task"] = np.arange(len(segments))
    table["stop_task"] = table["first_task"] + 1
    table["segment"], table["high"] = segments, WHOLE
    return table


def timetable(segments: FeedSegments, share: Share, *, tracks: int, tasks: int, key: int) -> Timetable:
    """For about so many tracks, and so many tasks in a round.

    With 6 tasks, a track of three equal segments reads one in tasks 0 and 1, one in 2 and 3, and one in 4 and 5.
    """
    own = np.flatnonzero(share.low < share.high)
    table = np.zeros(len(own), _LINE)
    if not len(own):
        return table
    table["segment"], table["low"], table["high"] = own, share.low[own], share.high[own]
    work = np.maximum(segments.work[own] * (table["high"] - table["low"]) // WHOLE, 1)
    # With few enough files, each has tracks of its own. Otherwise a track may run through several.
    groups = segments.files[own] if segments.file_count <= tracks else np.zeros_like(own)
    track = _divide_into_tracks(work, groups, tracks)

    order = _order_in_tracks(track, key + 2)
    table, work, track = table[order], work[order], track[order]
    work_before, work_in_track = sums_in_groups(work, track)
    table["first_task"] = work_before * tasks // work_in_track
    table["stop_task"] = np.maximum((work_before + work) * tasks // work_in_track, table["first_task"] + 1)
    tie_breaks = draw_each(key + 1, table["segment"].copy())
    return table[np.lexsort((tie_breaks, table["first_task"]))]


def _divide_into_tracks(work: Int64Array, groups: Int64Array, tracks: int) -> Int64Array:
    """A rising number for each segment's track. A group has tracks in proportion to its work, and at least one."""
    work_before, work_in_group = sums_in_groups(work, groups)
    rounded_share = (2 * tracks * work_in_group + work.sum()) // (2 * work.sum())
    track_in_group = work_before * np.maximum(rounded_share, 1) // work_in_group
    return groups * (tracks + 1) + track_in_group


def _order_in_tracks(track: Int64Array, key: int) -> Int64Array:
    """Each track starts at a random segment. It goes on in file order, in which chunks are quickest to find."""
    place, length = sums_in_groups(np.ones_like(track), track)
    rotation = draw_each(key, track) % length
    return np.lexsort(((place + rotation) % length, track))
