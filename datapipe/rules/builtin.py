"""Applying the rules that `Skip` declares to a tile. Each rule has a loop of its own, so one that is off is free."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from datapipe.board.record import ABSENT
from datapipe.board.tile import MODEL_SCORE, PASSING, group_boards, group_labels, narrow_labels
from datapipe.jit.bits import popcount
from datapipe.jit.compile import Int64Array, inline, routine
from datapipe.jit.memory import load64, load_halves, store64
from datapipe.jit.vectors import GROUP, HALVES, lane_bits
from datapipe.rules.chances import coin_limits, logit_table, opening_table, pawn_factors, result_table, usual_score
from datapipe.rules.skip import RULES, BoardCase, Case, ChanceTables, Rule, Skip, wdl_table
from datapipe.sampling.draws import draw, draw_half


class RuleTables(NamedTuple):
    settings: Int64Array  # For each rule; 0 when it is off.
    keys: Int64Array  # For each rule's luck.
    chances: ChanceTables
    pawn_factors: Int64Array  # By source. If there are any, the caller puts each row's MODEL_SCORE in the tile.


def rule_tables(skip: Skip, key: int, pawns: Sequence[float]) -> RuleTables:
    chances = ChanceTables(
        logit_table(),
        result_table(),
        opening_table(skip.opening),  # type: ignore[arg-type]
        wdl_table(skip),
        coin_limits(skip.material_count_probabilities or ()),
    )
    settings = np.array([rule.setting(getattr(skip, name)) for name, rule in RULES.items()], np.int64)
    return RuleTables(settings, np.array([draw(key, name) for name in RULES], np.int64), chances, pawn_factors(pawns))


def _verdicts(rule: Rule) -> Callable[[RuleTables, int, int, Int64Array, int], int]:
    """A part of a kernel that gives a bit for each row that a rule drops, of a vector of rows in a tile."""
    drops = inline(rule.drops)

    def by_board(tables: RuleTables, setting: int, key: int, tile: Int64Array, at: int) -> int:
        label = group_labels(tile, at)
        case = BoardCase(group_boards(tile, at), label, draw_half(key, label.place), tables.chances)
        return int(lane_bits(drops(case, setting)))

    def by_label(tables: RuleTables, setting: int, key: int, tile: Int64Array, at: int) -> int:
        label = narrow_labels(tile, at)
        score = load_halves(tile, MODEL_SCORE + at) if len(tables.pawn_factors) else usual_score(label.score)
        return int(lane_bits(drops(Case(label, score, draw_half(key, label.place), tables.chances), setting)))

    return inline(by_board if rule.needs_board else by_label)


def _first_rules(count: int) -> Callable[[RuleTables, Int64Array, int, Int64Array], None]:
    """A part of a kernel that applies the first so many rules in turn."""
    if not count:
        return inline(lambda tables, tile, used, counts: None)
    number = count - 1
    rule, apply_earlier = list(RULES.values())[number], _first_rules(number)
    verdicts, step = _verdicts(rule), GROUP if rule.needs_board else HALVES

    @inline
    def apply(tables: RuleTables, tile: Int64Array, used: int, counts: Int64Array) -> None:
        apply_earlier(tables, tile, used, counts)
        setting, key, start = load64(tables.settings, number), load64(tables.keys, number), 0
        while setting and start < used:
            dropped, at = 0, start
            while at < min(start + 64, used):
                dropped |= verdicts(tables, setting, key, tile, at) << (at & 63)
                at += step
            passing = load64(tile, PASSING + (start >> 6))
            store64(counts, number, load64(counts, number) + popcount(passing & dropped))
            store64(tile, PASSING + (start >> 6), passing & ~dropped)
            start += 64

    return apply


_apply_all = _first_rules(len(RULES))


@routine
def apply_rules(tables: RuleTables, tile: Int64Array, used: int, counts: Int64Array) -> None:
    """Leave a bit in the tile's PASSING for each row that passes, and count the others by rule."""
    for start in range(0, used, 64):
        present = 0
        for at in range(start, min(start + 64, used), HALVES):
            present |= lane_bits(narrow_labels(tile, at).flags & ABSENT == 0) << (at & 63)
        store64(tile, PASSING + (start >> 6), present)
    _apply_all(tables, tile, used, counts)
