"""Integer vectors as a Numba type, with Python's operators. LLVM lowers them to whatever the processor has.

A plain integer beside a vector stands for that value in every lane. Comparing gives a mask: a vector of single bits.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from datapipe.jit.cpu import VECTOR_BITS

LANES = 16
"""Positions that are worked on at once. The order of a stream's rows depends on it, so no machine may change it."""
GROUP = VECTOR_BITS // 64
"""The int64s in one register. A long calculation takes so many lanes at a time, since more would not fit."""
HALVES = 2 * GROUP
"""The same for lanes of 32 bits."""


class Vector(types.Type):
    def __init__(self, bits: int, count: int) -> None:
        self.bits, self.count = bits, count
        self.llvm = ir.VectorType(ir.IntType(bits), count)
        super().__init__(f"Vector(i{bits}x{count})")


class Mask(Vector):
    """What comparing two vectors gives. It remembers their type, which a choice between two numbers then has."""

    def __init__(self, compared: Vector) -> None:
        super().__init__(1, compared.count)
        self.compared, self.name = compared, f"Mask({compared})"


@register_model(Mask)
@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


WORDS = Vector(64, LANES)


def common_type(*operands: Any) -> Any:
    """The type that a mix of vectors and integers is brought to."""
    return next((operand for operand in operands if isinstance(operand, Vector)), types.int64)


def splat(builder: Any, value: Any, vector: Any) -> Any:
    first = builder.insert_element(ir.Constant(vector, ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), vector.count), None))


def coerce(context: Any, builder: Any, values: Sequence[Any], given: Sequence[Any], wanted: Any) -> list[Any]:
    """Bring each value to the wanted type, which is int64 or a vector."""
    result = []
    for value, kind in zip(values, given, strict=True):
        if kind != wanted:
            value = context.cast(builder, value, kind, types.int64)
            if isinstance(wanted, Vector):
                value = splat(builder, builder.trunc(value, wanted.llvm.element), wanted.llvm)
        result.append(value)
    return result


def constant(like: Any, value: int) -> Any:
    return ir.Constant(like.type, [value] * like.type.count if isinstance(like.type, ir.VectorType) else value)


def call_llvm(builder: Any, name: str, *arguments: Any) -> Any:
    """Call one of LLVM's functions that return the type of their first argument."""
    kind = arguments[0].type
    suffix = f"v{kind.count}{kind.element}" if isinstance(kind, ir.VectorType) else str(kind)
    declared = ir.FunctionType(kind, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, f"llvm.{name}.{suffix}"), arguments)


def shift_count(builder: Any, count: Any) -> Any:
    """Counts wrap at the word's width. LLVM leaves larger ones undefined, and idle lanes hold anything."""
    return builder.and_(count, constant(count, getattr(count.type, "element", count.type).width - 1))


def _define(function: Any, emit: Callable[..., Any], *, arity: int = 2, compares: bool = False) -> None:
    class Template(AbstractTemplate):
        def generic(self, args: Any, kws: Any) -> Any:
            kind = common_type(*args)
            if isinstance(kind, Vector) and all(a == kind or isinstance(a, types.Integer) for a in args):
                return (Mask(kind) if compares else kind)(*map(types.unliteral, args))
            return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *coerce(context, builder, values, signature.args, common_type(*signature.args)))

    infer_global(function)(Template)
    mixes = [(Vector,)] if arity == 1 else [(Vector, Vector), (Vector, types.Integer), (types.Integer, Vector)]
    for operands in mixes:
        lower_builtin(function, *operands)(lower)


def _define_comparison(function: Any, symbol: str) -> None:
    _define(function, lambda builder, left, right: builder.icmp_signed(symbol, left, right), compares=True)


for _name, _emit in {
    "add": ir.IRBuilder.add,
    "sub": ir.IRBuilder.sub,
    "mul": ir.IRBuilder.mul,
    "and": ir.IRBuilder.and_,
    "or": ir.IRBuilder.or_,
    "xor": ir.IRBuilder.xor,
    "lshift": lambda builder, value, count: builder.shl(value, shift_count(builder, count)),
    "rshift": lambda builder, value, count: builder.ashr(value, shift_count(builder, count)),
}.items():
    _define(getattr(operator, f"__{_name}__"), _emit)
    _define(getattr(operator, f"__i{_name}__"), _emit)
for _name, _symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    _define_comparison(getattr(operator, _name), _symbol)
_define(operator.invert, lambda builder, value: builder.xor(value, constant(value, -1)), arity=1)
_define(operator.neg, lambda builder, value: builder.sub(constant(value, 0), value), arity=1)


@intrinsic
def where(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes if condition else no` without a branch; lane by lane when the condition is a mask."""
    kind = types.boolean if yes == no == types.boolean else common_type(yes, no)
    if isinstance(condition, Mask) and not isinstance(kind, Vector):
        kind = condition.compared

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        test = values[0] if isinstance(condition, Vector) else context.is_true(builder, condition, values[0])
        return builder.select(test, *coerce(context, builder, values[1:], (yes, no), kind))

    return kind(condition, yes, no), emit


@intrinsic
def lane_bits(_: Any, mask: Any) -> Any:
    """A mask as an integer, bit n for lane n."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), ir.IntType(64))

    return types.int64(mask), emit


@intrinsic
def spread_bits(_: Any, bits: Any, value: Any) -> Any:
    """32 lanes of 8 bits: `value` in lane n where bit n of `bits` is set, and 0 elsewhere."""
    kind = Vector(8, 32)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        mask = builder.bitcast(builder.trunc(values[0], ir.IntType(32)), Vector(1, 32).llvm)
        (filled,) = coerce(context, builder, values[1:], (types.int64,), kind)
        return builder.select(mask, filled, constant(filled, 0))

    return kind(types.int64, types.int64), emit


@intrinsic
def widen(_: Any, vector: Any) -> Any:
    """The same signed numbers in lanes twice as wide."""
    kind = Vector(2 * vector.bits, vector.count)
    return kind(vector), lambda context, builder, signature, values: builder.sext(values[0], kind.llvm)
