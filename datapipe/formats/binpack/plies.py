"""A binpack's chains, for the decoder that plays one in each lane.

A move is read lane by lane, since it takes tables and the n-th bit of a bitboard. Its score is read in vectors.
"""

from datapipe.board.moves import destination_of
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
from datapipe.formats.binpack.movetext import NO_SUCH_MOVE, field_width, read_score, read_unusual
from datapipe.formats.binpack.stem import BAD_MOVETEXT, BAD_PADDING, OVERRUN, STEM_BYTES, read_stem
from datapipe.formats.lanes.chains import ChainFormat, chain_decoder
from datapipe.formats.lanes.play import moving_piece, start_chain
from datapipe.formats.lanes.state import (
    BITS,
    CHAIN,
    CHOICE,
    CURSOR,
    DESTINATION_WIDTH,
    FAULT,
    FOLLOWERS,
    LANE_LIMIT,
    LANE_SALT,
    LANE_SPAN,
    MOVE,
    MOVE_END,
    MOVE_START,
    OCCUPIED,
    ORIGIN_WIDTH,
    OWN,
    PIECE,
    REACH_TABLE,
    TOTALS,
)
from datapipe.formats.spans import LIMIT, READ
from datapipe.jit.bits import bit_totals, find_bit, lowest_bit, shr, swap_bytes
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
def _bits_at(data: ByteArray, cursor: int) -> int:
    """The next 32."""
    return int(shr(swap_bytes(load64(data, shr(cursor, 3))) << (cursor & 7), 32))


@inline
def _read_field(state: Int64Array, lane: int, squares: int, bits: int, widths: int) -> None:
    """Read the field that picks one of some squares, and put its width in that column."""
    totals = bit_totals(squares)
    width = field_width(shr(totals, 56))
    store64(state, TOTALS + lane, totals)
    store_halves(state, widths + lane, width)
    store_halves(state, CHOICE + lane, shr(bits << width, 32))
    store_halves(state, BITS + lane, bits << width)


@inline
def _picked_square(state: Int64Array, lane: int, squares: int) -> tuple[int, int]:
    """As a number, which is 64 if there are too few, and as a bitboard."""
    return find_bit(squares, load64(state, TOTALS + lane), load_half(state, CHOICE + lane))


@inline
def _read_plain_moves(data: ByteArray, state: Int64Array, tile: Int64Array, at: int) -> None:
    """Each step waits for the last. In short loops the processor overlaps many lanes, which in one it could not."""
    table = load64(state, REACH_TABLE)
    for lane in range(LANES):
        bits = _bits_at(data, load_half(state, CURSOR + lane))
        _read_field(state, lane, load64(state, OWN + lane), bits, ORIGIN_WIDTH)
    for lane in range(LANES):
        origin, start = _picked_square(state, lane, load64(state, OWN + lane))
        store64(state, MOVE_START + lane, start)
        store_halves(state, PIECE + lane, moving_piece(state, tile, at, lane, origin))
    for lane in range(LANES):
        piece, blockers = load_half(state, PIECE + lane), load64(state, OCCUPIED + lane)
        targets = piece_reach(table, piece, blockers, load64(state, OWN + lane))
        store64(state, MOVE_END + lane, targets)
        _read_field(state, lane, targets, load_half(state, BITS + lane), DESTINATION_WIDTH)
    for lane in range(LANES):
        destination, end = _picked_square(state, lane, load64(state, MOVE_END + lane))
        store64(state, MOVE_END + lane, end)
        store_halves(state, MOVE + lane, destination)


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
    origin = load_half(state, PIECE + lane) & 127
    if origin < 64:
        bits = _bits_at(data, load_half(state, CURSOR + lane) + load_half(state, ORIGIN_WIDTH + lane))
        move, width = read_unusual(tile_board(tile, at), origin, bits)
        store_halves(state, BITS + lane, bits << width)
        store64(state, MOVE_END + lane, 1 << destination_of(move))
        store_halves(state, MOVE + lane, shr(move, 6))
        store_halves(state, DESTINATION_WIDTH + lane, width)


@inline
def _read_scores(state: Int64Array, first: int, tile: Int64Array, at: int) -> None:
    """Finish some lanes' plies, and check them where their chains go on."""
    move = load_halves(state, PIECE + first) & 63 | load_halves(state, MOVE + first) << 6
    cursor, destination_width = load_halves(state, CURSOR + first), load_halves(state, DESTINATION_WIDTH + first)
    followers, previous = load_halves(state, FOLLOWERS + first), load_halves(tile, SCORE_AND_MOVE + at - LANES)
    score, score_width, runs_on = read_score(load_halves(state, BITS + first), previous)
    cursor += where(followers > 0, load_halves(state, ORIGIN_WIDTH + first) + destination_width + score_width, 0)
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
