"""Alpha-beta with iterative deepening and quiescence. It has no pruning that is tuned to any network.

The search keeps a stack of frames in place of recursion, which Numba cannot cache. `line` holds the game's rows up to
the root, and the search writes the positions that it visits after them.
"""

from typing import Annotated, Any, NamedTuple, TypeAlias

import numba
import numpy as np
from numpy.typing import NDArray

from datapipe.board.attacks import in_check
from datapipe.board.generation import ALL_SQUARES, MAX_MOVES, candidate_moves
from datapipe.board.legality import settled
from datapipe.board.moves import (
    EN_PASSANT,
    PROMOTION,
    destination_of,
    is_capture,
    kind_of,
    next_clock,
    origin_of,
    promotion_of,
    shift_pieces,
)
from datapipe.board.record import (
    HAS_PLY,
    KING,
    MAX_PLY,
    NO_MOVE,
    NO_RESULT,
    NO_SCORE,
    Board,
    Label,
    Rows,
    load_board,
    load_label,
    occupied,
    store_row,
    type_at,
)
from datapipe.jit.bits import mix
from datapipe.jit.compile import Int32Array, Int32Table, Int64Array, Int64Table, inline, routine
from datapipe.jit.vectors import where
from datapipe.jobs.play.accumulators import SearchWeights, refresh, static_score, update
from datapipe.jobs.play.draws import FIFTY_MOVES, lacks_material, repetitions

MATE = 32000  # Less the plies to it.
MAX_HEIGHT = 64  # Plies from the root.
_MAX_STATIC_SCORE = 30000
_INFINITY = MATE + 1
_UNDECIDED = MATE + 2  # The node's moves are still to be searched.
_FIRST_DEPTH_NODES = 100_000  # Depth 1 may pass a lower limit, so that every move gets a look.
_ANY_CAPTURE_PLIES = 4  # Later in quiescence only recaptures count, or a poor network would use all its nodes there.
_REMEMBERED = 1 << 12
_MOVE_BITS = 16  # A listed move has its priority above these.
_FIRST, _TACTICAL = 1 << 45, 1 << 44  # Priorities above any history count.

_FRAME = np.dtype([(name, np.int64) for name in ("alpha", "beta", "best", "best_move", "move", "untried", "slot")])
Frames: TypeAlias = Annotated[NDArray[Any], numba.from_dtype(_FRAME)[::1]]


class SearchMemory(NamedTuple):
    frames: Frames
    moves: Int64Table
    accumulators: Int32Table
    best_moves: Int32Array
    """By a hash of the position. They only order moves, so a collision does no harm."""
    history: Int64Array
    """How much each quiet move has cut off, by mover, piece and destination."""


def workspace(weights: SearchWeights) -> SearchMemory:
    return SearchMemory(
        np.zeros(MAX_HEIGHT + 1, _FRAME),
        np.empty((MAX_HEIGHT + 1, MAX_MOVES), np.int64),
        np.empty((2 * MAX_HEIGHT + 2, len(weights.feature_bias)), np.int32),
        np.empty(_REMEMBERED, np.int32),
        np.empty(2 * 8 * 64, np.int64),
    )


@inline
def append_position(line: Rows, row: int, move: int, after: Board) -> None:
    """Write the position that a move from `row` leads to into the next row."""
    label = load_label(line, row)
    clock = next_clock(load_board(line, row), move, label.clock)
    store_row(line, row + 1, after, Label(NO_SCORE, NO_MOVE, min(label.ply + 1, MAX_PLY), clock, NO_RESULT, HAS_PLY, 0))


@inline
def _history_index(board: Board, move: int) -> int:
    return 512 * board.turn + 64 * type_at(board, origin_of(move)) + destination_of(move)


@inline
def _priority(work: SearchMemory, board: Board, move: int) -> int:
    """Captures go by the most valuable victim and then the least valuable attacker, and quiet moves by history."""
    gain = type_at(board, destination_of(move)) if is_capture(board, move) else int(kind_of(move) == EN_PASSANT)
    gain += promotion_of(move) + 1 if kind_of(move) == PROMOTION else 0
    if gain:
        return _TACTICAL + 8 * gain + KING - type_at(board, origin_of(move))
    return work.history[_history_index(board, move)]


@inline
def _open_node(weights: SearchWeights, work: SearchMemory, line: Rows, row: int, height: int, depth: int) -> int:
    """The node's score if it needs no search. Otherwise list its moves: past `depth`, only the tactical ones."""
    frame, board, clock = work.frames[height], load_board(line, row), load_label(line, row).clock
    checked = in_check(board, board.turn)
    if height and (lacks_material(board) or repetitions(line, row, clock) or (clock >= FIFTY_MOVES and not checked)):
        return 0
    frame.best, frame.best_move = -_INFINITY, NO_MOVE
    full_width = height < MAX_HEIGHT and (height < depth or checked)
    if not full_width:
        score = static_score(weights, board, work.accumulators, height)
        frame.best = max(-_MAX_STATIC_SCORE, min(score, _MAX_STATIC_SCORE))
        if frame.best >= frame.beta or height == MAX_HEIGHT:
            return frame.best
        frame.alpha = max(frame.alpha, frame.best)
    frame.slot = mix(board.low + mix(board.middle + mix(board.high + mix(board.black + board.turn)))) % _REMEMBERED
    moves = work.moves[height]
    wanted = ALL_SQUARES if full_width else occupied(board)
    if not full_width and height >= depth + _ANY_CAPTURE_PLIES:
        wanted = 1 << destination_of(work.frames[height - 1].move)
    frame.untried = candidate_moves(board, wanted, moves)
    first = work.best_moves[frame.slot]
    for index in range(frame.untried):
        moves[index] |= (_FIRST if moves[index] == first else _priority(work, board, moves[index])) << _MOVE_BITS
    return _UNDECIDED


@inline
def _take_move(work: SearchMemory, height: int) -> int:
    """Remove the untried move with the highest priority from the node's list."""
    frame, moves = work.frames[height], work.moves[height]
    chosen, highest = 0, moves[0]
    for index in range(1, frame.untried):
        chosen, highest = where(moves[index] > highest, index, chosen), max(moves[index], highest)
    frame.untried -= 1
    moves[chosen] = moves[frame.untried]
    return highest & (1 << _MOVE_BITS) - 1


@inline
def _record_score(work: SearchMemory, board: Board, height: int, depth: int, score: int) -> None:
    """Give a node the score of the move that it has just tried."""
    frame = work.frames[height]
    if score > frame.best:
        frame.best, frame.best_move = score, frame.move
    if score > frame.alpha:
        frame.alpha, work.best_moves[frame.slot] = score, frame.move
    if score >= frame.beta:
        frame.untried = 0
        if height < depth and not is_capture(board, frame.move):
            work.history[_history_index(board, frame.move)] += (depth - height) * (depth - height)


@routine
def _alpha_beta(weights: SearchWeights, work: SearchMemory, line: Rows, root: int, depth: int, limit: int) -> int:
    """Leave the best of the root's fully searched moves in its frame, and return the nodes visited."""
    frames, height, nodes = work.frames, 0, 0
    frames[0].alpha, frames[0].beta = -_INFINITY, _INFINITY
    while True:
        score = _open_node(weights, work, line, root + height, height, depth)
        while True:  # Pass scores towards the root until some node has a legal move left.
            if score != _UNDECIDED:
                if height == 0:
                    return nodes
                height -= 1
                _record_score(work, load_board(line, root + height), height, depth, -score)
            frame, board, score = frames[height], load_board(line, root + height), _UNDECIDED
            if frame.untried:
                frame.move = _take_move(work, height)
                after = shift_pieces(board, frame.move)
                if not in_check(after, board.turn):
                    break
            elif frame.best > -_INFINITY:
                score = frame.best
            else:
                score = height - MATE if in_check(board, board.turn) else 0
        if nodes >= limit:
            return nodes
        append_position(line, root + height, frame.move, settled(after))
        nodes, height = nodes + 1, height + 1
        update(weights, board, after, work.accumulators, height)
        frames[height].alpha, frames[height].beta = -frame.beta, -frame.alpha


@routine
def search(weights: SearchWeights, work: SearchMemory, line: Rows, root: int, limit: int) -> tuple[int, int, int]:
    """The best move, its score for the mover, and the nodes visited. Nothing is kept from an earlier search.

    There is no move if the limit was reached before any had a score.
    """
    work.best_moves[:] = NO_MOVE
    work.history[:] = 0
    for colour in range(2):
        refresh(weights, load_board(line, root), colour, work.accumulators[colour])
    frame, move, score, nodes = work.frames[0], NO_MOVE, NO_SCORE, 0
    for depth in range(1, MAX_HEIGHT):
        nodes += _alpha_beta(weights, work, line, root, depth, limit - nodes if move else _FIRST_DEPTH_NODES)
        if frame.best_move != NO_MOVE:  # The earlier best was searched first, so an unfinished depth counts too.
            move, score = frame.best_move, frame.best
        if move == NO_MOVE or nodes >= limit or abs(score) >= MATE - depth:
            break
        work.best_moves[frame.slot] = move
    return move, score, nodes
