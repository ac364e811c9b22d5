"""Decoding a run of chains in all lanes at once.

Each ply depends on the one before, and nothing says where a chain ends. So lanes start at places that look like stems,
spread through the run. Lane 0 starts at a true one, and each lane that ends exactly where the next began proves that
one's guess. When the proof fails, one lane decodes the run again; only then is an error believed.

A caller opens a run, and calls `fill_stage` until it returns no rows. `close_run` then says whether they stand.
"""

from datapipe.board.legality import legal_en_passant
from datapipe.board.moves import next_clock, shift_pieces
from datapipe.board.order import NO_SUSPICION, could_be_false_zero, judge_zero
from datapipe.board.record import ABSENT, FALSE_ZERO, HAS_PLY, NO_SCORE, Board, Label, other_result
from datapipe.board.stage import STAGE_ROWS, aligned_words, put_lanes
from datapipe.formats.binpack.movetext import read_move, read_score
from datapipe.formats.binpack.stem import BAD_MOVETEXT, BAD_PADDING, OVERRUN, STEM_BYTES, guess_stem, read_stem
from datapipe.jit.bits import lowest_bit, shr, swap_bytes
from datapipe.jit.compile import ByteArray, Int64Array, inline, routine
from datapipe.jit.memory import gather, load8, load_group, load_lanes, store_lanes
from datapipe.jit.vectors import GROUP, LANES, lane_bits, where

# A run is a row of int64s. It is the chains that begin from START up to STOP; none may pass LIMIT.
# Decoding sets STATUS, moves STOP to where the last chain ends or the bad one begins, and carries SUSPICION through.
START, STOP, LIMIT, SUSPICION, STATUS = range(5)
RUN_FIELDS = 5

AGAIN = -1
"""From `close_run`: forget the run's rows and fill again."""

# The decoder's state is a vector for each of these, and then two numbers.
(
    _LOW, _MIDDLE, _HIGH, _BLACK, _TURN, _CASTLING, _EN_PASSANT,
    _SCORE, _MOVE, _PLY, _CLOCK, _RESULT, _FLAGS,
    _CURSOR,  # In bits: just past the row that the lane holds.
    _FOLLOWERS, _SUSPICION,
    _CHAIN,  # Where the lane's chain began.
    LANE_START, LANE_STOP, _FIRST_SUSPICION,
    _STATUS,
) = range(0, 21 * LANES, LANES)  # fmt: skip
_BUSY = _STATUS + 1  # A bit for each lane that holds a row.

_SHORTEST_SHARE = 128  # Bytes that are worth a lane.


def new_decoder() -> Int64Array:
    return aligned_words(_BUSY + 1)


@routine
def _next_chain(data: ByteArray, state: Int64Array, lane: int, limit: int) -> None:
    """Check the end of the lane's chain. Then give it the next stem, or leave it idle."""
    cursor = state[_CURSOR + lane]
    at = (cursor + 7) >> 3
    state[_CURSOR + lane], state[_FOLLOWERS + lane], state[_FLAGS + lane] = 8 * at, 0, ABSENT
    state[_BUSY] &= ~(1 << lane)
    if cursor & 7 and load8(data, at - 1) << (cursor & 7) & 0xFF:
        state[_STATUS] = BAD_PADDING
    elif at < state[LANE_STOP + lane]:
        state[_CHAIN + lane] = at
        if at + STEM_BYTES > limit:
            state[_STATUS] = OVERRUN
            return
        status, board, label, followers = read_stem(data, at)
        if status:
            state[_STATUS] = status
            return
        for field, value in enumerate(board):
            state[_LOW + field * LANES + lane] = value
        for field, value in enumerate(label[:6]):
            state[_SCORE + field * LANES + lane] = value
        state[_CURSOR + lane], state[_FOLLOWERS + lane] = 8 * (at + STEM_BYTES), followers
        state[_BUSY] |= 1 << lane


@routine
def _rewind(data: ByteArray, state: Int64Array, limit: int) -> None:
    state[_STATUS] = 0
    for lane in range(LANES):
        state[_CURSOR + lane], state[_SUSPICION + lane] = 8 * state[LANE_START + lane], state[_FIRST_SUSPICION + lane]
        _next_chain(data, state, lane, limit)


@routine
def _share_out(data: ByteArray, run: Int64Array, state: Int64Array, lanes: int) -> None:
    """Give at most so many lanes a part of the run each. The others come last, and are empty."""
    start, stop = run[START], run[STOP]
    share = max((stop - start) // lanes + 1, _SHORTEST_SHARE)
    for lane in range(LANES):
        state[LANE_START + lane] = state[LANE_STOP + lane] = stop
        state[_FIRST_SUSPICION + lane] = NO_SUSPICION
    state[LANE_START], state[_FIRST_SUSPICION] = start, run[SUSPICION]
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
    last, proven, misjudged = 0, state[_STATUS] == 0, False
    while last + 1 < LANES and state[LANE_START + last + 1] < run[STOP]:
        proven &= state[_CURSOR + last] == 8 * state[LANE_STOP + last]
        last += 1
        # Lanes begin without suspicion. That is only wrong if one's first score could turn out a placeholder.
        suspicion, label = state[_SUSPICION + last - 1], read_stem(data, state[LANE_START + last])[2]
        if label.score == NO_SCORE or could_be_false_zero(label):
            misjudged |= suspicion != state[_FIRST_SUSPICION + last]
            state[_FIRST_SUSPICION + last] = suspicion
    if last and not proven:
        _share_out(data, run, state, 1)
        return AGAIN
    if misjudged:
        _rewind(data, state, run[LIMIT])
        return AGAIN
    run[STATUS], run[SUSPICION] = state[_STATUS], state[_SUSPICION + last]
    run[STOP] = state[_CURSOR + last] >> 3 if proven else state[_CHAIN]
    return int(run[STATUS])


@inline
def _lane_boards(state: Int64Array, first: int) -> Board:
    return Board(
        load_group(state, _LOW + first),
        load_group(state, _MIDDLE + first),
        load_group(state, _HIGH + first),
        load_group(state, _BLACK + first),
        load_group(state, _TURN + first),
        load_group(state, _CASTLING + first),
        load_group(state, _EN_PASSANT + first),
    )


@inline
def _emit_and_play(state: Int64Array, first: int, stage: Int64Array, at: int) -> int:
    """Stage a group's rows and play their moves. Return its lanes that now may have an en-passant square."""
    board, cursor, flags = (
        _lane_boards(state, first),
        load_group(state, _CURSOR + first),
        load_group(state, _FLAGS + first),
    )
    score, move, ply = (
        load_group(state, _SCORE + first),
        load_group(state, _MOVE + first),
        load_group(state, _PLY + first),
    )
    clock, result, suspicion = (
        load_group(state, _CLOCK + first),
        load_group(state, _RESULT + first),
        load_group(state, _SUSPICION + first),
    )
    false_zero, next_suspicion = judge_zero(Label(score, move, ply, clock, result, flags, cursor), suspicion)
    put_lanes(
        stage, at, board, Label(score, move, ply, clock, result, flags | where(false_zero, FALSE_ZERO, 0), cursor)
    )

    store_lanes(state, _SUSPICION + first, where(flags == ABSENT, suspicion, next_suspicion))
    store_lanes(state, _FLAGS + first, flags & (ABSENT | HAS_PLY))
    store_lanes(state, _PLY + first, ply + 1)
    store_lanes(state, _CLOCK + first, next_clock(board, move, clock))
    store_lanes(state, _RESULT + first, other_result(result))
    board = shift_pieces(board, move)
    store_lanes(state, _LOW + first, board.low)
    store_lanes(state, _MIDDLE + first, board.middle)
    store_lanes(state, _HIGH + first, board.high)
    store_lanes(state, _BLACK + first, board.black)
    store_lanes(state, _TURN + first, board.turn)
    store_lanes(state, _CASTLING + first, board.castling)
    store_lanes(state, _EN_PASSANT + first, board.en_passant)
    return int(lane_bits(board.en_passant != 0))


@routine
def _settle_en_passant(state: Int64Array, lane: int) -> None:
    low, middle, high, black = state[_LOW + lane], state[_MIDDLE + lane], state[_HIGH + lane], state[_BLACK + lane]
    board = Board(low, middle, high, black, state[_TURN + lane], state[_CASTLING + lane], state[_EN_PASSANT + lane])
    state[_EN_PASSANT + lane] = legal_en_passant(board)


@inline
def _read_plies(data: ByteArray, state: Int64Array, first: int, limit: int) -> None:
    """Read the next move and score in each of a group's lanes whose chain goes on."""
    cursor, followers = load_group(state, _CURSOR + first), load_group(state, _FOLLOWERS + first)
    bits = swap_bytes(gather(data, shr(cursor, 3))) << (cursor & 7)
    move, move_width, bad_move = read_move(_lane_boards(state, first), bits)
    score, score_width, bad_score = read_score(bits << move_width, load_group(state, _SCORE + first))
    goes_on = followers > 0
    cursor += where(goes_on, move_width + score_width, 0)
    store_lanes(state, _MOVE + first, move)
    store_lanes(state, _SCORE + first, score)
    store_lanes(state, _CURSOR + first, cursor)
    store_lanes(state, _FOLLOWERS + first, followers - 1)
    if lane_bits(goes_on & (bad_move | bad_score) | (cursor > 8 * limit)):
        state[_STATUS] = OVERRUN if lane_bits(cursor > 8 * limit) else BAD_MOVETEXT


@routine
def fill_stage(data: ByteArray, run: Int64Array, state: Int64Array, stage: Int64Array) -> int:
    """Stage the next rows; return how many, idle lanes included. Row n comes from lane n % LANES."""
    used, limit = 0, run[LIMIT]
    while used < STAGE_ROWS and state[_BUSY] and not state[_STATUS]:
        going_on = lane_bits(load_lanes(state, _FOLLOWERS) > 0)
        unsettled = 0
        for first in range(0, LANES, GROUP):
            unsettled |= _emit_and_play(state, first, stage, used + first) << first & going_on
        used += LANES
        while unsettled:
            _settle_en_passant(state, lowest_bit(unsettled))
            unsettled &= unsettled - 1
        for first in range(0, LANES, GROUP):
            if going_on >> first:
                _read_plies(data, state, first, limit)
        ended = state[_BUSY] & ~going_on
        while ended and not state[_STATUS]:
            _next_chain(data, state, lowest_bit(ended), limit)
            ended &= ended - 1
    return used
