"""Playing the move of each lane's row, which gives most of the row that comes next in that lane.

Vectors play every move as if it only lifted one piece. The few that take more are then played again, one by one.
"""

from datapipe.board.legality import play
from datapipe.board.moves import PLAIN, destination_of, kind_of, origin_of
from datapipe.board.order import add_to_hash, judge_zero
from datapipe.board.reach import is_king, is_pawn, low_kind_bits, piece_on_square
from datapipe.board.record import (
    ABSENT,
    FALSE_ZERO,
    FLAGS_SHIFT,
    HAS_PLY,
    KING,
    MAX_CLOCK,
    NO_MOVE,
    PAWN,
    WHITE,
    Board,
    Label,
    occupied,
    other_result,
    pack_state,
    pieces,
    pieces_of,
    unpack_board,
)
from datapipe.board.tile import (
    BLACK,
    CASTLING_BITS,
    HIGH,
    LOW,
    MIDDLE,
    PLY_AND_CLOCK,
    RIGHTS_AND_FLAGS,
    RIGHTS_BITS,
    TAG,
    group_boards,
    narrow_labels,
    put_lane_pieces,
    put_pieces,
    put_row,
    tile_board,
    tile_label,
)
from datapipe.formats.lanes.state import (
    BUSY,
    EFFECTS,
    KIND_LOW,
    LANE_HASH,
    LANE_SUSPICION,
    LANE_TAG,
    MOVE_END,
    MOVE_START,
    OCCUPIED,
    OWN,
    PIECE,
)
from datapipe.jit.bits import least, lowest_bit, shr
from datapipe.jit.compile import Int64Array, Word, inline, routine
from datapipe.jit.memory import (
    load64,
    load_group,
    load_half,
    load_halves,
    load_lanes,
    load_lanes_of_halves,
    store64,
    store_halves,
    store_lanes,
)
from datapipe.jit.vectors import GROUP, HALVES, LANES, lane_bits, where

_CAPTURES = CASTLING_BITS + 1  # A move's effects are this bit, and those of the castling rooks that it touches.


@inline
def _note_pieces(state: Int64Array, lane: int, board: Board) -> None:
    store64(state, OWN + lane, pieces_of(board, board.turn))
    store64(state, OCCUPIED + lane, occupied(board))
    store64(state, KIND_LOW + lane, low_kind_bits(board))


@inline
def note_move(state: Int64Array, lane: int, piece: int, origin: int, destination: int) -> None:
    """Whoever puts a move in a lane's row calls this."""
    store_halves(state, PIECE + lane, piece)
    store64(state, MOVE_START + lane, 1 << (origin & 63))
    store64(state, MOVE_END + lane, 1 << (destination & 63))


@inline
def moving_piece(state: Int64Array, tile: Int64Array, at: int, lane: int, origin: int) -> int:
    """The `piece_on_square` of a lane's row. `at` is the first lane's."""
    middle, high = load64(tile, MIDDLE + at + lane), load64(tile, HIGH + at + lane)
    return piece_on_square(load64(state, KIND_LOW + lane), middle, high, origin)


@inline
def start_chain(state: Int64Array, tile: Int64Array, at: int, board: Board, label: Label) -> None:
    """Put a chain's first row in the tile."""
    lane, origin = at & LANES - 1, origin_of(label.move)
    put_row(tile, at, board, label)
    _note_pieces(state, lane, board)
    note_move(state, lane, moving_piece(state, tile, at - lane, lane, origin), origin, destination_of(label.move))
    state[BUSY] |= 1 << lane


@inline
def _lifted(plane: Word, start: Word, end: Word) -> Word:
    return plane & ~(start | end) | where(plane & start == 0, 0, end)


@inline
def _move_pieces(state: Int64Array, first: int, tile: Int64Array, at: int) -> int:
    """For a group of lanes. Return those whose move takes a king, or may allow a capture en passant."""
    board, start, end = (
        group_boards(tile, at),
        load_group(state, MOVE_START + first),
        load_group(state, MOVE_END + first),
    )
    blockers, touched = load_group(state, OCCUPIED + first), start | end
    theirs = blockers ^ load_group(state, OWN + first)
    low, middle = _lifted(board.low, start, end), _lifted(board.middle, start, end)
    played = Board(low, middle, _lifted(board.high, start, end), _lifted(board.black, start, end), 0, 0, 0)
    put_lane_pieces(tile, at + LANES, played)
    store_lanes(state, KIND_LOW + first, low_kind_bits(played))
    store_lanes(state, OWN + first, theirs & ~end)
    store_lanes(state, OCCUPIED + first, blockers & ~start | end)
    effects = touched & 0xFF | shr(touched, 48) & 0xFF00 | where(theirs & end == 0, 0, _CAPTURES)
    store_halves(state, EFFECTS + first, effects)

    pawns = pieces(board, PAWN)
    stepped_twice = end & ((start & pawns) << 16 | shr(start & pawns, 16))
    beside = stepped_twice << 1 | shr(stepped_twice, 1)
    return int(lane_bits(beside & pawns & theirs | end & board.middle & board.high != 0))


@inline
def _advance_labels(state: Int64Array, first: int, tile: Int64Array, at: int) -> int:
    """Finish some lanes' rows, and give the next their plies, clocks and flags. Return the unusual moves."""
    label, rights = narrow_labels(tile, at), load_halves(tile, RIGHTS_AND_FLAGS + at)
    false_zero, suspicion = judge_zero(label, load_halves(state, LANE_SUSPICION + first))
    store_halves(tile, RIGHTS_AND_FLAGS + at, rights | where(false_zero, FALSE_ZERO << FLAGS_SHIFT, 0))
    store_halves(tile, TAG + at, load_halves(state, LANE_TAG + first))
    store_halves(state, LANE_SUSPICION + first, suspicion)

    turn, effects, piece = (
        shr(rights, FLAGS_SHIFT) & 1,
        load_halves(state, EFFECTS + first),
        load_halves(state, PIECE + first),
    )
    lost_rights = effects | where(is_king(piece), where(turn == WHITE, 0xFF, 0xFF00), 0)
    flags = turn ^ 1 | other_result(label.result) << 1 | label.flags & (ABSENT | HAS_PLY)
    store_halves(tile, RIGHTS_AND_FLAGS + at + LANES, rights & ~lost_rights & CASTLING_BITS | flags << FLAGS_SHIFT)
    clock = where(is_pawn(piece) | (effects >= _CAPTURES), 0, least(label.clock + 1, MAX_CLOCK))
    store_halves(tile, PLY_AND_CLOCK + at + LANES, label.ply + 1 & 0xFFFF | clock << 16)
    return int(lane_bits(kind_of(label.move) != PLAIN))


@routine
def _play_again(state: Int64Array, tile: Int64Array, at: int) -> bool:
    """Return False if the move takes a king."""
    board, label = tile_board(tile, at), tile_label(tile, at)
    if label.move == NO_MOVE:
        return True
    if shr(pieces(board, KING), destination_of(label.move)) & 1:
        return False
    board, flags = play(board, label.move), load_half(tile, RIGHTS_AND_FLAGS + at + LANES) & ~RIGHTS_BITS
    put_pieces(tile, at + LANES, board)
    store_halves(tile, RIGHTS_AND_FLAGS + at + LANES, pack_state(board, label) & RIGHTS_BITS | flags)
    _note_pieces(state, at & LANES - 1, board)
    return True


@inline
def play_moves(state: Int64Array, tile: Int64Array, at: int) -> bool:
    """From the rows at `at`, make all of the next ones but their scores, moves and places. False if a king is taken."""
    doubts, is_sound = 0, True
    for first in range(0, LANES, GROUP):
        doubts |= _move_pieces(state, first, tile, at + first) << first
    for first in range(0, LANES, HALVES):
        doubts |= _advance_labels(state, first, tile, at + first) << first
    doubts &= load64(state, BUSY)
    while doubts:
        is_sound &= _play_again(state, tile, at + lowest_bit(doubts))
        doubts &= doubts - 1
    return is_sound


@routine
def hash_boards(state: Int64Array, tile: Int64Array, at: int) -> None:
    """Add each lane's board to the hash of its game. A hash is one long chain of steps, so all lanes go together."""
    low, middle, high = load_lanes(tile, LOW + at), load_lanes(tile, MIDDLE + at), load_lanes(tile, HIGH + at)
    board = unpack_board(
        low, middle, high, load_lanes(tile, BLACK + at), load_lanes_of_halves(tile, RIGHTS_AND_FLAGS + at)
    )
    store_lanes(state, LANE_HASH, add_to_hash(load_lanes(state, LANE_HASH), board))
