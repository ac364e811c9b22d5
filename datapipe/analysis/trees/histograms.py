"""Sums of gradients and hessians by bin, in fixed point, and the best split that they allow.

The loss is squared error, so a row's gradient is its error and its hessian is 1. An array of sums has the shape
(nodes, slots + 1, 2), with each node's total in the extra slot.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from datapipe.analysis.arrays import ByteCube, ByteTable, Int64Cube, UInt16Array
from datapipe.analysis.tiles import TILE, Tiles
from datapipe.analysis.trees.bins import STRIDE
from datapipe.analysis.trees.forest import exits_for, route, tests_for
from datapipe.jit.compile import BoolArray, ByteArray, Float64Array, Int64Array, Int64Table, Word, inline, kernel
from datapipe.jit.memory import load8, load16, load64, store8, store64

ONE = 2.0**27  # Errors must be below 16.
_COUNT_BITS = 16  # For a while, a slot's two sums share a word, and so take one addition.
_TILES_AT_A_TIME = 512  # Before the count would overflow.
_LEAST_GAIN = 1e-6


@dataclasses.dataclass(frozen=True, kw_only=True)
class TreeSettings:
    rounds: int = 30
    depth: int = 6
    rate: float = 0.3
    min_child_weight: float = 50.0
    l1: float = 0.0
    l2: float = 10.0
    bins: int = 64


class _Scratch(NamedTuple):
    exits: ByteTable
    lanes: ByteArray
    packed: Int64Table


@inline
def _add_row(entries: UInt16Array, start: int, end: int, word: Word, packed: Int64Table, first: int) -> None:
    while start < end:
        for step in range(STRIDE):
            at = first + load16(entries, start + step)
            store64(packed, at, load64(packed, at) + word)
        start += STRIDE


@inline
def _unpack(packed: Int64Table, sums: Int64Cube) -> None:
    for node in range(len(sums)):
        for slot in range(sums.shape[1]):
            word = packed[node, slot + (slot == sums.shape[1] - 1)]  # The unread slot lies before the total.
            sums[node, slot, 0] += word >> _COUNT_BITS
            sums[node, slot, 1] += word & (1 << _COUNT_BITS) - 1
        for slot in range(packed.shape[1]):
            packed[node, slot] = 0


@kernel
def fill_histograms(
    tiles: Tiles,
    tests: ByteCube,
    wanted: Int64Array,
    starts: Int64Array,
    entries: UInt16Array,
    errors: Float64Array,
    scratch: _Scratch,
    sums: Int64Cube,
) -> None:
    exits, lanes, packed = scratch.exits, scratch.lanes, scratch.packed
    for tile in range(len(tiles)):
        route(tiles, tile, tests, 0, exits)
        count = 0
        for lane in range(min(TILE, len(starts) - 1 - tile * TILE)):  # Listing first saves a branch for each row.
            store8(lanes, count, lane)
            count += load64(wanted, load8(exits, lane)) >= 0
        for listed in range(count):
            lane = load8(lanes, listed)
            row, first = tile * TILE + lane, load64(wanted, load8(exits, lane)) * packed.shape[1]
            word = np.int64(np.rint(errors[row] * ONE)) << _COUNT_BITS | 1
            _add_row(entries, load64(starts, row), load64(starts, row + 1), word, packed, first)
            total = first + packed.shape[1] - 1
            store64(packed, total, load64(packed, total) + word)
        if (tile + 1) % _TILES_AT_A_TIME == 0 or tile + 1 == len(tiles):
            _unpack(packed, sums)


def histograms(
    tiles: Tiles,
    splits: Int64Array,
    nodes: Int64Array,
    lists: tuple[Int64Array, UInt16Array],
    errors: Float64Array,
    slots: int,
) -> Int64Array:
    """The sums of some `nodes` of the level below `splits`."""
    wanted = np.full(len(splits) + 1, -1)
    wanted[nodes] = np.arange(len(nodes))
    sums = np.zeros((len(nodes), slots + 1, 2), np.int64)
    scratch = _Scratch(exits_for(len(splits)), np.empty(TILE, np.uint8), np.zeros((len(nodes), slots + 2), np.int64))
    fill_histograms(tiles, tests_for(splits[None]), wanted, *lists, errors, scratch, sums)
    return sums


class Range(NamedTuple):
    """The sums of some whole features, as one server holds them."""

    first: int
    tops: NDArray[np.bool_]
    sums: Int64Array


class Choice(NamedTuple):
    """A split for each of some nodes."""

    worths: Float64Array  # The fall in loss, plus a constant of the node.
    slots: Int64Array  # -1 where no split gains anything.
    children: Int64Cube  # The left and the right child's two sums.


@inline
def _worth(gradient: int, hessian: int, l1: float, l2: float) -> float:
    return max(abs(gradient) / ONE - l1, 0.0) ** 2 / (hessian + l2)


@kernel
def _choose(sums: Int64Cube, tops: BoolArray, least: float, l1: float, l2: float, choice: Choice) -> None:
    for node in range(len(sums)):
        gradient, hessian = sums[node, -1, 0], sums[node, -1, 1]
        best, best_slot, best_gradient, best_hessian = _worth(gradient, hessian, l1, l2) + _LEAST_GAIN, -1, 0, 0
        right_gradient = right_hessian = 0
        for slot in range(len(tops) - 1, -1, -1):
            if tops[slot]:
                right_gradient = right_hessian = 0
            right_gradient += sums[node, slot, 0]
            right_hessian += sums[node, slot, 1]
            if min(right_hessian, hessian - right_hessian) >= least:
                left = _worth(gradient - right_gradient, hessian - right_hessian, l1, l2)
                worth = left + _worth(right_gradient, right_hessian, l1, l2)
                if worth >= best:  # Of equals, the lowest slot wins.
                    best, best_slot, best_gradient, best_hessian = worth, slot, right_gradient, right_hessian
        choice.worths[node], choice.slots[node] = best if best_slot >= 0 else 0.0, best_slot
        choice.children[node, 0, 0], choice.children[node, 0, 1] = gradient - best_gradient, hessian - best_hessian
        choice.children[node, 1, 0], choice.children[node, 1, 1] = best_gradient, best_hessian


def choose(held: Range, settings: TreeSettings) -> Choice:
    nodes = len(held.sums)
    choice = Choice(np.empty(nodes), np.empty(nodes, np.int64), np.empty((nodes, 2, 2), np.int64))
    penalties = float(max(settings.min_child_weight, 1)), float(settings.l1), float(settings.l2)
    _choose(np.require(held.sums, requirements=["C", "W"]), held.tops.copy(), *penalties, choice)
    choice.slots[choice.slots >= 0] += held.first
    return choice


def best_of(choices: list[Choice]) -> Choice:
    """Node by node, of choices in the order of their ranges."""
    worths, slots, children = map(np.array, zip(*choices, strict=True))
    winners = worths.argmax(axis=0), np.arange(worths.shape[1])
    return Choice(worths[winners], slots[winners], children[winners])


def leaf_values(sums: Int64Array, settings: TreeSettings) -> Float64Array:
    pull = np.sign(sums[:, 0]) * np.maximum(np.abs(sums[:, 0]) / ONE - settings.l1, 0)
    return -settings.rate * pull / (np.maximum(sums[:, 1], 1) + settings.l2)
