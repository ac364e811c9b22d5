"""Users' own skip rules."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba.extending import is_jitted
from numpy.typing import NDArray

from datapipe.board import record
from datapipe.board.measures import material
from datapipe.board.positions import Positions
from datapipe.board.record import Rows, load_board, load_label, occupied, pieces, pieces_of
from datapipe.jit.bits import popcount
from datapipe.jit.compile import inline

Mask = NDArray[np.bool_]


class Position(NamedTuple):
    """What a Numba rule is given. Bitboards are int64, with bit 0 for a1 and the sign bit for h8."""

    score: float  # For the mover; NaN where there is none.
    result: float
    ply: int  # -1 where there is none.
    halfmove_clock: int
    piece_count: int
    material: int
    white_to_move: bool
    white: int
    black: int
    pawns: int
    knights: int
    bishops: int
    rooks: int
    queens: int
    kings: int


@inline
def _position(rows: Rows, row: int) -> Position:
    board, label = load_board(rows, row), load_label(rows, row)
    return Position(
        np.nan if label.score == record.NO_SCORE else float(label.score),
        np.nan if label.result == record.NO_RESULT else float(label.result - record.DRAW),
        label.ply if label.flags & record.HAS_PLY else -1,
        label.clock,
        popcount(occupied(board)),
        material(board),
        board.turn == record.WHITE,
        pieces_of(board, record.WHITE),
        board.black,
        pieces(board, record.PAWN),
        pieces(board, record.KNIGHT),
        pieces(board, record.BISHOP),
        pieces(board, record.ROOK),
        pieces(board, record.QUEEN),
        pieces(board, record.KING),
    )


@functools.lru_cache(maxsize=32)
def _looped(rule: Callable[[Position], bool]) -> Callable[[Rows], Mask]:
    @numba.njit(nogil=True)
    def judge_each(rows: Rows) -> Mask:
        dropped = np.empty(len(rows), np.bool_)
        for row in range(len(rows)):
            dropped[row] = rule(_position(rows, row))
        return dropped

    judge_each(record.empty_rows(0))  # Compiles it here, and not on a worker.
    return judge_each


def call_on_block(function: Callable[[Positions], Any], rows: Rows, what: str) -> NDArray[Any]:
    """A user's function's value for each row."""
    values = np.asarray(function(Positions(rows)))
    if values.shape != (len(rows),):
        raise ValueError(f"{what} must give a value for each of {len(rows)} positions, but gave shape {values.shape}")
    return values


def own_rule(name: str, rule: Callable[..., Any]) -> Callable[[Rows], Mask]:
    """The rule as a function from rows to those that it drops."""
    if is_jitted(rule):
        return _looped(rule)

    def judge_block(rows: Rows) -> Mask:
        dropped = call_on_block(rule, rows, f"the rule {name!r}")
        if dropped.dtype != np.bool_:
            raise TypeError(f"the rule {name!r} must give True for each position to drop, but gave {dropped.dtype}")
        return dropped

    return judge_block


def identity(function: Callable[..., Any]) -> str:
    """What a stream's state remembers of a user's function: its `identity` if it has one, or else its name."""
    function = getattr(function, "func", function)  # A functools.partial has no name.
    return str(getattr(function, "identity", None) or getattr(function, "__name__", type(function).__name__))
