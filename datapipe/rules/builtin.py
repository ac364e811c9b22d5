"""Applying the rules that `Skip` declares, to a vector of positions at a time."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from datapipe.board.record import ABSENT, HAS_PLY, Rows, occupied
from datapipe.board.tile import get_group, stream_row, tile_board, tile_tag
from datapipe.jit.bits import least, lowest_bit, popcount
from datapipe.jit.compile import ByteArray, Int16Array, Int32Array, Int64Array, inline, routine
from datapipe.jit.memory import gather, store8, store32
from datapipe.jit.vectors import GROUP, lane_bits
from datapipe.rules.chances import logit_table, ply_table
from datapipe.rules.skip import RULES, Case, Skip
from datapipe.sampling.draws import draw_at


class Kept(NamedTuple):
    """Room for survivors."""

    rows: Rows
    piece_counts: ByteArray
    tags: Int32Array


class RuleTables(NamedTuple):
    key: int  # For the random rules.
    settings: Int64Array  # For each rule; 0 when it is off.
    by_ply: Int64Array
    logits: Int16Array


def rule_tables(skip: Skip, key: int) -> RuleTables:
    settings = np.array([rule.setting(getattr(skip, name)) for name, rule in RULES.items()], np.int64)
    return RuleTables(key, settings, ply_table(skip.opening), logit_table())  # type: ignore[arg-type]


def _first_rules(count: int) -> Callable[[Case, Int64Array, Int64Array], int]:
    """A part of a kernel that gives a bit for each lane that passes the first so many rules, and counts the others."""
    if not count:
        return inline(lambda case, settings, counts: lane_bits(case.label.flags & ABSENT == 0))
    number = count - 1
    earlier_rules, drops = _first_rules(number), inline(list(RULES.values())[number].drops)

    @inline
    def passing(case: Case, settings: Int64Array, counts: Int64Array) -> int:
        alive = earlier_rules(case, settings, counts)
        if settings[number]:
            dropped = alive & lane_bits(drops(case, settings[number]))
            counts[number] += popcount(dropped)
            alive ^= dropped
        return alive

    return passing


_passing = _first_rules(len(RULES))


@routine
def apply_rules(tables: RuleTables, tile: Int64Array, used: int, counts: Int64Array, into: Kept, kept: int) -> int:
    """Add the tile's survivors to the `kept` that are there, and return the new count. Count the others by rule.

    There must be room for the whole tile.
    """
    rows, bins, tags = into
    for start in range(0, used, 64):
        alive = 0
        for at in range(start, min(start + 64, used), GROUP):
            board, label = get_group(tile, at)
            of_ply = gather(tables.by_ply, least(label.ply, len(tables.by_ply) - 1))
            luck, has_ply = draw_at(tables.key, label.place), label.flags & HAS_PLY != 0
            case = Case(board, label, has_ply, luck, of_ply, tables.logits)
            alive |= _passing(case, tables.settings, counts) << (at - start)
        while alive:
            at = start + lowest_bit(alive)
            stream_row(tile, at, rows, kept)
            store8(bins, kept, popcount(occupied(tile_board(tile, at))))
            store32(tags, kept, tile_tag(tile, at))
            kept += 1
            alive &= alive - 1
    return kept
