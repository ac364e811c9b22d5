"""Decoding a run of chains in all lanes at once.

Each ply depends on the one before, and nothing says where a chain ends. So lanes start at places that look like stems,
spread through the run. Lane 0 starts at a true one, and each lane that ends exactly where the next began proves that
one's guess. When the proof fails, one lane decodes the run again; only then is an error believed.

A caller opens a run, and calls `fill_stage` until it returns no rows. `close_run` then says whether they stand.
"""

from datapipe.board.order import NO_SUSPICION, could_be_false_zero
from datapipe.board.record import ABSENT, NO_SCORE
from datapipe.board.stage import STAGE_ROWS
from datapipe.formats.binpack.plies import (
    BUSY,
    CHAIN,
    CURSOR,
    FAULT,
    FIRST_SUSPICION,
    FLAGS,
    FOLLOWERS,
    LANE_START,
    LANE_STOP,
    LANE_SUSPICION,
    set_row,
    step,
)
from datapipe.formats.binpack.stem import BAD_PADDING, OVERRUN, STEM_BYTES, guess_stem, read_stem
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int64Array, inline, routine
from datapipe.jit.memory import address_of, load8, prefetch
from datapipe.jit.vectors import LANES

# A run is a row of int64s. It is the chains that begin from START up to STOP; none may pass LIMIT.
# Decoding sets STATUS, moves STOP to where the last chain ends or the bad one begins, and carries SUSPICION through.
START, STOP, LIMIT, SUSPICION, STATUS = range(5)
RUN_FIELDS = 5

AGAIN = -1
"""From `close_run`: forget the run's rows and fill again."""

_SHORTEST_SHARE = 128  # Bytes that are worth a lane.
_FETCHED_AHEAD = 128  # Bytes.


@routine
def _next_chain(data: ByteArray, state: Int64Array, lane: int, limit: int) -> None:
    """Check the end of the lane's chain. Then give it the next stem, or leave it idle."""
    cursor = state[CURSOR + lane]
    at = (cursor + 7) >> 3
    state[CURSOR + lane], state[FOLLOWERS + lane], state[FLAGS + lane] = 8 * at, 0, ABSENT
    state[BUSY] &= ~(1 << lane)
    if cursor & 7 and load8(data, at - 1) << (cursor & 7) & 0xFF:
        state[FAULT] = BAD_PADDING
    elif at < state[LANE_STOP + lane]:
        state[CHAIN + lane] = at
        if at + STEM_BYTES > limit:
            state[FAULT] = OVERRUN
            return
        status, board, label, followers = read_stem(data, at)
        if status:
            state[FAULT] = status
            return
        set_row(state, lane, board, label)
        state[CURSOR + lane], state[FOLLOWERS + lane] = 8 * (at + STEM_BYTES), followers
        state[BUSY] |= 1 << lane


@routine
def _rewind(data: ByteArray, state: Int64Array, limit: int) -> None:
    state[FAULT] = 0
    for lane in range(LANES):
        state[CURSOR + lane], state[LANE_SUSPICION + lane] = 8 * state[LANE_START + lane], state[FIRST_SUSPICION + lane]
        _next_chain(data, state, lane, limit)


@routine
def _share_out(data: ByteArray, run: Int64Array, state: Int64Array, lanes: int) -> None:
    """Give at most so many lanes a part of the run each. The others come last, and are empty."""
    start, stop = run[START], run[STOP]
    share = max((stop - start) // lanes + 1, _SHORTEST_SHARE)
    for lane in range(LANES):
        state[LANE_START + lane] = state[LANE_STOP + lane] = stop
        state[FIRST_SUSPICION + lane] = NO_SUSPICION
    state[LANE_START], state[FIRST_SUSPICION] = start, run[SUSPICION]
    lane = 0
    for at in range(start + share, stop, share):
        stem = guess_stem(data, at, min(at + share, stop), run[LIMIT])
        if stem >= 0:
            state[LANE_STOP + lane] = state[LANE_START + lane + 1] = stem
            lane += 1
    _rewind(data, state, run[LIMIT])


@inline
def open_run(data: ByteArray, run: Int64Array, state: Int64Array) -> None:
    """`data` must go on for at least eight bytes past the run's limit."""
    _share_out(data, run, state, LANES)


@routine
def close_run(data: ByteArray, run: Int64Array, state: Int64Array) -> int:
    """0 when the rows stand, AGAIN, or what is wrong with the run."""
    last, proven, misjudged = 0, state[FAULT] == 0, False
    while last + 1 < LANES and state[LANE_START + last + 1] < run[STOP]:
        proven &= state[CURSOR + last] == 8 * state[LANE_STOP + last]
        last += 1
        # Lanes begin without suspicion. That is only wrong if one's first score could turn out a placeholder.
        suspicion, label = state[LANE_SUSPICION + last - 1], read_stem(data, state[LANE_START + last])[2]
        if label.score == NO_SCORE or could_be_false_zero(label):
            misjudged |= suspicion != state[FIRST_SUSPICION + last]
            state[FIRST_SUSPICION + last] = suspicion
    if last and not proven:
        _share_out(data, run, state, 1)
        return AGAIN
    if misjudged:
        _rewind(data, state, run[LIMIT])
        return AGAIN
    run[STATUS], run[SUSPICION] = state[FAULT], state[LANE_SUSPICION + last]
    run[STOP] = state[CURSOR + last] >> 3 if proven else state[CHAIN]
    return int(run[STATUS])


@routine
def fill_stage(data: ByteArray, run: Int64Array, state: Int64Array, stage: Int64Array) -> int:
    """Stage the next rows; return how many, idle lanes included. Row n comes from lane n % LANES."""
    used, limit = 0, run[LIMIT]
    for lane in range(LANES):
        prefetch(address_of(data, 0) + (state[CURSOR + lane] >> 3) + _FETCHED_AHEAD)
    while used < STAGE_ROWS and state[BUSY] and not state[FAULT]:
        ended = ~step(data, state, stage, used, limit) & state[BUSY]
        used += LANES
        while ended and not state[FAULT]:
            _next_chain(data, state, lowest_bit(ended), limit)
            ended &= ended - 1
    return used
