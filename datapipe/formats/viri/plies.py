"""viriformat's games, for the decoder that plays one in each lane. Every move is tested for full legality.

The spans must be whole games that `find_games` found sound, each with a move at least. A span's last four
bytes end its last game, whatever they hold: where zeros may have reached into a ply, that ply is left out so.
"""

from datapipe.board.attacks import in_check
from datapipe.board.legality import is_legal, play, settled
from datapipe.board.moves import PLAIN, destination_of, kind_of, next_clock, origin_of
from datapipe.board.reach import is_pawn, piece_reach
from datapipe.board.record import ABSENT, FLAGS_SHIFT, HAS_PLY, Label, Rows, store_row
from datapipe.board.tile import PLACE, RIGHTS_AND_FLAGS, SCORE_AND_MOVE, group_boards, tile_board, tile_label
from datapipe.formats.lanes.chains import ChainFormat, chain_decoder
from datapipe.formats.lanes.play import moving_piece, note_move, start_chain
from datapipe.formats.lanes.state import (
    BITS,
    BUSY,
    CHAIN,
    CURSOR,
    FAULT,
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
)
from datapipe.formats.records.fixed_size import BAD_MOVE
from datapipe.formats.records.marlin import MAX_SCORE, turned_score
from datapipe.formats.records.record32 import RECORD_BYTES
from datapipe.formats.spans import CLAMPED, READ
from datapipe.formats.viri.games import PLY_BYTES, read_move, read_opening
from datapipe.jit.bits import least, lowest_bit, shr, sign_extend16
from datapipe.jit.compile import ByteArray, Int64Array, Int64Table, inline, routine
from datapipe.jit.memory import load16, load32, load64, load_half, load_halves, store_halves
from datapipe.jit.vectors import GROUP, HALVES, LANES, lane_bits, where


@inline
def _score_at(data: ByteArray, ply_start: int, turn: int) -> int:
    return int(turned_score(sign_extend16(load16(data, ply_start + 2)), turn))


@routine
def _look_closely(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, at: int) -> None:
    """Test a row's move, and count its score if it had to be clamped."""
    lane, board = at & LANES - 1, tile_board(tile, at)
    score = _score_at(data, load_half(state, CURSOR + lane) - PLY_BYTES, board.turn)
    spans[state[LANE_SPAN + lane], CLAMPED] += score > MAX_SCORE
    if not is_legal(board, tile_label(tile, at).move):
        state[FAULT] = BAD_MOVE


@routine
def _open_game(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, at: int) -> int:
    lane = at & LANES - 1
    start = state[CHAIN + lane]
    _, board, label = read_opening(data, start)
    move, score = read_move(load16(data, start + RECORD_BYTES)), _score_at(data, start + RECORD_BYTES, board.turn)
    _, _, ply, clock, result, flags, _ = label
    place = start + load_half(state, LANE_SALT + lane)
    start_chain(state, tile, at, settled(board), Label(min(score, MAX_SCORE), move, ply, clock, result, flags, place))
    store_halves(state, CURSOR + lane, start + RECORD_BYTES + PLY_BYTES)
    _look_closely(data, spans, state, tile, at)
    return int(state[FAULT])


@inline
def _close_game(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, last: int) -> int:
    lane = last & LANES - 1
    cursor = load_half(state, CURSOR + lane)
    spans[state[LANE_SPAN + lane], READ] += (cursor - state[CHAIN + lane] - RECORD_BYTES) // PLY_BYTES
    return cursor + PLY_BYTES


@inline
def _read_entries(data: ByteArray, state: Int64Array, tile: Int64Array, at: int) -> None:
    """Leave each ply's four bytes in BITS, and in MOVE whether one of the mover's pieces can go there plainly."""
    table = load64(state, REACH_TABLE)
    for lane in range(LANES):
        entry = load32(data, load_half(state, CURSOR + lane))
        origin = origin_of(entry)
        note_move(state, lane, moving_piece(state, tile, at, lane, origin), origin, destination_of(entry))
        store_halves(state, BITS + lane, entry)
    for lane in range(LANES):  # As one loop, the two would overlap fewer lanes.
        own, start, end = load64(state, OWN + lane), load64(state, MOVE_START + lane), load64(state, MOVE_END + lane)
        targets = piece_reach(table, load_half(state, PIECE + lane), load64(state, OCCUPIED + lane), own)
        store_halves(state, MOVE + lane, (targets & end != 0) & (own & start != 0))


@inline
def _put_entries(state: Int64Array, first: int, tile: Int64Array, at: int) -> tuple[int, int]:
    """For some lanes. Return those whose games go on, and those of them that need a closer look."""
    entry, cursor = load_halves(state, BITS + first), load_halves(state, CURSOR + first)
    flags = shr(load_halves(tile, RIGHTS_AND_FLAGS + at), FLAGS_SHIFT)
    goes_on = (entry != 0) & (flags & ABSENT == 0) & (cursor + PLY_BYTES < load_halves(state, LANE_LIMIT + first))
    move, score = read_move(entry & 0xFFFF), turned_score(entry >> 16, flags & 1)
    store_halves(tile, SCORE_AND_MOVE + at, least(score, MAX_SCORE) & 0xFFFF | move << 16)
    store_halves(tile, PLACE + at, cursor + load_halves(state, LANE_SALT + first))
    store_halves(state, CURSOR + first, where(goes_on, cursor + PLY_BYTES, cursor))

    must_promote = is_pawn(load_halves(state, PIECE + first)) & (destination_of(move) + 8 & 48 == 0)
    is_plain = (load_halves(state, MOVE + first) != 0) & (kind_of(move) == PLAIN) & ~must_promote
    return int(lane_bits(goes_on)), int(lane_bits(goes_on & (~is_plain | (score > MAX_SCORE))))


@inline
def _read_plies(data: ByteArray, spans: Int64Table, state: Int64Array, tile: Int64Array, at: int) -> int:
    left_in_check, going_on, doubts = 0, 0, 0
    _read_entries(data, state, tile, at)
    for first in range(0, LANES, GROUP):
        board = group_boards(tile, at + first)
        left_in_check |= lane_bits(in_check(board, board.turn ^ 1)) << first
    if left_in_check & load64(state, BUSY):
        state[FAULT] = BAD_MOVE
    for first in range(0, LANES, HALVES):
        goes_on, is_doubtful = _put_entries(state, first, tile, at + first)
        going_on, doubts = going_on | goes_on << first, doubts | is_doubtful << first
    while doubts:
        _look_closely(data, spans, state, tile, at + lowest_bit(doubts))
        doubts &= doubts - 1
    return going_on


open_spans, fill_tile, READER = chain_decoder(
    ChainFormat("viri", _open_game, _read_plies, _close_game, None, BAD_MOVE, 1, (8 * PLY_BYTES,))
)


@routine
def find_illegal_move(data: ByteArray, start: int, stop: int, rows: Rows, row: int) -> bool:
    """Whether a game has an illegal move. If so, the first is put in a row with its position."""
    _, board, label = read_opening(data, start)
    board, ply, clock = settled(board), label.ply, label.clock
    for at in range(start + RECORD_BYTES, stop - PLY_BYTES, PLY_BYTES):
        move = read_move(load16(data, at))
        if not is_legal(board, move):
            store_row(rows, row, board, Label(0, move, ply, clock, label.result, label.flags & HAS_PLY, 0))
            return True
        board, ply, clock = play(board, move), ply + 1, next_clock(board, move, clock)
    return False
