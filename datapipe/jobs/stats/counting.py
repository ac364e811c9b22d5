"""One compiled pass over a block of rows, which counts all that `stats` reports."""

import numpy as np

from datapipe.board.order import starts_game
from datapipe.board.record import (
    DRAW,
    FALSE_ZERO,
    FLAGS_SHIFT,
    HAS_PLY,
    LOSS,
    NO_MOVE,
    NO_RESULT,
    NO_SCORE,
    PLANE_WORDS,
    STARTS_CHAIN,
    STATE_WORD,
    WHITE,
    WIN,
    Rows,
    load_board,
    load_label,
    occupied,
    other_result,
)
from datapipe.formats.scale import LOWEST_MATE
from datapipe.jit.bits import leading_zeros, mix, popcount, shr
from datapipe.jit.compile import Int64Array, Int64Table, inline, kernel
from datapipe.jobs.histograms import RESULTS, rising_labels

CLEAR_SCORE = 100  # Low enough that files in centipawns, with lopsided positions taken out, have some.
_PLY_STEP, _PLY_BINS = 20, 16
_SMALL_SCORE, _SCORE_DOUBLINGS = 25, 8  # Scores of 1 to 24 share a bin, and each later bin is twice as wide.
_SCORE_REACH = _SCORE_DOUBLINGS + 2  # The bins on either side of 0. The last holds the mates.
_SCORE_SIZES = ["1", *(str(_SMALL_SCORE << bin) for bin in range(_SCORE_DOUBLINGS)), "mate"]
_CHAIN_BINS = 11
_POSITION_STATE = (2 << FLAGS_SHIFT) - 1  # Of a row's last word: castling, en passant and the mover.

LABELS = {
    "pieces": [str(count) for count in range(33)],
    "ply": rising_labels(_PLY_STEP, _PLY_BINS),
    "score": [*(f"-{size}" for size in reversed(_SCORE_SIZES)), "0", *_SCORE_SIZES],
    "result": RESULTS,
    "chain_length": ["1", *(f"{1 << bin}+" for bin in range(1, _CHAIN_BINS))],
}
# The rows of the counts: these histograms, and then those below. A score is clear when it is far from 0 in a decided
# game, and contrary when it is clear and favours the loser; both are counted by mover.
PIECES, PLY, SCORE, RESULT, CHAIN_LENGTH, WHITE_RESULT, CLEAR, CONTRARY, TOTALS = range(9)
GAMES, CLEAR_GAMES, MOVES, FALSE_ZEROS = range(4)  # In TOTALS.


def no_counts() -> Int64Table:
    return np.zeros((TOTALS + 1, 33), np.int64)


@inline
def _position_hash(rows: Rows, row: int) -> int:
    total = mix(rows[row, STATE_WORD] & _POSITION_STATE)
    for word in range(PLANE_WORDS):
        total = mix(total + rows[row, word])
    return shr(total, 1)


@inline
def _score_bin(score: int) -> int:
    doublings = min(64 - leading_zeros(abs(score) // _SMALL_SCORE), _SCORE_DOUBLINGS)
    steps = (score != 0) + doublings + (abs(score) >= LOWEST_MATE)
    return _SCORE_REACH + (steps if score > 0 else -steps)


@kernel
def count_rows(rows: Rows, ceiling: int, counts: Int64Table, hashes: Int64Array) -> tuple[int, int]:
    """Return the longest chain, and how many hashes were not above the ceiling."""
    chain, longest, sampled, game_is_clear = 0, 0, 0, False
    for row in range(len(rows)):
        board, label = load_board(rows, row), load_label(rows, row)
        if (row == 0 or label.flags & STARTS_CHAIN) and starts_game(rows, row):
            counts[TOTALS, GAMES] += 1
            game_is_clear = False
        chain += 1
        if row + 1 == len(rows) or load_label(rows, row + 1).flags & STARTS_CHAIN:
            counts[CHAIN_LENGTH, min(63 - leading_zeros(chain), _CHAIN_BINS - 1)] += 1
            chain, longest = 0, max(chain, longest)

        counts[PIECES, min(popcount(occupied(board)), 32)] += 1
        counts[TOTALS, MOVES] += label.move != NO_MOVE
        counts[TOTALS, FALSE_ZEROS] += label.flags & FALSE_ZERO != 0
        if label.flags & HAS_PLY:
            counts[PLY, min(label.ply // _PLY_STEP, _PLY_BINS - 1)] += 1
        if label.result != NO_RESULT:
            counts[RESULT, label.result - LOSS] += 1
            counts[WHITE_RESULT, (label.result if board.turn == WHITE else other_result(label.result)) - LOSS] += 1
        if label.score != NO_SCORE:
            counts[SCORE, _score_bin(label.score)] += 1
            if abs(label.score) >= CLEAR_SCORE and label.result != NO_RESULT and label.result != DRAW:
                counts[CLEAR, board.turn] += 1
                counts[CONTRARY, board.turn] += (label.score > 0) != (label.result == WIN)
                counts[TOTALS, CLEAR_GAMES] += not game_is_clear
                game_is_clear = True

        hashes[sampled] = _position_hash(rows, row)
        sampled += hashes[sampled] <= ceiling
    return longest, sampled


def count(rows: Rows, ceiling: int) -> tuple[Int64Table, int, Int64Array]:
    """For whole games in file order: the counts, the longest chain, and the positions' hashes up to the ceiling."""
    counts, hashes = no_counts(), np.empty(len(rows), np.int64)
    longest, sampled = count_rows(rows, ceiling, counts, hashes)
    return counts, longest, hashes[:sampled].copy()
