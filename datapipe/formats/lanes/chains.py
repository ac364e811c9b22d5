"""Decoding spans of chains in all lanes at once, for any format that holds a position and then moves.

Each ply depends on the one before, so a lane decodes one span from start to end, and then takes the next that waits.
"""

from collections.abc import Callable
from typing import NamedTuple

from datapipe.board.reach import reach_table
from datapipe.board.record import MAX_PLY, Rows
from datapipe.board.tile import (
    BLACK,
    HIGH,
    LOW,
    MIDDLE,
    PLACE,
    PLY_AND_CLOCK,
    RIGHTS_AND_FLAGS,
    SCORE_AND_MOVE,
    TILE_ROWS,
    copy_tile_row,
    is_present,
    mark_absent,
    tile_label,
    tile_tag,
)
from datapipe.formats.lanes.play import hash_boards, play_moves
from datapipe.formats.lanes.state import (
    BUSY,
    CHAIN,
    CURSOR,
    FAULT,
    FOLLOWERS,
    LANE_HASH,
    LANE_LIMIT,
    LANE_SALT,
    LANE_SPAN,
    LANE_SUSPICION,
    LANE_TAG,
    NEXT_GAME,
    NEXT_SPAN,
    REACH_TABLE,
    STOP_SPAN,
)
from datapipe.formats.spans import (
    CLAMPED,
    END,
    END_SUSPICION,
    HASH,
    LAST_PLY,
    LIMIT,
    NEXT_PLY,
    NO_GUESS,
    READ,
    ROW,
    SALT,
    START,
    STOP,
    SUSPICION,
    SpanReader,
    copy_span,
)
from datapipe.io.segment import PADDING
from datapipe.jit.bits import lowest_bit
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, inline, routine, variant
from datapipe.jit.memory import (
    address_of,
    copy_from,
    load_half,
    load_lanes,
    load_lanes_of_halves,
    prefetch,
    store_halves,
    store_lanes,
)
from datapipe.jit.vectors import LANES

_FETCHED_AHEAD = 128  # Bytes.


class ChainFormat(NamedTuple):
    """The parts of a kernel that know a format. All take the data, the spans, the state, the tile and a row of it."""

    name: str
    open_chain: Callable[[ByteArray, Int64Table, Int64Array, Int64Array, int], int]
    """It calls `start_chain` for the chain at the lane's CHAIN, and sets the lane's cursor. It returns a status."""
    read_plies: Callable[[ByteArray, Int64Table, Int64Array, Int64Array, int], int]
    """It gives each lane's row its score, move and place. It returns the lanes whose chains had such a row."""
    close_chain: Callable[[ByteArray, Int64Table, Int64Array, Int64Array, int], int]
    """It returns where the chain ended, whose last row that is."""
    starts_game: Callable[[ByteArray, Int64Table, Int64Array, Int64Array, int], bool] | None
    """Whether the lane's new chain begins another game than that row's. Without it, games cannot be listed."""
    bad_move: int  # The status of a move that takes a king.
    places_a_byte: int
    bits_a_row: tuple[int, ...]


@inline
def guess_holds(span: Int64Array) -> bool:
    """Whether a span that has been decoded ended just where the next was guessed to begin, and a game with it."""
    return span[NEXT_PLY] == NO_GUESS or (span[END] == span[STOP] and span[LAST_PLY] >= span[NEXT_PLY])


@routine
def spans_fit(spans: Int64Table, state: Int64Array) -> bool:
    fit = state[FAULT] == 0
    for number in range(len(spans)):
        fit &= guess_holds(spans[number]) & (spans[number, CLAMPED] == 0)
    return fit


@routine
def _open_game(spans: Int64Table, state: Int64Array, lane: int) -> None:
    """List the game that the lane has come to as a span of its own, and tag its rows with that."""
    game = spans[state[NEXT_GAME]]
    copy_span(spans[state[LANE_SPAN + lane]], game)
    game[START], game[NEXT_PLY] = state[CHAIN + lane], NO_GUESS
    game[SUSPICION] = load_half(state, LANE_SUSPICION + lane)
    store_halves(state, LANE_TAG + lane, state[NEXT_GAME])
    state[LANE_HASH + lane] = 0
    state[NEXT_GAME] += 1


@inline
def _close_game(spans: Int64Table, state: Int64Array, lane: int, end: int) -> None:
    game = spans[load_half(state, LANE_TAG + lane)]
    game[STOP], game[HASH] = end, state[LANE_HASH + lane]


@inline
def _carry_over(tile: Int64Array) -> None:
    """The rows that were made for the place just past the last tile are the first of this one."""
    for column in (LOW, MIDDLE, HIGH, BLACK):
        store_lanes(tile, column, load_lanes(tile, column + TILE_ROWS))
    for column in (SCORE_AND_MOVE, PLY_AND_CLOCK, RIGHTS_AND_FLAGS, PLACE):
        store_halves(tile, column, load_lanes_of_halves(tile, column + TILE_ROWS))


@inline
def _never(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, last: int) -> bool:
    return False


class ChainDecoder(NamedTuple):
    """A caller opens some spans, and calls `fill_tile` until it returns no rows."""

    open_spans: Callable[[ByteArray, Int64Table, Int64Array, Int64Array, int, int, int], None]
    fill_tile: Callable[[ByteArray, Int64Table, Int64Array, Int64Array], int]
    reader: SpanReader


def chain_decoder(format: ChainFormat) -> ChainDecoder:
    name, open_chain, read_plies, close_chain, _, bad_move, places_a_byte, bits_a_row = format
    starts_game = format.starts_game or _never

    @inline
    def begin_chain(
        data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, at: int, start: int
    ) -> bool:
        state[CHAIN + (at & LANES - 1)] = start
        state[FAULT] = open_chain(data, spans, state, tile, at)
        return state[FAULT] == 0

    @routine
    @variant(name)
    def take_span(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, at: int) -> None:
        """Give an idle lane the next span that is not empty, if there is one."""
        lane = at & LANES - 1
        while state[NEXT_SPAN] < state[STOP_SPAN]:
            number = state[NEXT_SPAN]
            span, state[NEXT_SPAN] = spans[number], number + 1
            span[READ], span[END], span[END_SUSPICION], span[LAST_PLY] = 0, span[START], span[SUSPICION], MAX_PLY
            if span[START] < span[STOP]:
                state[LANE_SPAN + lane] = number
                store_halves(state, LANE_TAG + lane, number)
                store_halves(state, LANE_LIMIT + lane, places_a_byte * span[LIMIT])
                store_halves(state, LANE_SALT + lane, span[SALT])
                store_halves(state, LANE_SUSPICION + lane, span[SUSPICION])
                if begin_chain(data, spans, state, tile, at, span[START]) and state[NEXT_GAME]:
                    _open_game(spans, state, lane)
                return

    @routine
    @variant(name)
    def end_chain(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, last: int) -> None:
        """Go on from a chain, whose last row is in the tile at `last`, to the lane's next."""
        lane = last & LANES - 1
        span, end = spans[state[LANE_SPAN + lane]], close_chain(data, spans, state, tile, last)
        mark_absent(tile, last + LANES)
        store_halves(state, FOLLOWERS + lane, 0)
        state[BUSY] &= ~(1 << lane)
        if state[FAULT]:
            return
        if end < span[STOP]:
            has_begun = begin_chain(data, spans, state, tile, last + LANES, end)
            if has_begun and state[NEXT_GAME] and starts_game(data, spans, state, tile, last):
                _close_game(spans, state, lane, end)
                _open_game(spans, state, lane)
        else:
            span[END], span[LAST_PLY] = end, tile_label(tile, last).ply
            span[END_SUSPICION] = load_half(state, LANE_SUSPICION + lane)
            if state[NEXT_GAME]:
                _close_game(spans, state, lane, end)
            take_span(data, spans, state, tile, last + LANES)

    @routine
    @variant(name)
    def open_spans(
        data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, first: int, stop: int, games: int
    ) -> None:
        """Begin the spans from `first` up to `stop`. `data` must go on for eight bytes past each one's limit.

        Each row is tagged with the number of its span. But unless `games` is 0, the games are listed as further spans
        from that number on, for which the table needs a line for each chain, and a row is tagged with its game's.
        """
        state[FAULT], state[BUSY], state[REACH_TABLE] = 0, 0, reach_table()
        state[NEXT_SPAN], state[STOP_SPAN], state[NEXT_GAME] = first, stop, games
        for lane in range(LANES):
            for column in (CURSOR, FOLLOWERS, LANE_TAG, LANE_LIMIT):
                store_halves(state, column + lane, 0)
            mark_absent(tile, TILE_ROWS + lane)
            if not state[FAULT]:
                take_span(data, spans, state, tile, TILE_ROWS + lane)

    @routine
    @variant(name)
    def fill_tile(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array) -> int:
        """Put the next rows in the tile; return how many, idle lanes included. Row n comes from lane n % LANES."""
        used = 0
        _carry_over(tile)
        for lane in range(LANES):
            prefetch(address_of(data, 0) + load_half(state, CURSOR + lane) // places_a_byte + _FETCHED_AHEAD)
        while used < TILE_ROWS and state[BUSY] and not state[FAULT]:
            if state[NEXT_GAME]:
                hash_boards(state, tile, used)
            if not play_moves(state, tile, used):
                state[FAULT] = bad_move
            ended = ~read_plies(data, spans, state, tile, used + LANES) & state[BUSY]
            while ended and not state[FAULT]:
                end_chain(data, spans, state, tile, used + lowest_bit(ended))
                ended &= ended - 1
            used += LANES
        return used

    @routine
    @variant(name)
    def copy_and_open(
        data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, count: int, games: int
    ) -> None:
        """Copy spans whose START and STOP are addresses into `data`, and make them spans of that."""
        at = 0
        for number in range(count):
            span = spans[number]
            address, size = span[START], span[STOP] - span[START]
            copy_from(address, data, at, size)
            span[SALT] -= places_a_byte * at  # A position's place counts from the start of the data.
            span[START], span[STOP], span[LIMIT] = at, at + size, at + size
            at += size
        open_spans(data, spans, state, tile, 0, count, games)

    take_again = open_spans if format.starts_game else None
    reader = SpanReader(name, copy_and_open, fill_tile, spans_fit, bits_a_row, lambda size: size + PADDING, take_again)
    return ChainDecoder(open_spans, fill_tile, reader)


@inline
def sort_tile(tile: Int64Array, used: int, spans: Int64Table, bits_a_row: int, rows: Rows) -> bool:
    """Move each span's rows to its ROW. Return False if a span has more rows than its end allows at this size."""
    for lane in range(LANES):
        number, end, limit = -1, 0, 0
        for at in range(lane, used, LANES):
            if is_present(tile, at):
                if tile_tag(tile, at) != number:
                    number = tile_tag(tile, at)
                    end, limit = spans[number, ROW], 8 * spans[number, STOP]
                if (end + 1) * bits_a_row > limit:
                    return False
                copy_tile_row(tile, at, rows, end)
                end += 1
                spans[number, ROW] = end
    return True
