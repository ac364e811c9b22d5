"""Decoding spans of chains in all lanes at once.

Each ply depends on the one before, so a lane decodes one span from start to end, and then takes the next that waits.
A caller opens some spans, and calls `fill_tile` until it returns no rows. `spans_fit` then says whether they stand.
"""

from datapipe.board.order import FIRST_MOVE_PLY, is_new_game
from datapipe.board.record import ABSENT, MAX_PLY
from datapipe.board.tile import TILE_ROWS, tile_board, tile_label
from datapipe.formats.binpack.plies import (
    BUSY,
    CHAIN,
    CURSOR,
    FAULT,
    FLAGS,
    FOLLOWERS,
    LANE_HASH,
    LANE_LIMIT,
    LANE_SALT,
    LANE_SPAN,
    LANE_SUSPICION,
    NEXT_GAME,
    NEXT_SPAN,
    PLY,
    STOP_SPAN,
    TAG,
    hash_boards,
    set_row,
    step,
)
from datapipe.formats.binpack.stem import BAD_PADDING, OVERRUN, STEM_BYTES, read_stem, stem_ply
from datapipe.formats.spans import FIRST_PRIVATE_FIELD, HASH, READ, SALT, START, STOP, copy_span
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, inline, routine
from datapipe.jit.memory import address_of, copy_from, load8, prefetch
from datapipe.jit.vectors import LANES

# A span is the chains that begin from START up to STOP.
(
    LIMIT,  # No chain may go past this offset.
    SUSPICION,  # What the false-zero rule carries into the span.
    NEXT_PLY,  # The ply of the stem at STOP, if that cut is a guess; otherwise NO_GUESS.
    END,  # The decoder fills in where the last chain ended,
    END_SUSPICION,  # what the false-zero rule carries out,
    LAST_PLY,  # and the ply of the last position.
    STATUS,  # What is wrong with the chain at END, once the span has been decoded alone.
    ROW,  # Where the span's next row goes, when rows are put in file order.
) = range(FIRST_PRIVATE_FIELD, FIRST_PRIVATE_FIELD + 8)
NO_GUESS = -1

_FETCHED_AHEAD = 128  # Bytes.


@routine
def _open_chain(data: ByteArray, spans: Int64Table, state: Int64Array, lane: int, at: int) -> None:
    span = spans[state[LANE_SPAN + lane]]
    state[CHAIN + lane] = at
    if at + STEM_BYTES > span[LIMIT]:
        state[FAULT] = OVERRUN
        return
    status, board, label, followers = read_stem(data, at)
    if status:
        state[FAULT] = status
        return
    set_row(state, lane, board, label)
    state[CURSOR + lane], state[FOLLOWERS + lane] = 8 * (at + STEM_BYTES), followers
    state[BUSY] |= 1 << lane
    span[READ] += followers + 1


@routine
def _open_game(spans: Int64Table, state: Int64Array, lane: int) -> None:
    """List the game that the lane has come to as a span of its own, and tag its rows with that."""
    game = spans[state[NEXT_GAME]]
    copy_span(spans[state[LANE_SPAN + lane]], game)
    game[START], game[SUSPICION], game[NEXT_PLY] = state[CHAIN + lane], state[LANE_SUSPICION + lane], NO_GUESS
    state[TAG + lane], state[LANE_HASH + lane] = state[NEXT_GAME], 0
    state[NEXT_GAME] += 1


@inline
def _close_game(spans: Int64Table, state: Int64Array, lane: int, end: int) -> None:
    game = spans[state[TAG + lane]]
    game[STOP], game[HASH] = end, state[LANE_HASH + lane]


@routine
def _take_span(data: ByteArray, spans: Int64Table, state: Int64Array, lane: int) -> None:
    """Give an idle lane the next span that is not empty, if there is one."""
    while state[NEXT_SPAN] < state[STOP_SPAN]:
        number = state[NEXT_SPAN]
        span, state[NEXT_SPAN] = spans[number], number + 1
        span[READ], span[END], span[END_SUSPICION], span[LAST_PLY] = 0, span[START], span[SUSPICION], MAX_PLY
        if span[START] < span[STOP]:
            state[LANE_SPAN + lane] = state[TAG + lane] = number
            state[LANE_LIMIT + lane], state[LANE_SALT + lane] = 8 * span[LIMIT], span[SALT]
            state[LANE_SUSPICION + lane] = span[SUSPICION]
            _open_chain(data, spans, state, lane, span[START])
            if state[NEXT_GAME] and not state[FAULT]:
                _open_game(spans, state, lane)
            return


@routine
def _end_chain(data: ByteArray, spans: Int64Table, state: Int64Array, lane: int, tile: Int64Array, last: int) -> None:
    """Check the end of the lane's chain, whose last row is in the tile at `last`. Then go on to the next chain."""
    cursor, span = state[CURSOR + lane], spans[state[LANE_SPAN + lane]]
    at = (cursor + 7) >> 3
    state[FOLLOWERS + lane], state[FLAGS + lane] = 0, ABSENT
    state[BUSY] &= ~(1 << lane)
    if cursor & 7 and load8(data, at - 1) << (cursor & 7) & 0xFF:
        state[FAULT] = BAD_PADDING
    elif at < span[STOP]:
        _open_chain(data, spans, state, lane, at)
        if state[NEXT_GAME] and not state[FAULT] and _starts_game(data, at, tile, last):
            _close_game(spans, state, lane, at)
            _open_game(spans, state, lane)
    else:
        span[END], span[END_SUSPICION], span[LAST_PLY] = at, state[LANE_SUSPICION + lane], state[PLY + lane] - 1
        if state[NEXT_GAME]:
            _close_game(spans, state, lane, at)
        _take_span(data, spans, state, lane)


@routine
def _starts_game(data: ByteArray, at: int, tile: Int64Array, last: int) -> bool:
    before = tile_label(tile, last)
    if max(stem_ply(data, at), FIRST_MOVE_PLY) < before.ply:  # As for nearly every game; it spares reading the board.
        return True
    _, board, label, _ = read_stem(data, at)
    return is_new_game(tile_board(tile, last), before, board, label)


@routine
def open_spans(data: ByteArray, spans: Int64Table, first: int, stop: int, games: int, state: Int64Array) -> None:
    """Begin the spans from `first` up to `stop`. `data` must go on for eight bytes past each one's limit.

    Each row is tagged with the number of its span. But unless `games` is 0, the games are listed as further spans from
    that number on, for which the table needs a line for each stem, and a row is tagged with the number of its game.
    """
    state[FAULT] = state[BUSY] = 0
    state[NEXT_SPAN], state[STOP_SPAN], state[NEXT_GAME] = first, stop, games
    for lane in range(LANES):
        state[CURSOR + lane] = state[FOLLOWERS + lane] = state[TAG + lane] = state[LANE_LIMIT + lane] = 0
        state[FLAGS + lane] = ABSENT
        if not state[FAULT]:
            _take_span(data, spans, state, lane)


@inline
def games_end(state: Int64Array) -> int:
    """The number after that of the last game that was listed."""
    return state[NEXT_GAME]


@routine
def fill_tile(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array) -> int:
    """Put the next rows in the tile; return how many, idle lanes included. Row n comes from lane n % LANES."""
    used = 0
    for lane in range(LANES):
        prefetch(address_of(data, 0) + (state[CURSOR + lane] >> 3) + _FETCHED_AHEAD)
    while used < TILE_ROWS and state[BUSY] and not state[FAULT]:
        if state[NEXT_GAME]:
            hash_boards(state)
        ended = ~step(data, state, tile, used) & state[BUSY]
        while ended and not state[FAULT]:
            _end_chain(data, spans, state, lowest_bit(ended), tile, used + lowest_bit(ended))
            ended &= ended - 1
        used += LANES
    return used


@inline
def guess_holds(span: Int64Array) -> bool:
    """Whether a span that has been decoded ended just where the next was guessed to begin, and a game with it."""
    return span[NEXT_PLY] == NO_GUESS or (span[END] == span[STOP] and span[LAST_PLY] >= span[NEXT_PLY])


@routine
def spans_fit(spans: Int64Table, state: Int64Array) -> bool:
    """After the last tile. If not, the data is damaged or a cut was a wrong guess, and the rows mean nothing."""
    fit = state[FAULT] == 0
    for number in range(len(spans)):
        fit &= guess_holds(spans[number])
    return fit


@routine
def gather_spans(spans: Int64Table, data: ByteArray) -> None:
    """Copy spans whose START and STOP are addresses into `data`, and make them spans of that."""
    at = 0
    for number in range(len(spans)):
        span = spans[number]
        address, size = span[START], span[STOP] - span[START]
        copy_from(address, data, at, size)
        span[SALT] -= 8 * at  # A position's place counts bits from the start of the data.
        span[START], span[STOP], span[LIMIT] = at, at + size, at + size
        at += size
