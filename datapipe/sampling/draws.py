"""Randomness as a hash of what is being decided, so that neither threads nor resuming can change it."""

import numpy as np
import xxhash

from datapipe.jit.bits import leading_zeros, mix, shr, times
from datapipe.jit.compile import Int64Array, Word, inline, kernel, routine, signed
from datapipe.jit.memory import load64, load_lanes, store64, store_lanes
from datapipe.jit.vectors import LANES, where

_GOLDEN = signed(0x9E3779B97F4A7C15)


def draw(*what: int | str) -> int:
    """63 random bits for one decision, named by the seed, its purpose and its place."""
    return xxhash.xxh3_64_intdigest(" ".join(map(str, what)).encode()) >> 1


@inline
def draw_at(key: Word, index: Word) -> Word:
    """The index-th 64 random bits under a key."""
    return mix(key + times(index, _GOLDEN))


@kernel
def draw_into(key: int, indices: Int64Array, draws: Int64Array) -> None:
    for at, index in enumerate(indices):
        draws[at] = shr(draw_at(key, index), 1)


def draw_each(key: int, indices: Int64Array) -> Int64Array:
    """63 random bits for each index."""
    draws = np.empty(len(indices), np.int64)
    draw_into(key, np.ascontiguousarray(indices, np.int64), draws)
    return draws


_LOW_HALF = 0xFFFFFFFF
_SMALL_GRID = 256  # A network on a small grid reaches too few orders, so it is run several times.


@inline
def draw_half(key: int, index: Word) -> Word:
    """32 random bits for a 32-bit index under a key. Lanes of 32 and of 64 bits give the same."""
    word = (index + key) & _LOW_HALF
    word = ((word ^ shr(word, 16)) * 0x21F0AAAD + shr(key, 32)) & _LOW_HALF
    word = ((word ^ shr(word, 15)) * 0x735A2D97) & _LOW_HALF
    return word ^ shr(word, 15)


@inline
def _scramble(word: Word, key: int) -> Word:
    """32 random bits from a number below 2**32. Vectors multiply halves of words much faster than whole ones."""
    word = ((word + key) & _LOW_HALF) * 0x9E3779B1
    return shr(((word ^ shr(word, 29) ^ shr(key, 32)) & _LOW_HALF) * 0x85EBCA6B, 24) & _LOW_HALF


@inline
def _shuffle_grid(index: Word, size: int, keys: tuple[int, int, int, int]) -> Word:
    """A Feistel network on a grid just large enough, whose last few places are past the size."""
    column_bits = (64 - leading_zeros(size)) >> 1
    mask, rows = (1 << column_bits) - 1, (((size - 1) >> column_bits) + 1) & _LOW_HALF
    row, column = shr(index, column_bits), index & mask
    for turn in range(2):
        column = (column + _scramble(row, keys[2 * turn])) & mask
        row += shr(_scramble(column, keys[2 * turn + 1]) * rows, 32)
        row = where(row < rows, row, row - rows)
    return row << column_bits | column


@routine
def permute(size: int, key: int, start: int, indices: Int64Array) -> None:
    """Fill in a keyed order of `range(size)` from its place `start` on. After the last place comes the first."""
    for at in range(len(indices)):
        place = start + at
        indices[at] = place if place < size else place - size
    whole = len(indices) & -LANES
    for first in range(0, 5 if size > _SMALL_GRID else 20, 5):
        keys = draw_at(key, first), draw_at(key, first + 1), draw_at(key, first + 2), draw_at(key, first + 3)
        turn = shr(draw_at(key, first + 4), 1) % max(size, 1)  # Makes every number exactly as likely at each place.
        for at in range(0, whole, LANES):
            store_lanes(indices, at, _shuffle_grid(load_lanes(indices, at), size, keys))
        for at in range(len(indices)):
            index = load64(indices, at) if at < whole else _shuffle_grid(indices[at], size, keys)
            while index >= size:
                index = _shuffle_grid(index, size, keys)
            store64(indices, at, where(index < turn, index - turn + size, index - turn))


@kernel
def permute_first(size: int, key: int, indices: Int64Array) -> None:
    permute(size, key, 0, indices)


def permuted(size: int, key: int, count: int) -> Int64Array:
    """The first `count` of a keyed order of `range(size)`."""
    indices = np.empty(count, np.int64)
    permute_first(size, key, indices)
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
