"""Bit operations on words: int64s, or vectors of them. Bitboards are int64 everywhere, so `>>` is seldom right."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from datapipe.jit.compile import Word, inline, signed
from datapipe.jit.cpu import FAST_PEXT
from datapipe.jit.vectors import call_llvm, coerce, common_type, shift_count, where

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
def times(_: Any, left: Any, right: Any) -> Any:
    """The low 64 bits of a product. With `*`, Numba lets the compiler assume that a product does not overflow."""
    return _operation(lambda builder, x, y: builder.mul(x, y), left, right)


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
    word = times(word ^ shr(word, 30), _MIX1)
    word = times(word ^ shr(word, 27), _MIX2)
    return word ^ shr(word, 31)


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

_ONES = 0x0101010101010101
_BYTE_BITS = np.array([sorted(range(8), key=lambda bit: ~byte >> bit & 1) for byte in range(256)], np.uint8).ravel()


@inline
def _byte_totals(word: int) -> int:
    counts = word - (shr(word, 1) & 0x55 * _ONES)
    counts = (counts & 0x33 * _ONES) + (shr(counts, 2) & 0x33 * _ONES)
    return int(times(counts + shr(counts, 4) & 0x0F * _ONES, _ONES))


@inline
def _find_bit(word: int, totals: int, n: int) -> tuple[int, int]:
    """The running totals give the byte, and a table the bit."""
    start = shr(times(shr((n + 64) * _ONES - totals, 6) & _ONES, _ONES), 53) & 0x78
    rest = n - shr(totals << 8, start) & 7
    number = where(start < 64, start + _BYTE_BITS[(shr(word, start) & 0xFF) << 3 | rest], 64)
    return number, 1 << (number & 63)


@inline
def _last_total(word: int) -> int:
    return int(popcount(word) << 56)


@inline
def _deposit_bit(word: int, totals: int, n: int) -> tuple[int, int]:
    bit = pdep(1 << n, word)
    return lowest_bit(bit), bit


bit_totals = _last_total if FAST_PEXT else _byte_totals
"""The first step of `nth_bit`. The top byte of its result is the count of the int64's set bits."""
find_bit = _deposit_bit if FAST_PEXT else _find_bit
"""The second step. It also gives the int64 with only that bit left, which means nothing if the number is 64."""


@inline
def nth_bit(word: int, n: int) -> int:
    """The number of an int64's n-th set bit, for n from 0 to 63; or 64 if it has too few."""
    return find_bit(word, bit_totals(word), n)[0]
