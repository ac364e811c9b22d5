"""Applying the rules that `Skip` declares, to a vector of positions at a time."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from datapipe.board.record import ABSENT, HAS_PLY, Rows, occupied
from datapipe.board.tile import get_group, get_pawn_factors, stream_row, tile_board, tile_tag
from datapipe.jit.bits import least, lowest_bit, popcount
from datapipe.jit.compile import ByteArray, Int16Array, Int32Array, Int64Array, inline, routine
from datapipe.jit.memory import gather, store8, store32
from datapipe.jit.vectors import GROUP, lane_bits
from datapipe.rules.chances import keep_table, logit_table, pawn_factors, ply_table, rescaled_score, usual_score
from datapipe.rules.skip import NNUE_PYTORCH_RULES, RULES, VIRIFORMAT_RULES, Case, Skip, ViriformatCase, wdl_table
from datapipe.sampling.draws import draw, draw_at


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
    pawn_factors: Int64Array  # By source. If there are any, the caller puts each row's in the tile.
    uses_viriformat: bool  # Whether any of its rules is on.
    viriformat_key: int
    by_material: Int64Array
    by_piece_count: Int64Array


def rule_tables(skip: Skip, key: int, pawns: Sequence[float]) -> RuleTables:
    settings = {name: rule.setting(getattr(skip, name)) for name, rule in RULES.items()}
    return RuleTables(
        key,
        np.array(list(settings.values()), np.int64),
        ply_table(skip.opening),  # type: ignore[arg-type]
        logit_table(),
        pawn_factors(pawns),
        any(settings[name] for name in VIRIFORMAT_RULES),
        draw(key, "viriformat"),
        wdl_table(skip),
        keep_table(1 - np.array(skip.material_count_probabilities or ())),
    )


def _chained(names: list[str]) -> Callable[[Any, int, Int64Array, Int64Array], int]:
    """A part of a kernel that takes a bit for each lane, clears those that these rules drop, and counts them."""
    if not names:
        return inline(lambda case, alive, settings, counts: alive)
    number = list(RULES).index(names[-1])
    earlier_rules, drops = _chained(names[:-1]), inline(RULES[names[-1]].drops)

    @inline
    def passing(case: Any, given: int, settings: Int64Array, counts: Int64Array) -> int:
        alive = earlier_rules(case, given, settings, counts)
        if settings[number]:
            dropped = alive & lane_bits(drops(case, settings[number]))
            counts[number] += popcount(dropped)
            alive ^= dropped
        return alive

    return passing


_passing, _passing_viriformat = _chained(NNUE_PYTORCH_RULES), _chained(VIRIFORMAT_RULES)


@routine
def _apply_viriformat(
    tables: RuleTables, tile: Int64Array, start: int, stop: int, given: int, counts: Int64Array
) -> int:
    """Of the bits for the rows from `start` on, those that pass. In a loop apart, these rules are free when off."""
    alive = 0
    for at in range(start, stop, GROUP):
        board, label = get_group(tile, at)
        luck = draw_at(tables.viriformat_key, label.place)
        case = ViriformatCase(board, label, luck, tables.logits, tables.by_material, tables.by_piece_count)
        lanes = given >> (at - start) & (1 << GROUP) - 1
        alive |= _passing_viriformat(case, lanes, tables.settings, counts) << (at - start)
    return alive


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
            score = usual_score(label.score)
            if len(tables.pawn_factors):
                score = rescaled_score(label.score, get_pawn_factors(tile, at))
            case = Case(board, label, has_ply, score, luck, of_ply, tables.logits)
            alive |= _passing(case, lane_bits(label.flags & ABSENT == 0), tables.settings, counts) << (at - start)
        if tables.uses_viriformat:
            alive = _apply_viriformat(tables, tile, start, min(start + 64, used), alive, counts)
        while alive:
            at = start + lowest_bit(alive)
            stream_row(tile, at, rows, kept)
            store8(bins, kept, popcount(occupied(tile_board(tile, at))))
            store32(tags, kept, tile_tag(tile, at))
            kept += 1
            alive &= alive - 1
    return kept
