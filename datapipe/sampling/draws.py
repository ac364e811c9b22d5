"""Randomness as a hash of what is being decided, so that neither threads nor resuming can change it."""

from typing import NamedTuple

import numpy as np
import xxhash

from datapipe.jit.bits import leading_zeros, mix, shr
from datapipe.jit.compile import Int64Array, Word, inline, kernel, signed
from datapipe.jit.vectors import where

_GOLDEN = signed(0x9E3779B97F4A7C15)


def draw(*what: int | str) -> int:
    """63 random bits for one decision, named by the seed, its purpose and its place."""
    return xxhash.xxh3_64_intdigest(" ".join(map(str, what)).encode()) >> 1


@inline
def draw_at(key: Word, index: Word) -> Word:
    """The index-th 64 random bits under a key."""
    return mix(key + index * _GOLDEN)


@kernel
def _draw_each(key: int, indices: Int64Array, draws: Int64Array) -> None:
    for at, index in enumerate(indices):
        draws[at] = shr(draw_at(key, index), 1)


def draw_each(key: int, indices: Int64Array) -> Int64Array:
    """63 random bits for each index."""
    draws = np.empty(len(indices), np.int64)
    _draw_each(key, np.ascontiguousarray(indices, np.int64), draws)
    return draws


class Permutation(NamedTuple):
    """A keyed order of `range(size)` that can be evaluated anywhere: a Feistel network on a grid just large enough."""

    size: int
    key: int
    column_bits: int
    rows: int


@inline
def permutation(size: int, key: int) -> Permutation:
    column_bits = (64 - leading_zeros(size)) >> 1
    return Permutation(size, key, column_bits, ((size - 1) >> column_bits) + 1)


@inline
def shuffle_grid(order: Permutation, index: Word) -> Word:
    """Permute the whole grid, whose last few places are past the size."""
    mask = (1 << order.column_bits) - 1
    row, column = shr(index, order.column_bits), index & mask
    for turn in range(2):
        column = (column + mix(draw_at(order.key, 2 * turn) + row)) & mask
        row += shr(shr(mix(draw_at(order.key, 2 * turn + 1) + column), 32) * (order.rows & 0xFFFFFFFF), 32)
        row = where(row < order.rows, row, row - order.rows)
    return row << order.column_bits | column


@inline
def permute(order: Permutation, index: int) -> int:
    index = shuffle_grid(order, index)
    while index >= order.size:
        index = shuffle_grid(order, index)
    return index


@kernel
def _permute_first(size: int, key: int, indices: Int64Array) -> None:
    order = permutation(size, key)
    for at in range(len(indices)):
        indices[at] = permute(order, at)


def permuted(size: int, key: int, count: int) -> Int64Array:
    """The first `count` of a keyed order of `range(size)`."""
    indices = np.empty(count, np.int64)
    _permute_first(size, key, indices)
    return indices


def spread_order(size: int, key: int) -> Int64Array:
    """A random order of `range(size)` in which any stretch samples the whole range evenly (Owen's scrambling).

    Each half gets every other turn, each quarter every fourth, and so on; coins decide which goes first.
    """
    levels = (size - 1).bit_length() if size else 0
    place = (np.arange(size) << levels) // max(size, 1)
    turn = np.zeros(size, np.int64)
    for level in range(levels):
        coin = draw_each(key, place >> (levels - level) | 1 << level)
        turn |= ((place >> (levels - level - 1) ^ coin) & 1) << level
    return np.argsort(turn)
