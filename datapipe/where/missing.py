"""Whether a `where` expression can be true of any position that lacks some labels. It follows from the text alone."""

from collections.abc import Collection

from datapipe.where import syntax

LABEL_FIELDS = {
    "score": ("score",),
    "result": ("result",),
    "ply": ("ply",),
    "move": ("is_capture", "is_promotion", "is_en_passant", "is_castling", "see"),
}
"""For each label, the fields that have no value without it. Each label also has a field such as `has_ply`."""

# Each step gets the set of the kinds of value that it can have.
_Kinds = frozenset[str]
_MISSING, _ZERO, _TRUE = frozenset({"missing"}), frozenset({"zero"}), frozenset({"true"})
_ANY, _NONE = _MISSING | _ZERO | _TRUE, frozenset[str]()


def _of_field(name: str, lacking: Collection[str]) -> _Kinds:
    if any(name in LABEL_FIELDS[label] for label in lacking):
        return _MISSING
    return _ZERO if any(name == f"has_{label}" for label in lacking) else _ANY


def _of_operation(operation: int, left: _Kinds, right: _Kinds) -> _Kinds:
    can_hold, can_fail = left & _TRUE, left - _TRUE
    if operation == syntax.NOT:
        return (_ZERO if can_hold else _NONE) | (_TRUE if can_fail else _NONE)
    if operation == syntax.AND:
        return can_fail | (right if can_hold else _NONE)
    if operation == syntax.OR:
        return can_hold | (right if can_fail else _NONE)
    if operation == syntax.ABS:
        return left
    if _MISSING not in (left, right):
        return _ANY
    return _ZERO if operation in (syntax.LESS, syntax.AT_MOST, syntax.EQUAL, syntax.UNEQUAL) else _MISSING


def is_never_true(expression: str, lacking: Collection[str]) -> bool:
    kinds: list[_Kinds] = []
    for step in syntax.parse(expression):
        if step.operation == syntax.NUMBER:
            kinds.append(_ANY)
        elif step.operation == syntax.FIELD:
            kinds.append(_of_field(syntax.FIELDS[step.left], lacking))
        else:
            kinds.append(_of_operation(step.operation, kinds[step.left], kinds[step.right]))
    return not kinds[-1] & _TRUE
