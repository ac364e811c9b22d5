"""What a row's place in its file says about it: chains, games, and placeholder scores."""

import numpy as np

from datapipe.board.legality import play
from datapipe.board.moves import forward, home_rank, next_clock
from datapipe.board.record import (
    BLACK,
    DRAW,
    FALSE_ZERO,
    HAS_PLY,
    KING,
    KNIGHT,
    MAX_PLY,
    NO_MOVE,
    NO_SCORE,
    PAWN,
    STARTS_CHAIN,
    WHITE,
    Board,
    Label,
    Rows,
    load_board,
    load_label,
    occupied,
    other_result,
    pieces,
    pieces_of,
    set_flags,
)
from datapipe.jit.bits import mix, popcount, shr, swap_bytes
from datapipe.jit.compile import Int64Array, Word, inline, kernel, routine
from datapipe.jit.vectors import where

NO_SUSPICION = 1 << 20
"""Suspicion is the ply above which a zero score is a placeholder. No ply is above this one."""
_UNSCORED_RUN = 200
FIRST_MOVE_PLY = 1
"""A ply up to this one says nothing of a game's order: many programs give every position the move number 1."""
_NEAR_SQUARES = 6  # Boards that differ on no more squares are of one game, even if tablebases changed a result.
_START_SQUARES = -1 << 48 | 0xFFFF
_TESTED_PAIRS = 512  # Of rows, to tell whether a block is shuffled. Chance then moves a share of them by about 0.02.
_FEWEST_PAIRS = 32
_ORDERED_SHARE = 0.2  # In games, so many more rows fit the row before them than fit a distant one.


@inline
def could_be_false_zero(label: Label) -> Word:
    return (label.score == 0) & (label.result != DRAW) & (label.result != 0) & (label.flags & HAS_PLY != 0)


@inline
def judge_zero(label: Label, suspicion: Word) -> tuple[Word, Word]:
    """Whether a row's score is a placeholder, and the suspicion that the next row is under."""
    false_zero = could_be_false_zero(label) & (label.ply > suspicion)
    decided = (label.score > 100) | (label.score < -100)
    suspect = where(false_zero | (label.score == NO_SCORE), suspicion != NO_SUSPICION, decided)
    return false_zero, where(suspect, label.ply, NO_SUSPICION)


@routine
def continues(rows: Rows, row: int) -> bool:
    """Whether a row is the one before it with that one's move played."""
    before, label = load_label(rows, row - 1), load_label(rows, row)
    if before.move == NO_MOVE or label.result != other_result(before.result):
        return False
    if (label.flags ^ before.flags) & HAS_PLY or (label.flags & HAS_PLY and label.ply != before.ply + 1):
        return False
    board = load_board(rows, row - 1)
    return bool(
        label.clock == next_clock(board, before.move, before.clock)
        and play(board, before.move) == load_board(rows, row)
    )


@kernel
def mark_order(rows: Rows, find_chains: bool) -> None:
    """Flag the false zeros among rows in file order; also the starts of chains, unless their format gave them."""
    suspicion = NO_SUSPICION
    for row in range(len(rows)):
        label = load_label(rows, row)
        false_zero, suspicion = judge_zero(label, suspicion)
        flags = FALSE_ZERO if false_zero else 0
        if find_chains and (row == 0 or load_label(rows, row - 1).move == NO_MOVE or not continues(rows, row)):
            flags |= STARTS_CHAIN
        set_flags(rows, row, flags)


@inline
def _with_squares_ahead(pawns: Word, colour: int) -> Word:
    """The squares that pawns can reach without a capture."""
    for distance in (8, 16, 32):
        pawns |= pawns << distance if colour == WHITE else shr(pawns, distance)
    return pawns


@inline
def _may_follow(earlier: Board, board: Board, plies: int) -> bool:
    """False when so many plies cannot lead from the earlier board to this one."""
    most_squares = 2 * plies + 4  # Each side's castling takes two more.
    if board.castling & ~earlier.castling or popcount(occupied(earlier) ^ occupied(board)) > most_squares:
        return False
    captures = popcount(occupied(earlier)) - popcount(occupied(board))
    for colour in range(2):
        was, now = pieces_of(earlier, colour), pieces_of(board, colour)
        old_pawns, pawns = was & pieces(earlier, PAWN), now & pieces(board, PAWN)
        lost, lost_pawns = popcount(was) - popcount(now), popcount(old_pawns) - popcount(pawns)
        came_home = pawns & ~old_pawns & forward(home_rank(colour), colour)
        if lost < 0 or lost_pawns < 0 or 2 * lost > plies + 1 or came_home:
            return False
        if popcount(pawns & ~_with_squares_ahead(old_pawns, colour)) > captures - lost:
            return False
        for piece_type in range(KNIGHT, KING):  # Only a promotion adds a piece.
            if popcount(now & pieces(board, piece_type)) > popcount(was & pieces(earlier, piece_type)) + lost_pawns:
                return False
    return True


@inline
def _differing_squares(one: Board, other: Board) -> Word:
    types = one.low ^ other.low | one.middle ^ other.middle | one.high ^ other.high
    return popcount(types | one.black ^ other.black)


@inline
def _from_other_side(board: Board) -> Board:
    """The same position with the colours exchanged, for a board that has White to move and no rights."""
    low, middle, high = swap_bytes(board.low), swap_bytes(board.middle), swap_bytes(board.high)
    return Board(low, middle, high, swap_bytes(pieces_of(board, WHITE)), BLACK, 0, 0)


@inline
def _same_outcome(earlier: Board, before: Label, board: Board, label: Label) -> bool:
    return bool(label.result == (before.result if board.turn == earlier.turn else other_result(before.result)))


@routine
def _boards_fit(earlier: Board, before: Label, board: Board, label: Label) -> bool:
    """Whether a row may come any number of plies after another in a game.

    bulletformat shows each board from its mover's side, so there a board may also fit with its colours exchanged.
    """
    turned = _from_other_side(board)
    may_be_turned = earlier.turn | board.turn == WHITE and not board.castling
    if _differing_squares(earlier, board) <= _NEAR_SQUARES:
        return True
    if may_be_turned and _differing_squares(earlier, turned) <= _NEAR_SQUARES:
        return True
    if _same_outcome(earlier, before, board, label) and _may_follow(earlier, board, MAX_PLY):
        return True
    return may_be_turned and _same_outcome(earlier, before, turned, label) and _may_follow(earlier, turned, MAX_PLY)


@routine
def starts_game(rows: Rows, row: int) -> bool:
    label = load_label(rows, row)
    if row == 0 or not label.flags & STARTS_CHAIN:
        return row == 0
    return is_new_game(load_board(rows, row - 1), load_label(rows, row - 1), load_board(rows, row), label)


@inline
def is_new_game(earlier: Board, before: Label, board: Board, label: Label) -> bool:
    """For a chain's first row and the row before it. A filter may have taken out any number of rows between them.

    In doubt they are of one game, since joining two games does the holdout no harm, and splitting one does.
    """
    gap = label.ply - before.ply
    if gap < 0 and before.ply > FIRST_MOVE_PLY:
        return True
    if label.ply <= FIRST_MOVE_PLY or not before.flags & HAS_PLY:
        return bool(occupied(board) == _START_SQUARES or not _boards_fit(earlier, before, board, label))
    differing = _differing_squares(earlier, board)
    if gap == 0:  # A match may have taken a row twice.
        return bool(differing)
    if before.move == NO_MOVE and differing <= _NEAR_SQUARES:
        return False
    return not (_same_outcome(earlier, before, board, label) and _may_follow(earlier, board, gap))


@routine
def _fits(rows: Rows, earlier: int, row: int) -> bool:
    return not is_new_game(
        load_board(rows, earlier), load_label(rows, earlier), load_board(rows, row), load_label(rows, row)
    )


@routine
def _is_shuffled(rows: Rows) -> bool:
    """Some rows fit each other by chance. In shuffled rows, a neighbour fits no more often than a distant row does."""
    pairs = min(len(rows) // 2, _TESTED_PAIRS)
    lead = 0
    for pair in range(pairs):
        row = 1 + pair * (len(rows) - 1) // pairs
        distant = row + (len(rows) - row) // 2  # It comes later, so it seldom fits even if the block is one game.
        lead += int(not starts_game(rows, row)) - int(_fits(rows, distant, row))
    return pairs >= _FEWEST_PAIRS and lead < _ORDERED_SHARE * pairs


@kernel
def first_clean_cut(rows: Rows) -> int:
    """The first row but 0 that opens a game and whose false zeros owe nothing to earlier rows, or -1.

    A long run of rows without any score is taken to be clean.
    """
    cut = -1
    for row in range(1, len(rows)):
        if cut < 0 and starts_game(rows, row):
            cut = row
        label = load_label(rows, row)
        if cut >= 0 and label.score != NO_SCORE:
            if not (could_be_false_zero(label) and label.ply > load_label(rows, row - 1).ply):
                return cut
            cut = -1
    return cut if len(rows) - cut >= _UNSCORED_RUN else -1


@inline
def add_to_hash(total: Word, board: Board) -> Word:
    """The hash of a game's boards so far, which starts at 0. The holdout goes by it, so it must never change."""
    return mix(total + mix(board.low + mix(board.middle + mix(board.high + mix(board.black + board.turn)))))


@kernel
def hash_games(rows: Rows, hashes: Int64Array) -> bool:
    """Return whether the rows are shuffled."""
    start, total, shuffled = 0, 0, _is_shuffled(rows)
    for row in range(len(rows) + 1):
        if row == len(rows) or shuffled or starts_game(rows, row):
            for member in range(start, row):
                hashes[member] = total
            start, total = row, 0
        if row < len(rows):
            total = add_to_hash(total, load_board(rows, row))
    return shuffled


def game_hashes(rows: Rows) -> Int64Array:
    """For each of a block of rows in file order, a hash of all the boards of its game. A shuffled row stands alone."""
    hashes = np.empty(len(rows), np.int64)
    hash_games(rows, hashes)
    return hashes


def is_shuffled(rows: Rows) -> bool:
    """Whether a block of rows in file order has no games to find."""
    return bool(hash_games(rows, np.empty(len(rows), np.int64)))
