"""Bit operations on words: int64s, or vectors of them. Bitboards are int64 everywhere, so `>>` is seldom right."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from datapipe.jit.compile import Word, inline, signed
from datapipe.jit.cpu import FAST_PEXT
from datapipe.jit.vectors import call_llvm, coerce, common_type, constant, shift_count

_DEFINED_AT_ZERO = ir.IntType(1)(0)


def _operation(emit: Callable[..., Any], *operands: Any) -> Any:
    kind = common_type(*operands)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *coerce(context, builder, values, operands, kind))

    return kind(*operands), lower


@intrinsic
def shr(_: Any, word: Any, count: Any) -> Any:
    """Shift right, filling with zeros."""
    return _operation(lambda builder, x, n: builder.lshr(x, shift_count(builder, n)), word, count)


@intrinsic
def rotate_left(_: Any, word: Any, count: Any) -> Any:
    return _operation(lambda builder, x, n: call_llvm(builder, "fshl", x, x, n), word, count)


@intrinsic
def popcount(_: Any, word: Any) -> Any:
    return _operation(lambda builder, x: call_llvm(builder, "ctpop", x), word)


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The number of the lowest set bit; 64 when there is none."""
    return _operation(lambda builder, x: call_llvm(builder, "cttz", x, _DEFINED_AT_ZERO), word)


@intrinsic
def leading_zeros(_: Any, word: Any) -> Any:
    return _operation(lambda builder, x: call_llvm(builder, "ctlz", x, _DEFINED_AT_ZERO), word)


@intrinsic
def swap_bytes(_: Any, word: Any) -> Any:
    """Reverse the bytes, which flips a bitboard top to bottom."""
    return _operation(lambda builder, x: call_llvm(builder, "bswap", x), word)


@intrinsic
def least(_: Any, left: Any, right: Any) -> Any:
    return _operation(lambda builder, x, y: call_llvm(builder, "smin", x, y), left, right)


@intrinsic
def greatest(_: Any, left: Any, right: Any) -> Any:
    return _operation(lambda builder, x, y: call_llvm(builder, "smax", x, y), left, right)


@inline
def sign_extend16(word: Word) -> Word:
    """The low 16 bits as a signed number."""
    return ((word & 0xFFFF) ^ 0x8000) - 0x8000


_MIX1, _MIX2 = signed(0xBF58476D1CE4E5B9), signed(0x94D049BB133111EB)


@inline
def mix(word: Word) -> Word:
    """A hash in which every bit depends on every bit: SplitMix64's last step."""
    word = (word ^ shr(word, 30)) * _MIX1
    word = (word ^ shr(word, 27)) * _MIX2
    return word ^ shr(word, 31)


def _bytes_of(builder: Any, word: Any) -> Any:
    return builder.bitcast(word, ir.VectorType(ir.IntType(8), 8 * getattr(word.type, "count", 1)))


@intrinsic
def _count_in_bytes(_: Any, word: Any) -> Any:
    """Each byte's own popcount."""
    return _operation(lambda b, x: b.bitcast(call_llvm(b, "ctpop", _bytes_of(b, x)), x.type), word)


@intrinsic
def _repeat_low_byte(_: Any, word: Any) -> Any:
    def emit(builder: Any, x: Any) -> Any:
        parts = _bytes_of(builder, x)
        order = ir.Constant(ir.VectorType(ir.IntType(32), parts.type.count), [n & ~7 for n in range(parts.type.count)])
        return builder.bitcast(builder.shuffle_vector(parts, parts, order), x.type)

    return _operation(emit, word)


@intrinsic
def _bytes_not_above(_: Any, word: Any, limits: Any) -> Any:
    """1 in each byte that is at most the same byte of `limits`, and 0 in the others. Bytes are below 128."""

    def emit(builder: Any, x: Any, y: Any) -> Any:
        left = _bytes_of(builder, x)
        fits = builder.icmp_signed("<=", left, _bytes_of(builder, y))
        return builder.bitcast(builder.select(fits, constant(left, 1), constant(left, 0)), x.type)

    return _operation(emit, word, limits)


_GROWING_MASKS = signed(0xFF7F3F1F0F070301)


@inline
def nth_bit(word: Word, n: Word) -> Word:
    """The number of the n-th set bit, counting from 0. Vectors have no pdep, so find the byte and then the bit."""
    totals = _count_in_bytes(word)
    totals += totals << 8
    totals += totals << 16
    totals += totals << 32
    start = popcount(_bytes_not_above(totals, _repeat_low_byte(n))) << 3
    rest = _repeat_low_byte(n - shr(totals << 8, start))
    totals = _count_in_bytes(_repeat_low_byte(shr(word, start)) & _GROWING_MASKS)
    return (start + popcount(_bytes_not_above(totals, rest))) & 63


def _bmi2(name: str) -> Any:
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        declared = ir.FunctionType(values[0].type, [values[0].type] * 2)
        return builder.call(cgutils.get_or_insert_function(builder.module, declared, f"llvm.x86.bmi.{name}.64"), values)

    return intrinsic(lambda _, word, mask: (types.int64(types.int64, types.int64), lower))


@inline
def _extract_slowly(word: int, mask: int) -> int:
    result, place = 0, 0
    while mask:
        result |= (shr(word, lowest_bit(mask)) & 1) << place
        place += 1
        mask &= mask - 1
    return result


@inline
def _deposit_slowly(word: int, mask: int) -> int:
    result = 0
    while mask:
        result |= mask & -mask & -(word & 1)
        word = shr(word, 1)
        mask &= mask - 1
    return result


pext = _bmi2("pext") if FAST_PEXT else _extract_slowly
"""The bits of an int64 that stand under a mask, packed low."""
pdep = _bmi2("pdep") if FAST_PEXT else _deposit_slowly
"""The low bits of an int64, spread to stand under a mask."""
