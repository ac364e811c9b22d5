"""One game, from its opening to an ending by the rules. Nothing is adjudicated."""

from typing import NamedTuple

import numpy as np

from datapipe.board.attacks import in_check
from datapipe.board.generation import MAX_MOVES, legal_moves
from datapipe.board.legality import play
from datapipe.board.order import mark_order
from datapipe.board.record import (
    DRAW,
    HAS_PLY,
    LABEL_WORD,
    LOSS,
    NO_MOVE,
    NO_RESULT,
    NO_SCORE,
    WHITE,
    Label,
    Rows,
    empty_rows,
    fields,
    load_board,
    load_label,
    other_result,
    pack_label,
    set_flags,
    store_row,
)
from datapipe.jit.bits import mix, shr
from datapipe.jit.compile import Int64Array, compile_kernels, kernel, routine
from datapipe.jobs.play.accumulators import SearchWeights
from datapipe.jobs.play.draws import FIFTY_MOVES, lacks_material, repetitions
from datapipe.jobs.play.search import MAX_HEIGHT, SearchMemory, append_position, search, workspace
from datapipe.runtime.pool import give_up_if_stopped

ENDINGS = ("checkmate", "insufficient material", "stalemate", "fifty moves", "threefold repetition")
_CHECKMATE, _MATERIAL, _STALEMATE, _FIFTY_MOVES, _REPETITION = range(len(ENDINGS))
_UNFINISHED = -1
_LONGEST_GAME = (96 + 30 + 1) * FIFTY_MOVES  # Pawn moves and captures each reset the clock.
_NODES_PER_CALL = 1 << 20  # Between calls, an interrupt can stop the game.


class Opening(NamedTuple):
    start: Rows
    """One row."""
    random_plies: int
    """Moves that are drawn by `seed` before the networks take over."""
    seed: int


class Player(NamedTuple):
    weights: SearchWeights
    work: SearchMemory


class Game(NamedTuple):
    rows: Rows
    """A row for each move, with its score and the result."""
    ending: str
    white_points: float
    nodes: int


@routine
def _ending(line: Rows, row: int, move_count: int) -> int:
    board, clock = load_board(line, row), load_label(line, row).clock
    if move_count == 0 and in_check(board, board.turn):
        return _CHECKMATE
    if lacks_material(board):
        return _MATERIAL
    if move_count == 0:
        return _STALEMATE
    if clock >= FIFTY_MOVES:
        return _FIFTY_MOVES
    return _REPETITION if repetitions(line, row, clock) >= 2 else _UNFINISHED


@kernel
def _play_on(
    white: Player, black: Player, opening: Opening, limit: int, line: Rows, row: int, moves: Int64Array
) -> tuple[int, int, int]:
    """Play from a row of the game. Return the row reached, the ending and the nodes visited."""
    if row == 0:
        label = load_label(opening.start, 0)
        board = load_board(opening.start, 0)
        ply = label.ply if label.flags & HAS_PLY else board.turn
        store_row(line, 0, board, Label(NO_SCORE, NO_MOVE, ply, label.clock, NO_RESULT, HAS_PLY, 0))
    total = 0
    while True:
        board, label = load_board(line, row), load_label(line, row)
        count = legal_moves(board, moves)
        ending = _ending(line, row, count)
        if ending != _UNFINISHED:
            break
        if total >= _NODES_PER_CALL:
            return row, ending, total
        move, score = NO_MOVE, NO_SCORE
        if row >= opening.random_plies:
            player = white if board.turn == WHITE else black
            move, score, nodes = search(player.weights, player.work, line, row, limit)
            total += nodes
        if move == NO_MOVE:
            move = moves[shr(mix(mix(opening.seed) + row), 1) % count]
        line[row, LABEL_WORD] = pack_label(Label(score, move, label.ply, label.clock, NO_RESULT, 0, 0))
        append_position(line, row, move, play(board, move))
        row += 1
    result = LOSS if ending == _CHECKMATE else DRAW
    for earlier in range(row, -1, -1):
        set_flags(line, earlier, result << 1)
        result = other_result(result)
    return row, ending, total


@kernel
def _find_unfinished(rows: Rows, moves: Int64Array, unfinished: Int64Array) -> None:
    for row in range(len(rows)):
        unfinished[row] = _ending(rows[row : row + 1], 0, legal_moves(load_board(rows, row), moves)) == _UNFINISHED


def playable(rows: Rows) -> Rows:
    """The positions in which the game is not already over."""
    unfinished = np.empty(len(rows), np.int64)
    _find_unfinished(rows, np.empty(MAX_MOVES, np.int64), unfinished)
    return rows[unfinished != 0]


def compile_game() -> None:
    """Call this before worker threads play."""
    compile_kernels(_play_on, mark_order)


def play_game(white: SearchWeights, black: SearchWeights, opening: Opening, nodes: int) -> Game:
    players = Player(white, workspace(white)), Player(black, workspace(black))
    line, moves = empty_rows(_LONGEST_GAME + MAX_HEIGHT + 1), np.empty(MAX_MOVES, np.int64)
    length, ending, total = 0, _UNFINISHED, 0
    while ending == _UNFINISHED:
        give_up_if_stopped()
        length, ending, visited = _play_on(*players, opening, nodes, line, length, moves)
        total += visited
    rows = line[:length].copy()
    mark_order(rows, True)
    black_is_to_move = int(fields(line)["flags"][length]) & 1
    return Game(rows, ENDINGS[ending], float(black_is_to_move) if ending == _CHECKMATE else 0.5, total)
