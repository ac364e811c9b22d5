"""The language of `where`: its text is parsed into a list of steps, and is never run as Python.

This module needs neither NumPy nor Numba, so options can check an expression without waiting for them.
"""

import ast
import functools
import re
import sys
from typing import Any, NamedTuple

from datapipe import checks

MAX_CHARACTERS = 2000
MAX_PARTS = 300
"""Names, numbers and operations."""

FIELDS = (
    *("pawn_count", "knight_count", "bishop_count", "rook_count", "queen_count", "piece_count"),
    *("score", "result", "ply", "halfmove_clock", "has_score", "has_result", "has_ply"),
    *("white_to_move", "material", "phase", "king_bucket"),
    *("has_move", "in_check", "is_capture", "is_promotion", "is_en_passant", "is_castling", "see"),
)

NUMBER, FIELD, ABS, NOT, ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MODULO, POWER = range(11)
MIN, MAX, LESS, AT_MOST, EQUAL, UNEQUAL, AND, OR = range(11, 19)

_ARITHMETIC = {
    ast.Add: ADD,
    ast.Sub: SUBTRACT,
    ast.Mult: MULTIPLY,
    ast.Div: DIVIDE,
    ast.FloorDiv: FLOOR_DIVIDE,
    ast.Mod: MODULO,
    ast.Pow: POWER,
}
_COMPARISONS = {ast.Lt: LESS, ast.LtE: AT_MOST, ast.Eq: EQUAL, ast.NotEq: UNEQUAL}
_REVERSED_COMPARISONS = {ast.Gt: LESS, ast.GtE: AT_MOST}
_ALLOWED = "only fields, numbers, + - * / // % **, < <= == != >= >, and, or, not, abs, min and max are allowed"


class Step(NamedTuple):
    """One operation. `left` and `right` are the numbers of earlier steps, whose values it takes."""

    operation: int
    left: int = 0  # For a FIELD, its index in FIELDS.
    right: int = 0
    value: float = 0.0  # Of a NUMBER.


class _Translator:
    def __init__(self, text: str, steps: dict[Step, int]) -> None:
        """`steps` holds the steps so far with their numbers, so that one which is needed twice is made once."""
        self._text = text = re.sub(r"\s", " ", text)  # So that an expression may run over several lines.
        self._indent = len(text) - len(text.lstrip())
        self._steps = steps

    def refusal(self, index: int, cause: str) -> ValueError:
        shown = self._text[max(index - 40, 0) : index + 40].strip()
        return ValueError(f"where, at column {index + 1} of {shown!r}: {cause}")

    def _refuse(self, node: ast.expr, cause: str) -> ValueError:
        return self.refusal(self._indent + node.col_offset, cause)

    def parse(self) -> ast.expr:
        if stray := re.search(r"[^ -~]|#", self._text):
            raise self.refusal(stray.start(), f"{stray.group()!r} cannot be used; {_ALLOWED}")
        too_large = ValueError(f"where is past the limit of {MAX_PARTS} names, numbers and operations")
        try:
            tree = ast.parse(self._text.strip(), mode="eval").body
        except SyntaxError as error:
            index = self._indent + error.offset - 1 if error.offset else len(self._text.rstrip())
            raise self.refusal(index, error.msg) from None
        except (RecursionError, MemoryError):  # How Python's parser refuses deep nesting.
            raise too_large from None
        if sum(isinstance(node, ast.expr) for node in ast.walk(tree)) > MAX_PARTS:
            raise too_large
        return tree

    def _add(self, operation: int, left: int = 0, right: int = 0, value: float = 0.0) -> int:
        return self._steps.setdefault(Step(operation, left, right, value), len(self._steps))

    def _fold(self, operation: int, operands: list[int]) -> int:
        return functools.reduce(functools.partial(self._add, operation), operands)

    def translate(self, node: ast.expr) -> int:
        """Add the steps that compute the node, and return the number of the last."""
        match node:
            case ast.Constant(value=int() | float() as number):
                if number > sys.float_info.max:
                    raise self._refuse(node, "the number is too large")
                return self._add(NUMBER, value=float(number))
            case ast.Name(id=name):
                if name not in FIELDS:
                    known = f"{checks.suggestion(name, FIELDS)}; the fields are {', '.join(FIELDS)}"
                    raise self._refuse(node, f"there is no field {name!r}{known}")
                return self._add(FIELD, FIELDS.index(name))
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return self.translate(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return self._add(SUBTRACT, self._add(NUMBER, value=0.0), self.translate(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return self._add(NOT, self.translate(operand))
            case ast.BinOp(op=operator) if type(operator) in _ARITHMETIC:
                return self._add(_ARITHMETIC[type(operator)], self.translate(node.left), self.translate(node.right))
            case ast.BoolOp(op=operator, values=operands):
                return self._fold(AND if isinstance(operator, ast.And) else OR, list(map(self.translate, operands)))
            case ast.Compare(ops=operators) if all(
                type(operator) in _COMPARISONS | _REVERSED_COMPARISONS for operator in operators
            ):
                sides = list(map(self.translate, [node.left, *node.comparators]))
                return self._fold(AND, list(map(self._compare, operators, sides, sides[1:])))
            case ast.Call(func=ast.Name(id="abs"), args=arguments, keywords=[]):
                if len(arguments) != 1:
                    raise self._refuse(node, "abs takes one value")
                return self._add(ABS, self.translate(arguments[0]))
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=arguments, keywords=[]):
                if len(arguments) < 2:
                    raise self._refuse(node, f"{name} takes two or more values")
                return self._fold(MIN if name == "min" else MAX, list(map(self.translate, arguments)))
        part = self._text.strip()[node.col_offset : node.end_col_offset]
        raise self._refuse(node, f"{part[:60]!r} cannot be used; {_ALLOWED}")

    def _compare(self, operator: ast.cmpop, left: int, right: int) -> int:
        if type(operator) in _COMPARISONS:
            return self._add(_COMPARISONS[type(operator)], left, right)
        return self._add(_REVERSED_COMPARISONS[type(operator)], right, left)


def parse(*texts: str) -> list[Step]:
    """The steps of the expressions, in order. The last step says whether all of them are true."""
    steps: dict[Step, int] = {}
    values = []
    for text in texts:
        if len(text) > MAX_CHARACTERS:
            raise ValueError(f"where has {len(text):,} characters, which is past the limit of {MAX_CHARACTERS:,}")
        translator = _Translator(text, steps)
        values.append(translator.translate(translator.parse()))
    found = list(steps)
    verdict = values[0]
    for value in values[1:]:
        found.append(Step(AND, verdict, value))
        verdict = len(found) - 1
    return found


def where_identity(text: str | None) -> str | None:
    """What a stream's state remembers of an expression: the text with its spaces and brackets in one style."""
    return ast.unparse(_Translator(text, {}).parse()) if text and not text.isspace() else None


def checked_where(text: Any) -> str | None:
    """An option's expression, or None if there is none or it is blank."""
    if text is not None and not isinstance(text, str):
        raise TypeError(f"where must be an expression in a string, such as 'abs(score) < 2000', not {text!r}")
    if not text or text.isspace():
        return None
    parse(text)
    return text
