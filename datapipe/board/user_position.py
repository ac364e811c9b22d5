"""One position, as users' own Numba functions see it."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, overload_attribute

from datapipe.board import record
from datapipe.board.measures import material
from datapipe.board.move_fields import MOVE_FIELDS, SEE, move_field
from datapipe.board.record import Board, Rows, load_board, load_label, occupied, pieces, pieces_of
from datapipe.jit.bits import popcount
from datapipe.jit.compile import inline, signature


class Position(NamedTuple):
    """What a rule or a feature set is given. Bitboards are int64, with bit 0 for a1 and the sign bit for h8.

    In compiled code it also has the `MOVE_FIELDS`, which are worked out only where a function names them. Without a
    move `see` is NaN, and the questions about the move give False, since NaN would count as true.
    """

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
    packed_move: int


@inline
def load_position(rows: Rows, row: int) -> Position:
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
        label.move,
    )


@inline
def _move_field_of(position: Position, field: int) -> float:
    low = position.pawns | position.bishops | position.queens
    middle = position.knights | position.bishops | position.kings
    high = position.rooks | position.queens | position.kings
    turn = record.WHITE if position.white_to_move else record.BLACK
    return move_field(Board(low, middle, high, position.black, turn, 0, 0), position.packed_move, field)


_POSITION_TYPE = types.BaseTuple.from_types(signature(Position), Position)


@infer_getattr
class _StoredFields(AttributeTemplate):
    """Once a type has attributes of its own, Numba no longer looks among those of named tuples."""

    key = _POSITION_TYPE

    def generic_resolve(self, position: Any, name: str) -> Any:
        return dict(zip(Position._fields, position, strict=True)).get(name)


def _add_attribute(field: int) -> None:
    @overload_attribute(_POSITION_TYPE, MOVE_FIELDS[field], strict=False)
    def attribute(position: Any) -> Any:
        if field == SEE:
            return lambda position: _move_field_of(position, field)
        return lambda position: _move_field_of(position, field) == 1


for _field in range(len(MOVE_FIELDS)):
    _add_attribute(_field)
