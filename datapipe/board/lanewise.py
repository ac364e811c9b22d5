"""The tests of `legality` and `order` for a board in each lane. They leave what is rare to those modules."""

from datapipe.board.attacks import BACK_RANKS, in_check
from datapipe.board.moves import (
    EN_PASSANT,
    PLAIN,
    PROMOTION,
    destination_of,
    destinations,
    home_rank,
    kind_of,
    next_clock,
    origin_of,
    promotion_of,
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
    STARTS_CHAIN,
    WHITE,
    Board,
    Rows,
    other_result,
    pieces,
    pieces_of,
)
from datapipe.board.stage import STAGE_ROWS, get_lanes, new_stage, stage_rows
from datapipe.jit.bits import popcount
from datapipe.jit.compile import Int64Array, Word, inline, kernel
from datapipe.jit.vectors import LANES, lane_bits, where

_STARTS = STARTS_CHAIN << FLAGS_SHIFT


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
def is_doubtful(board: Board, move: Word) -> Word:
    """Where the move is not pseudo-legal, or is castling."""
    start, end, kind = 1 << origin_of(move), 1 << destination_of(move), kind_of(move)
    by_pawn = where(end & BACK_RANKS != 0, PROMOTION, where(end == board.en_passant, EN_PASSANT, PLAIN))
    wrong = kind ^ where(pieces(board, PAWN) & start != 0, by_pawn, PLAIN)
    wrong |= where(kind == PROMOTION, 0, promotion_of(move))
    return wrong | start & ~pieces_of(board, board.turn) | end & ~destinations(board, origin_of(move)) != 0


@inline
def _broken_links(stage: Int64Array, at: int) -> tuple[int, int]:
    """Bits for the lanes whose next row does not continue them, and for those where it hangs on en passant."""
    (board, before), (following, label) = get_lanes(stage, at), get_lanes(stage, at + 1)
    played = shift_pieces(board, before.move)
    differs = played.low ^ following.low | played.middle ^ following.middle | played.high ^ following.high
    differs |= played.black ^ following.black | played.turn ^ following.turn | played.castling ^ following.castling
    differs |= label.result ^ other_result(before.result) | label.clock ^ next_clock(board, before.move, before.clock)
    differs |= (label.flags ^ before.flags) & HAS_PLY | where(label.flags & HAS_PLY != 0, label.ply - before.ply - 1, 0)
    broken = lane_bits((differs != 0) | (before.move == NO_MOVE))
    return broken, lane_bits(played.en_passant | following.en_passant != 0) & ~broken


@kernel
def _mark_chains(rows: Rows, stage: Int64Array) -> None:
    if len(rows):
        rows[0, 5] |= _STARTS
    step = STAGE_ROWS - LANES  # Each row is staged with the next.
    for start in range(0, len(rows) - 1, step):
        stage_rows(rows, start, stage)
        for first in range(start + 1, min(start + 1 + step, len(rows)), LANES):
            broken, unsure = _broken_links(stage, first - 1 - start)
            for lane in range(min(LANES, len(rows) - first)):
                starts = not continues(rows, first + lane) if unsure >> lane & 1 else broken >> lane & 1 != 0
                rows[first + lane, 5] = rows[first + lane, 5] & ~_STARTS | _STARTS * starts


def mark_chains(rows: Rows) -> None:
    """Set STARTS_CHAIN in each row that does not continue the one before it, and clear it in the others."""
    _mark_chains(rows, new_stage())
