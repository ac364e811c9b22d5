"""Running a `where` expression over rows.

One kernel serves every expression, so none needs compiling. It takes the rows a block at a time, and carries out each
step for the whole block in a short loop that the compiler can vectorise. Values are float64, and NaN stands for a
missing one: a label that the position lacks, a division by zero, or anything computed from these.
"""

import functools

import numpy as np

from datapipe.board import measures, record
from datapipe.board.move_fields import MOVE_FIELDS, move_field
from datapipe.board.record import Rows, load_board, load_label
from datapipe.jit.bits import popcount
from datapipe.jit.compile import BoolArray, Float64Array, Float64Table, Int64Table, compile_kernels, inline, kernel
from datapipe.where import syntax

_BLOCK_ROWS = 256  # The rows and the values of a short expression then stay in the first-level cache.

_PIECE_COUNT, _SCORE, _RESULT, _PLY, _CLOCK, _HAS_SCORE, _HAS_RESULT, _HAS_PLY, _WHITE_TO_MOVE, _MATERIAL, _PHASE = map(
    syntax.FIELDS.index,
    (
        *("piece_count", "score", "result", "ply", "halfmove_clock", "has_score", "has_result", "has_ply"),
        *("white_to_move", "material", "phase"),
    ),
)
_FIRST_MOVE_FIELD = syntax.FIELDS.index(MOVE_FIELDS[0])  # The others follow in their order.


@inline
def _field(rows: Rows, row: int, field: int) -> float:
    board, label = load_board(rows, row), load_label(rows, row)
    if field < _PIECE_COUNT:  # The fields begin with the counts of pawns to queens.
        return float(popcount(record.pieces(board, record.PAWN + field)))
    if field == _PIECE_COUNT:
        return float(popcount(record.occupied(board)))
    if field == _SCORE:
        return np.nan if label.score == record.NO_SCORE else float(label.score)
    if field == _RESULT:
        return np.nan if label.result == record.NO_RESULT else float(label.result - record.DRAW)
    if field == _PLY:
        return float(label.ply) if label.flags & record.HAS_PLY else np.nan
    if field == _CLOCK:
        return float(label.clock)
    if field == _HAS_SCORE:
        return _as_number(label.score != record.NO_SCORE)
    if field == _HAS_RESULT:
        return _as_number(label.result != record.NO_RESULT)
    if field == _HAS_PLY:
        return _as_number(label.flags & record.HAS_PLY != 0)
    if field == _WHITE_TO_MOVE:
        return _as_number(board.turn == record.WHITE)
    if field == _MATERIAL:
        return float(measures.material(board))
    if field == _PHASE:
        return float(min(measures.phase(board), 24))
    return float(measures.king_bucket(board, board.turn)[0])


@inline
def _as_number(truth: bool) -> float:
    return 1.0 if truth else 0.0


@inline
def _is_true(value: float) -> bool:
    return abs(value) > 0  # Which NaN is not.


@inline
def _operate(operation: int, left: float, right: float) -> float:
    if operation == syntax.LESS:
        return _as_number(left < right)
    if operation == syntax.AT_MOST:
        return _as_number(left <= right)
    if operation == syntax.EQUAL:
        return _as_number(left == right)
    if operation == syntax.UNEQUAL:
        return _as_number((left < right) | (left > right))  # With !=, NaN would be unequal to everything.
    if operation == syntax.AND:
        return right if _is_true(left) else left
    if operation == syntax.OR:
        return left if _is_true(left) else right
    if operation == syntax.NOT:
        return _as_number(not _is_true(left))
    if operation == syntax.ABS:
        return abs(left)
    if operation == syntax.ADD:
        return left + right
    if operation == syntax.SUBTRACT:
        return left - right
    if operation == syntax.MULTIPLY:
        return left * right
    if np.isnan(left) | np.isnan(right):
        return np.nan
    if operation == syntax.MIN:
        return min(left, right)
    if operation == syntax.MAX:
        return max(left, right)
    if operation == syntax.POWER:
        return np.nan if left == 0 and right < 0 else left**right
    if right == 0:
        return np.nan
    if operation == syntax.DIVIDE:
        return left / right
    return left // right if operation == syntax.FLOOR_DIVIDE else left % right


@inline
def _load_each(rows: Rows, field: int, out: Float64Array) -> None:
    for row in range(len(rows)):
        out[row] = _field(rows, row, field)


@inline
def _operate_on_each(operation: int, left: Float64Array, right: Float64Array, out: Float64Array) -> None:
    for row in range(len(out)):
        out[row] = _operate(operation, left[row], right[row])


@inline
def _load(rows: Rows, field: int, out: Float64Array) -> None:
    """Naming a common field as a constant gives it a loop of its own, with no branch inside."""
    if field == _SCORE:
        _load_each(rows, _SCORE, out)
    elif field == _PIECE_COUNT:
        _load_each(rows, _PIECE_COUNT, out)
    elif field == _PLY:
        _load_each(rows, _PLY, out)
    elif field >= _FIRST_MOVE_FIELD:
        for row in range(len(rows)):
            out[row] = move_field(load_board(rows, row), load_label(rows, row).move, field - _FIRST_MOVE_FIELD)
    else:
        _load_each(rows, field, out)


@inline
def _run_step(operation: int, left: Float64Array, right: Float64Array, out: Float64Array) -> None:
    """As in `_load`, the common operations get loops of their own."""
    if operation == syntax.LESS:
        _operate_on_each(syntax.LESS, left, right, out)
    elif operation == syntax.AT_MOST:
        _operate_on_each(syntax.AT_MOST, left, right, out)
    elif operation == syntax.EQUAL:
        _operate_on_each(syntax.EQUAL, left, right, out)
    elif operation == syntax.AND:
        _operate_on_each(syntax.AND, left, right, out)
    elif operation == syntax.OR:
        _operate_on_each(syntax.OR, left, right, out)
    elif operation == syntax.ABS:
        _operate_on_each(syntax.ABS, left, right, out)
    else:
        _operate_on_each(operation, left, right, out)


@kernel
def _evaluate(rows: Rows, steps: Int64Table, values: Float64Table, keep: BoolArray) -> None:
    """`values` has a line for each step, and the lines of numbers are already filled."""
    for start in range(0, len(rows), _BLOCK_ROWS):
        block, kept = rows[start : start + _BLOCK_ROWS], keep[start : start + _BLOCK_ROWS]
        for step in range(len(steps)):
            operation, out = steps[step, 0], values[step][: len(block)]
            if operation == syntax.FIELD:
                _load(block, steps[step, 1], out)
            elif operation != syntax.NUMBER:
                _run_step(operation, values[steps[step, 1]], values[steps[step, 2]], out)
        verdicts = values[len(steps) - 1]
        for row in range(len(block)):
            kept[row] = _is_true(verdicts[row])


class Where:
    """A function from rows to a mask of those that every expression keeps. Any thread may call it."""

    def __init__(self, *texts: str) -> None:
        steps = syntax.parse(*texts)
        self._steps = np.array([(step.operation, step.left, step.right) for step in steps], np.int64)
        self._values = np.repeat([[step.value] for step in steps], _BLOCK_ROWS, axis=1)

    def __call__(self, rows: Rows) -> BoolArray:
        keep = np.empty(len(rows), np.bool_)
        _evaluate(np.ascontiguousarray(rows), self._steps, self._values.copy(), keep)
        return keep


@functools.lru_cache(maxsize=256)
def where_filter(*texts: str | None) -> Where | None:
    """The filter for those of the options that are set, or None if none is. Call it before starting workers."""
    given = [text for text in texts if syntax.checked_where(text) and text]
    if not given:
        return None
    compile_kernels(_evaluate)
    return Where(*given)
