"""A binpack's chains, for the decoder that plays one in each lane.

A move is read lane by lane, since it takes tables and the n-th bit of a bitboard. Its score is read in vectors.
"""

from datapipe.board.moves import PLAIN, destination_of, make_move
from datapipe.board.order import FIRST_MOVE_PLY, is_new_game
from datapipe.board.reach import is_king, is_pawn, piece_reach
from datapipe.board.record import FLAGS_SHIFT, WHITE, Label
from datapipe.board.tile import (
    CASTLING_BITS,
    PLACE,
    RIGHTS_AND_FLAGS,
    RIGHTS_BITS,
    SCORE_AND_MOVE,
    tile_board,
    tile_label,
)
from datapipe.formats.binpack.movetext import NO_SUCH_MOVE, read_choice, read_score, read_unusual
from datapipe.formats.binpack.stem import BAD_MOVETEXT, BAD_PADDING, OVERRUN, STEM_BYTES, read_stem
from datapipe.formats.lanes.chains import ChainFormat, chain_decoder
from datapipe.formats.lanes.play import moving_piece, note_move, start_chain
from datapipe.formats.lanes.state import (
    BITS,
    BITS_LEFT,
    CHAIN,
    CURSOR,
    FAULT,
    FOLLOWERS,
    LANE_LIMIT,
    LANE_SALT,
    LANE_SPAN,
    MOVE,
    MOVE_END,
    MOVE_START,
    OCCUPIED,
    OWN,
    PIECE,
    REACH_TABLE,
    WORD,
)
from datapipe.formats.spans import LIMIT, READ
from datapipe.jit.bits import lowest_bit, shr, swap_bytes
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, Word, inline, routine
from datapipe.jit.memory import load8, load64, load_half, load_halves, store64, store_halves
from datapipe.jit.vectors import HALVES, LANES, lane_bits, where

BITS_A_ROW = (10, 5)
"""Real data averages well above the first size, and the second is the smallest that a row can have."""


@routine
def _open_chain(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, at: int) -> int:
    lane = at & LANES - 1
    span, stem = spans[state[LANE_SPAN + lane]], state[CHAIN + lane]
    if stem + STEM_BYTES > span[LIMIT]:
        return OVERRUN
    status, board, label, followers = read_stem(data, stem)
    if not status:
        cursor = 8 * (stem + STEM_BYTES)
        score, move, ply, clock, result, flags, _ = label
        place = cursor + load_half(state, LANE_SALT + lane)
        start_chain(state, tile, at, board, Label(score, move, ply, clock, result, flags, place))
        store_halves(state, CURSOR + lane, cursor)
        store_halves(state, FOLLOWERS + lane, followers)
        span[READ] += followers + 1
    return status


@inline
def _close_chain(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, last: int) -> int:
    cursor = load_half(state, CURSOR + (last & LANES - 1))
    end = (cursor + 7) >> 3
    if cursor & 7 and load8(data, end - 1) << (cursor & 7) & 0xFF:
        state[FAULT] = BAD_PADDING
    return end


@routine
def _starts_game(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, last: int) -> bool:
    before, label = tile_label(tile, last), tile_label(tile, last + LANES)
    if max(label.ply, FIRST_MOVE_PLY) < before.ply:  # As for nearly every game.
        return True
    return is_new_game(tile_board(tile, last), before, tile_board(tile, last + LANES), label)


@inline
def _read_origin(data: ByteArray, state: Int64Array, lane: int) -> tuple[int, int, int]:
    """The origin, the eight bytes at the lane's cursor, and how many of their bits are then left."""
    cursor = load_half(state, CURSOR + lane)
    word = swap_bytes(load64(data, shr(cursor, 3)))
    origin, left = read_choice(load64(state, OWN + lane), word, 64 - (cursor & 7))
    return origin, word, left


@inline
def _note_bits(state: Int64Array, lane: int, move: int, word: int, left: int) -> None:
    store_halves(state, MOVE + lane, move)
    store_halves(state, BITS + lane, shr(word, left - 32))
    store_halves(state, BITS_LEFT + lane, left)


@inline
def _read_plain_moves(data: ByteArray, state: Int64Array, tile: Int64Array, at: int) -> None:
    """Each step waits for the last. In three short loops the processor overlaps many lanes; in one it could not."""
    table = load64(state, REACH_TABLE)
    for lane in range(LANES):
        origin, word, left = _read_origin(data, state, lane)
        store_halves(state, PIECE + lane, moving_piece(state, tile, at, lane, origin))
        store64(state, WORD + lane, word)
        store_halves(state, BITS_LEFT + lane, left)
    for lane in range(LANES):
        piece, blockers = load_half(state, PIECE + lane), load64(state, OCCUPIED + lane)
        store64(state, MOVE_END + lane, piece_reach(table, piece, blockers, load64(state, OWN + lane)))
        store64(state, MOVE_START + lane, 1 << (piece & 63))
    for lane in range(LANES):
        word, origin = load64(state, WORD + lane), load_half(state, PIECE + lane) & 127
        destination, left = read_choice(load64(state, MOVE_END + lane), word, load_half(state, BITS_LEFT + lane))
        store64(state, MOVE_END + lane, 1 << (destination & 63))
        _note_bits(state, lane, make_move(origin, destination, PLAIN, 0), word, left)


@inline
def _may_not_be_plain(piece: Word, rights: Word) -> Word:
    """Whether a `piece_on_square` might promote, castle or take en passant."""
    is_white = shr(rights, FLAGS_SHIFT) & 1 == WHITE
    nearly_promotes = piece & 56 == where(is_white, 48, 8)
    by_pawn = is_pawn(piece) & (nearly_promotes | (rights & RIGHTS_BITS > CASTLING_BITS))
    return by_pawn | is_king(piece) & (rights & where(is_white, 0xFF, 0xFF00) != 0)


@routine
def _read_move_again(data: ByteArray, state: Int64Array, tile: Int64Array, at: int) -> None:
    lane = at & LANES - 1
    origin, word, left = _read_origin(data, state, lane)
    if origin < 64:
        move, left = read_unusual(tile_board(tile, at), origin, word, left)
        note_move(state, lane, load_half(state, PIECE + lane), origin, destination_of(move))
        _note_bits(state, lane, move, word, left)


@inline
def _read_scores(state: Int64Array, first: int, tile: Int64Array, at: int) -> None:
    """Finish some lanes' plies, and check them where their chains go on."""
    move, cursor = load_halves(state, MOVE + first), load_halves(state, CURSOR + first)
    followers, previous = load_halves(state, FOLLOWERS + first), load_halves(tile, SCORE_AND_MOVE + at - LANES)
    score, score_width, runs_on = read_score(load_halves(state, BITS + first), previous)
    cursor = where(followers > 0, (cursor & ~7) + 64 - load_halves(state, BITS_LEFT + first) + score_width, cursor)
    store_halves(tile, SCORE_AND_MOVE + at, score | move << 16)
    store_halves(tile, PLACE + at, cursor + load_halves(state, LANE_SALT + first))
    store_halves(state, CURSOR + first, cursor)
    store_halves(state, FOLLOWERS + first, where(followers > 0, followers - 1, 0))
    overrun = cursor > load_halves(state, LANE_LIMIT + first)
    if lane_bits((followers > 0) & ((move & 0xF000 == NO_SUCH_MOVE) | runs_on) | overrun):
        state[FAULT] = OVERRUN if lane_bits(overrun) else BAD_MOVETEXT


@inline
def _read_plies(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, at: int) -> int:
    going_on, unusual = 0, 0
    _read_plain_moves(data, state, tile, at)
    for first in range(0, LANES, HALVES):
        piece, rights = load_halves(state, PIECE + first), load_halves(tile, RIGHTS_AND_FLAGS + at + first)
        going_on |= lane_bits(load_halves(state, FOLLOWERS + first) > 0) << first
        unusual |= lane_bits(_may_not_be_plain(piece, rights)) << first
    unusual &= going_on
    while unusual:
        _read_move_again(data, state, tile, at + lowest_bit(unusual))
        unusual &= unusual - 1
    for first in range(0, LANES, HALVES):
        _read_scores(state, first, tile, at + first)
    return going_on


open_spans, fill_tile, READER = chain_decoder(
    ChainFormat("binpack", _open_chain, _read_plies, _close_chain, _starts_game, BAD_MOVETEXT, 8, BITS_A_ROW)
)
