"""Playing viriformat's games, one in each lane. Their lengths are known, so each row goes straight to its place."""

from datapipe.board.attacks import in_check
from datapipe.board.lanewise import is_doubtful
from datapipe.board.legality import is_legal, play, settled
from datapipe.board.moves import next_clock, shift_pieces
from datapipe.board.record import HAS_PLY, ROW_BYTES, STARTS_CHAIN, Board, Label, Rows, load_board, other_result
from datapipe.board.tile import aligned_words, copy_tile_row, put_lanes
from datapipe.formats.records.fixed_size import BAD_MOVE
from datapipe.formats.records.marlin import MAX_SCORE, turned_score
from datapipe.formats.records.record32 import RECORD_BYTES
from datapipe.formats.viri.games import CLAMPED, FIRST_ROW, PLY_BYTES, START, STATUS, read_move, read_opening
from datapipe.jit.bits import least, lowest_bit, shr, sign_extend16
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, Word, inline, kernel, routine
from datapipe.jit.memory import address_of, gather, load16, load_lanes, prefetch, store_lanes
from datapipe.jit.vectors import LANES, lane_bits, where

# The players' state is a vector for each of these, a board's seven fields first.
_PLY, _CLOCK, _RESULT, _FLAGS, _CURSOR, _ROW, _STOP_ROW, _GAME, _SIZE = range(7 * LANES, 16 * LANES, LANES)

_AHEAD = 4 * ROW_BYTES  # Sixteen short runs of rows are more than a processor follows by itself.


def new_players() -> Int64Array:
    return aligned_words(_SIZE)


@inline
def _boards(state: Int64Array) -> Board:
    low, middle, high = load_lanes(state, 0), load_lanes(state, LANES), load_lanes(state, 2 * LANES)
    black, turn, castling = load_lanes(state, 3 * LANES), load_lanes(state, 4 * LANES), load_lanes(state, 5 * LANES)
    return Board(low, middle, high, black, turn, castling, load_lanes(state, 6 * LANES))


@routine
def _open(data: ByteArray, games: Int64Array, game: int, state: Int64Array, lane: int) -> None:
    _, board, label = read_opening(data, games[game, START])
    for field, value in enumerate(settled(board)):
        state[field * LANES + lane] = value
    state[_PLY + lane], state[_CLOCK + lane], state[_RESULT + lane] = label.ply, label.clock, label.result
    state[_FLAGS + lane], state[_CURSOR + lane], state[_GAME + lane] = label.flags, label.place + RECORD_BYTES, game
    state[_ROW + lane], state[_STOP_ROW + lane] = games[game, FIRST_ROW], games[game + 1, FIRST_ROW]


@inline
def _store_and_play(data: ByteArray, state: Int64Array, tile: Int64Array) -> Word:
    """Put each lane's row in the tile and play its move. Return the lanes that need a closer look."""
    board, cursor, flags = _boards(state), load_lanes(state, _CURSOR), load_lanes(state, _FLAGS)
    ply, clock, result = load_lanes(state, _PLY), load_lanes(state, _CLOCK), load_lanes(state, _RESULT)
    entry = gather(data, cursor)
    move, score = read_move(entry & 0xFFFF), turned_score(sign_extend16(shr(entry, 16)), board.turn)
    place = where(flags & STARTS_CHAIN != 0, cursor - RECORD_BYTES, cursor)
    put_lanes(tile, 0, board, Label(least(score, MAX_SCORE), move, ply, clock, result, flags, place))

    store_lanes(state, _PLY, ply + 1)
    store_lanes(state, _CLOCK, next_clock(board, move, clock))
    store_lanes(state, _RESULT, other_result(result))
    store_lanes(state, _FLAGS, flags & HAS_PLY)
    doubtful = is_doubtful(board, move) | (score > MAX_SCORE)
    played = shift_pieces(board, move)
    for field, value in enumerate(played):
        store_lanes(state, field * LANES, value)
    return doubtful | in_check(played, board.turn) | (played.en_passant != 0)


@routine
def _look_closely(data: ByteArray, games: Int64Array, state: Int64Array, lane: int, rows: Rows) -> None:
    """Test the move that the lane has just played, and end its game if it was illegal."""
    board, cursor, game = load_board(rows, state[_ROW + lane]), state[_CURSOR + lane], state[_GAME + lane]
    move = read_move(load16(data, cursor))
    games[game, CLAMPED] += turned_score(sign_extend16(load16(data, cursor + 2)), board.turn) > MAX_SCORE
    if is_legal(board, move):
        state[6 * LANES + lane] = play(board, move).en_passant
    else:
        games[game, STATUS], state[_STOP_ROW + lane] = BAD_MOVE, 0


@kernel
def play_games(data: ByteArray, games: Int64Table, state: Int64Array, tile: Int64Array, rows: Rows) -> None:
    """Fill in the rows of all games without a status, and give one to those with an illegal move."""
    game = busy = 0
    while len(rows):
        idle = ~busy & (1 << LANES) - 1
        while idle and game < len(games) - 1:
            if games[game, FIRST_ROW] < games[game + 1, FIRST_ROW]:
                _open(data, games, game, state, lowest_bit(idle))
                busy, idle = busy | idle & -idle, idle & idle - 1
            game += 1
        if not busy:
            return
        doubts = lane_bits(_store_and_play(data, state, tile)) & busy
        for lane in range(LANES):
            if busy >> lane & 1:
                prefetch(address_of(rows, 0) + state[_ROW + lane] * ROW_BYTES + _AHEAD)
                copy_tile_row(tile, lane, rows, state[_ROW + lane])
        while doubts:
            _look_closely(data, games, state, lowest_bit(doubts), rows)
            doubts &= doubts - 1
        row = load_lanes(state, _ROW) + 1
        goes_on = row < load_lanes(state, _STOP_ROW)
        store_lanes(state, _ROW, row)
        store_lanes(state, _CURSOR, where(goes_on, load_lanes(state, _CURSOR) + PLY_BYTES, 0))
        busy = lane_bits(goes_on)
