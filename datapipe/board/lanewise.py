"""The tests of `legality` and `order` for a board in each lane. They leave what is rare to those modules."""

from datapipe.board.attacks import in_check
from datapipe.board.geometry import BACK_RANKS
from datapipe.board.moves import (
    home_rank,
    next_clock,
    shift_pieces,
)
from datapipe.board.order import continues
from datapipe.board.record import (
    BLACK,
    FLAGS_SHIFT,
    HAS_PLY,
    KING,
    NO_MOVE,
    PAWN,
    ROOK,
    ROW_WORDS,
    STARTS_CHAIN,
    WHITE,
    Board,
    Label,
    Rows,
    other_result,
    pack_label,
    pack_state,
    pieces,
    pieces_of,
    unpack_board,
    unpack_label,
)
from datapipe.jit.bits import lowest_bit, popcount
from datapipe.jit.columns import from_columns, to_columns
from datapipe.jit.compile import Word, inline, kernel
from datapipe.jit.memory import load_lanes, store_lanes
from datapipe.jit.vectors import LANES, lane_bits, where

_STARTS = STARTS_CHAIN << FLAGS_SHIFT


@inline
def load_rows(rows: Rows, first: int) -> tuple[Board, Label]:
    """A row for each lane."""
    at = first * ROW_WORDS
    loaded = load_lanes(rows, at), load_lanes(rows, at + LANES), load_lanes(rows, at + 2 * LANES)
    rest = load_lanes(rows, at + 3 * LANES), load_lanes(rows, at + 4 * LANES), load_lanes(rows, at + 5 * LANES)
    low, middle, high, black, label, state = to_columns(loaded + rest)
    return unpack_board(low, middle, high, black, state), unpack_label(label, state)


@inline
def store_rows(rows: Rows, first: int, board: Board, label: Label) -> None:
    words = from_columns(
        (board.low, board.middle, board.high, board.black, pack_label(label), pack_state(board, label))
    )
    for index in range(ROW_WORDS):
        store_lanes(rows, first * ROW_WORDS + index * LANES, words[index])


@inline
def _side_is_impossible(board: Board, colour: int) -> Word:
    own = pieces_of(board, colour)
    king, rooks = pieces(board, KING) & own, board.castling & home_rank(colour)
    long, short = rooks & (king - 1), rooks & -king
    stray = king & (king - 1) | long & (long - 1) | short & (short - 1) | rooks & ~(pieces(board, ROOK) & own)
    stray |= where(king & home_rank(colour) == 0, rooks, 0)
    return (stray != 0) | (king == 0) | (popcount(own) > 16) | (popcount(own & pieces(board, PAWN)) > 8)


@inline
def is_impossible(board: Board) -> Word:
    """Where `impossibility` is not 0, for boards whose castling rooks are on the back ranks."""
    sides = _side_is_impossible(board, WHITE) | _side_is_impossible(board, BLACK)
    return sides | (pieces(board, PAWN) & BACK_RANKS != 0) | in_check(board, board.turn ^ 1)


@inline
def _broken_links(rows: Rows, first: int) -> tuple[int, int]:
    """Bits for the lanes whose row does not continue the one before, and for those where it hangs on en passant."""
    (board, before), (following, label) = load_rows(rows, first - 1), load_rows(rows, first)
    played = shift_pieces(board, before.move)
    differs = played.low ^ following.low | played.middle ^ following.middle | played.high ^ following.high
    differs |= played.black ^ following.black | played.turn ^ following.turn | played.castling ^ following.castling
    differs |= label.result ^ other_result(before.result) | label.clock ^ next_clock(board, before.move, before.clock)
    differs |= (label.flags ^ before.flags) & HAS_PLY | where(label.flags & HAS_PLY != 0, label.ply - before.ply - 1, 0)
    broken = lane_bits((differs != 0) | (before.move == NO_MOVE))
    return broken, lane_bits(played.en_passant | following.en_passant != 0) & ~broken


@kernel
def mark_chains(rows: Rows) -> None:
    """Set STARTS_CHAIN in each row that does not continue the one before it, and clear it in the others."""
    if len(rows):
        rows[0, 5] |= _STARTS
    for first in range(1, len(rows), LANES):
        count = min(LANES, len(rows) - first)
        broken, unsure = _broken_links(rows, first) if count == LANES else (0, (1 << count) - 1)
        while unsure:
            broken |= 0 if continues(rows, first + lowest_bit(unsure)) else unsure & -unsure
            unsure &= unsure - 1
        for lane in range(count):
            rows[first + lane, 5] = rows[first + lane, 5] & ~_STARTS | _STARTS * (broken >> lane & 1)
