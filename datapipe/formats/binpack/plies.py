"""One ply in every lane: storing its row, playing its move, and reading the next.

Vectors do what is alike in all lanes. Picking the n-th square of a bitboard is quicker lane by lane, and so are the few
moves that need more than lifting one piece. Each step is a short loop of its own, so that the lanes overlap in time.
"""

from datapipe.board.legality import play
from datapipe.board.moves import destinations, move_plainly, next_clock
from datapipe.board.order import add_to_hash, judge_zero
from datapipe.board.record import ABSENT, FALSE_ZERO, HAS_PLY, Board, Label, other_result, pieces_of
from datapipe.board.tile import aligned_words, put_lanes, put_tags, tile_board
from datapipe.formats.binpack.movetext import read_choice, read_score, read_unusual, unusual_movers
from datapipe.formats.binpack.stem import BAD_MOVETEXT, OVERRUN
from datapipe.jit.bits import lowest_bit, shr, swap_bytes
from datapipe.jit.compile import ByteArray, Int64Array, inline, routine
from datapipe.jit.memory import load64, load_group, store64, store_lanes
from datapipe.jit.vectors import GROUP, LANES, lane_bits, where

# The decoder's state is a vector for each of these, and then a few numbers.
(
    _LOW, _MIDDLE, _HIGH, _BLACK, _TURN, _CASTLING, _EN_PASSANT,
    _SCORE, _MOVE, PLY, _CLOCK, _RESULT, FLAGS,
    CURSOR,  # In bits: just past the row that the lane holds.
    FOLLOWERS, LANE_SUSPICION,
    CHAIN,  # Where the lane's chain began.
    LANE_SPAN, LANE_SALT, LANE_HASH, TAG,
    LANE_LIMIT,  # In bits.
    _CHOICES, _BITS, _ORIGIN, _PIECE_WIDTH, _DESTINATION, _TARGET_WIDTH,  # From one step of a ply to the next.
    FAULT,
) = range(0, 29 * LANES, LANES)  # fmt: skip
BUSY = FAULT + 1  # A bit for each lane that holds a row.
NEXT_SPAN, STOP_SPAN, NEXT_GAME, DECODER_WORDS = range(BUSY + 1, BUSY + 5)


def new_decoder() -> Int64Array:
    return aligned_words(DECODER_WORDS)


@inline
def _set_board(state: Int64Array, lane: int, board: Board) -> None:
    for field, value in enumerate(board):
        state[_LOW + field * LANES + lane] = value


@inline
def set_row(state: Int64Array, lane: int, board: Board, label: Label) -> None:
    _set_board(state, lane, board)
    for field, value in enumerate(label[:6]):
        state[_SCORE + field * LANES + lane] = value


@inline
def _boards(state: Int64Array, first: int) -> Board:
    low, middle = load_group(state, _LOW + first), load_group(state, _MIDDLE + first)
    high, black = load_group(state, _HIGH + first), load_group(state, _BLACK + first)
    turn, castling = load_group(state, _TURN + first), load_group(state, _CASTLING + first)
    return Board(low, middle, high, black, turn, castling, load_group(state, _EN_PASSANT + first))


@inline
def _store_and_play(state: Int64Array, first: int, tile: Int64Array, at: int) -> int:
    """Put a group's rows in the tile and play their moves. Return its lanes whose moves were not so plain."""
    board, score, move = _boards(state, first), load_group(state, _SCORE + first), load_group(state, _MOVE + first)
    ply, clock = load_group(state, PLY + first), load_group(state, _CLOCK + first)
    result, flags = load_group(state, _RESULT + first), load_group(state, FLAGS + first)
    cursor, suspicion = load_group(state, CURSOR + first), load_group(state, LANE_SUSPICION + first)
    false_zero, next_suspicion = judge_zero(Label(score, move, ply, clock, result, flags, cursor), suspicion)
    marked = flags | where(false_zero, FALSE_ZERO, 0)
    place = cursor + load_group(state, LANE_SALT + first)
    put_lanes(tile, at, board, Label(score, move, ply, clock, result, marked, place))
    put_tags(tile, at, load_group(state, TAG + first))

    store_lanes(state, LANE_SUSPICION + first, where(flags == ABSENT, suspicion, next_suspicion))
    store_lanes(state, FLAGS + first, flags & (ABSENT | HAS_PLY))
    store_lanes(state, PLY + first, ply + 1)
    store_lanes(state, _CLOCK + first, next_clock(board, move, clock))
    store_lanes(state, _RESULT + first, other_result(result))
    board, wrong = move_plainly(board, move)
    for field, value in enumerate(board):
        store_lanes(state, _LOW + field * LANES + first, value)
    store_lanes(state, _CHOICES + first, pieces_of(board, board.turn))
    return int(lane_bits(wrong))


@routine
def _play_again(state: Int64Array, lane: int, tile: Int64Array, at: int) -> None:
    board = play(tile_board(tile, at), state[_MOVE + lane])
    _set_board(state, lane, board)
    state[_CHOICES + lane] = pieces_of(board, board.turn)


@inline
def _read_origin(data: ByteArray, state: Int64Array, lane: int) -> None:
    cursor = load64(state, CURSOR + lane)
    bits = swap_bytes(load64(data, shr(cursor, 3))) << (cursor & 7)
    origin, width = read_choice(load64(state, _CHOICES + lane), bits)
    store64(state, _ORIGIN + lane, origin)
    store64(state, _PIECE_WIDTH + lane, width)
    store64(state, _BITS + lane, bits << width)


@inline
def _find_targets(state: Int64Array, first: int) -> int:
    """Return the group's lanes whose choice may not be just one of the targets."""
    board, origin = _boards(state, first), load_group(state, _ORIGIN + first)
    store_lanes(state, _CHOICES + first, destinations(board, origin))
    return int(lane_bits(unusual_movers(board) & (1 << origin) != 0))


@inline
def _read_destination(state: Int64Array, lane: int) -> None:
    destination, width = read_choice(load64(state, _CHOICES + lane), load64(state, _BITS + lane))
    store64(state, _DESTINATION + lane, destination)
    store64(state, _TARGET_WIDTH + lane, width)


@routine
def _read_again(state: Int64Array, lane: int) -> None:
    low, middle, high, black = state[_LOW + lane], state[_MIDDLE + lane], state[_HIGH + lane], state[_BLACK + lane]
    board = Board(low, middle, high, black, state[_TURN + lane], state[_CASTLING + lane], state[_EN_PASSANT + lane])
    destination, width, rest = read_unusual(board, state[_ORIGIN + lane], state[_CHOICES + lane], state[_BITS + lane])
    state[_DESTINATION + lane], state[_TARGET_WIDTH + lane] = destination, width
    state[_ORIGIN + lane] |= rest


@inline
def _end_ply(state: Int64Array, first: int) -> None:
    """Put a group's moves together, read their scores, and check both where the chain goes on."""
    origin, destination = load_group(state, _ORIGIN + first), load_group(state, _DESTINATION + first)
    kings = load_group(state, _MIDDLE + first) & load_group(state, _HIGH + first)
    bad_move = (origin | destination) & 64 | shr(kings, destination) & 1 != 0  # No king is ever taken.
    store_lanes(state, _MOVE + first, origin | destination << 6)

    width, followers = load_group(state, _TARGET_WIDTH + first), load_group(state, FOLLOWERS + first)
    bits, previous = load_group(state, _BITS + first) << width, load_group(state, _SCORE + first)
    score, score_width, bad_score = read_score(bits, previous)
    width += load_group(state, _PIECE_WIDTH + first) + score_width
    cursor = load_group(state, CURSOR + first) + where(followers > 0, width, 0)
    store_lanes(state, _SCORE + first, score)
    store_lanes(state, CURSOR + first, cursor)
    store_lanes(state, FOLLOWERS + first, followers - 1)
    overrun = cursor > load_group(state, LANE_LIMIT + first)
    if lane_bits((followers > 0) & (bad_move | bad_score) | overrun):
        state[FAULT] = OVERRUN if lane_bits(overrun) else BAD_MOVETEXT


@routine
def hash_boards(state: Int64Array) -> None:
    """Add the board that each lane holds to the hash of its game."""
    for first in range(0, LANES, GROUP):
        store_lanes(state, LANE_HASH + first, add_to_hash(load_group(state, LANE_HASH + first), _boards(state, first)))


@inline
def step(data: ByteArray, state: Int64Array, tile: Int64Array, at: int) -> int:
    """Put each lane's row in the tile, from `at` on. Return the lanes whose chains go on, with their next rows."""
    going_on = misplayed = unusual = 0
    for first in range(0, LANES, GROUP):
        going_on |= lane_bits(load_group(state, FOLLOWERS + first) > 0) << first
        misplayed |= _store_and_play(state, first, tile, at + first) << first & going_on
    while misplayed:
        _play_again(state, lowest_bit(misplayed), tile, at + lowest_bit(misplayed))
        misplayed &= misplayed - 1
    for lane in range(LANES):
        _read_origin(data, state, lane)
    for first in range(0, LANES, GROUP):
        unusual |= _find_targets(state, first) << first & going_on
    for lane in range(LANES):
        _read_destination(state, lane)
    while unusual:
        _read_again(state, lowest_bit(unusual))
        unusual &= unusual - 1
    for first in range(0, LANES, GROUP):
        _end_ply(state, first)
    return going_on
