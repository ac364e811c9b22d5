"""Which positions to skip. Each built-in rule is declared once, as a field of `Skip`."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from datapipe import checks
from datapipe.board.attacks import in_check
from datapipe.board.measures import material, total_material
from datapipe.board.moves import CASTLING, EN_PASSANT, PROMOTION, is_capture, kind_of
from datapipe.board.record import FALSE_ZERO, HAS_PLY, LOSS, MAX_PLY, NO_RESULT, NO_SCORE, WIN, Board, Label, occupied
from datapipe.errors import DataError
from datapipe.io.paths import PathLike
from datapipe.io.toml import read_toml
from datapipe.jit.bits import greatest, least, popcount
from datapipe.jit.compile import Int16Array, Int32Array, Int64Array, Word
from datapipe.jit.memory import gather
from datapipe.rules.chances import (
    at_ply,
    coin,
    coin_limit,
    drawn_result,
    fails_material_model,
    material_table,
)
from datapipe.rules.values import (
    CURVES,
    Curve,
    checked_chance,
    checked_curve,
    checked_piece_chances,
    checked_switch,
    checked_terms,
    number_up_to,
)
from datapipe.rules.viriformat import DEFAULTS, NO_LIMIT, skip_options

NO_KEY = "no_key"
"""Counted beside the rules: positions that lack what the match's key needs."""

_MAX_RANDOM = 1_000_000
_PAST_16_BITS = 1 << 16


def _one_more(limit: int | None) -> int:
    """The setting for a limit on a ply or a score, which may be 0."""
    return 0 if limit is None else min(limit, _PAST_16_BITS) + 1


class ChanceTables(NamedTuple):
    logits: Int16Array
    results: Int32Array  # A `result_table`.
    opening: Int32Array  # An `opening_table`.
    by_material: Int64Array  # A `material_table`.
    by_piece_count: Int64Array  # The `coin_limits` of the chances to drop.


class Case(NamedTuple):
    """What a rule on labels knows of the positions in some lanes. Its numbers have 32 bits."""

    label: Label
    model_score: Word  # For `drawn_result`.
    luck: Word
    tables: ChanceTables


class BoardCase(NamedTuple):
    """What a rule that needs the board knows of the positions in a group of lanes. Its numbers have 64 bits."""

    board: Board
    label: Label
    luck: Word
    tables: ChanceTables


class Rule(NamedTuple):
    drops: Callable[[Any, int], Word]  # It is compiled, and gives a mask of lanes from a case and the setting.
    setting: Callable[[Any], int]  # The number that stands for the option's value in kernels; 0 turns the rule off.
    needs_board: bool  # Whether it takes a `BoardCase`.


def _rule(
    default: Any,
    drops: Callable[[Any, int], Word],
    checked: Callable[[str, Any], Any] = checked_switch,
    setting: Callable[[Any], int] = int,
    needs_board: bool = False,
) -> Any:
    """`checked` gives the option's value, from its name and what the user gave."""
    return field(default=default, metadata={"rule": Rule(drops, setting, needs_board), "checked": checked})


_board_rule = partial(_rule, needs_board=True)


def _model_option(name: str, checked: Callable[[str, Any], Any]) -> Any:
    return field(default=DEFAULTS[name], metadata={"checked": checked})


def _is_early(case: Case, first_kept: int) -> Word:
    return (case.label.flags & HAS_PLY != 0) & (case.label.ply < first_kept)


def _mismatches_result(case: Case, _: int) -> Word:
    label, tables = case.label, case.tables
    drawn = drawn_result(case.model_score, at_ply(tables.results, label.ply), tables.logits, case.luck)
    is_labelled = (label.flags & HAS_PLY != 0) & (label.score != NO_SCORE) & (label.result != NO_RESULT)
    return is_labelled & (drawn != label.result)


def _fails_opening_curve(case: Case, _: int) -> Word:
    return (case.label.flags & HAS_PLY != 0) & (coin(case.luck) >= at_ply(case.tables.opening, case.label.ply))


def _is_tactical(case: BoardCase, _: int) -> Word:
    kind = kind_of(case.label.move)
    return is_capture(case.board, case.label.move) | (kind == EN_PASSANT) | (kind == PROMOTION)


def _contradicts_result(case: Case, first_dropped: int) -> Word:
    score, result = case.label.score, case.label.result
    is_wrong = (result != WIN) & (score >= first_dropped) | (result != LOSS) & (score <= -first_dropped)
    return is_wrong & (score != NO_SCORE) & (result != NO_RESULT)


def _fails_wdl_model(case: BoardCase, _: int) -> Word:
    label, of_material = case.label, gather(case.tables.by_material, total_material(case.board))
    return (label.score != NO_SCORE) & fails_material_model(
        label.score, label.result, of_material, case.tables.logits, case.luck
    )


def _fails_piece_chance(case: BoardCase, _: int) -> Word:
    return coin(case.luck) < gather(case.tables.by_piece_count, least(popcount(occupied(case.board)), 32))


@dataclass(frozen=True, kw_only=True, init=False)
class Skip:
    """The rules of a preset, but for those given: `Skip("heavy", capture=False)`. False turns any rule off.

    A position counts under the first rule that drops it. A rule whose input a position lacks lets it pass.
    """

    unscored: bool = _rule(True, lambda case, _: case.label.score == NO_SCORE)
    """It has no score."""
    false_zero: bool = _rule(True, lambda case, _: case.label.flags & FALSE_ZERO != 0)
    """Its score is a placeholder 0."""
    early_ply: int | None = _rule(None, _is_early, number_up_to(MAX_PLY, None), _one_more)
    """Its ply is at most this."""
    random: int = _rule(
        0, lambda case, limit: coin(case.luck) < limit, number_up_to(_MAX_RANDOM, 0), lambda n: coin_limit(n / (n + 1))
    )
    """With a chance of n / (n + 1). A match that picks does this itself: it delivers at most 1 / (n + 1)."""
    capture: bool = _board_rule(True, lambda case, _: is_capture(case.board, case.label.move))
    """Its move lands on an enemy piece."""
    check: bool = _board_rule(True, lambda case, _: in_check(case.board, case.board.turn))
    """The mover is in check."""
    result_mismatch: bool = _rule(True, _mismatches_result)
    """With the chance that a game with this score at this ply ends otherwise than it did."""
    balanced: int = _board_rule(
        0, lambda case, lead: greatest(material(case.board), -material(case.board)) < lead, number_up_to(1 << 20, 0)
    )
    """The material difference is below this; a pawn is 208."""
    opening: Curve | str | bool | None = _rule(  # noqa: RUF009
        CURVES["default"],
        _fails_opening_curve,
        lambda _, curve: checked_curve(curve),
        lambda curve: curve is not None,
    )
    """By a curve through (ply, chance to keep), which is 1 after its last point."""

    # The rules from here on are viriformat's, under the names of its keys.
    min_pieces: int = _board_rule(
        0, lambda case, count: popcount(occupied(case.board)) < count, number_up_to(NO_LIMIT, 0)
    )
    """It has fewer pieces than this, kings included."""
    max_eval: int | None = _rule(
        None,
        lambda case, one_more: greatest(case.label.score, -case.label.score) >= one_more - 1,
        number_up_to(NO_LIMIT, None),
        _one_more,
    )
    """Its score, taken absolute, is this or more. A missing score counts as 32002."""
    filter_tactical: bool = _board_rule(False, _is_tactical)
    """Its move is a capture, en passant included, or a promotion."""
    filter_castling: bool = _rule(False, lambda case, _: kind_of(case.label.move) == CASTLING)
    """Its move castles."""
    max_eval_incorrectness: int | None = _rule(None, _contradicts_result, number_up_to(NO_LIMIT, None), _one_more)
    """Its score favours a side that did not win by more than this."""
    random_fen_skip_probability: float = _rule(
        0.0, lambda case, limit: coin(case.luck) < limit, checked_chance, coin_limit
    )
    """By this chance."""
    wdl_filtered: bool = _board_rule(False, _fails_wdl_model)
    """With the chance that a game with this score and this much material ends otherwise than it did."""
    material_count_probabilities: Sequence[float] | None = _board_rule(
        None, _fails_piece_chance, checked_piece_chances, lambda chances: chances is not None
    )
    """By the chance that is listed for its piece count, from 0 to 32."""

    # The model of `wdl_filtered`.
    wdl_model_params_a: Sequence[float] = _model_option("wdl_model_params_a", checked_terms)
    wdl_model_params_b: Sequence[float] = _model_option("wdl_model_params_b", checked_terms)
    wdl_heuristic_scale: float = _model_option("wdl_heuristic_scale", partial(checks.number, least=0, most=1e9))
    material_min: int = _model_option("material_min", number_up_to(NO_LIMIT, 0))
    material_max: int = _model_option("material_max", number_up_to(NO_LIMIT, 0))
    mom_target: int = _model_option("mom_target", partial(checks.whole_number, least=1, most=NO_LIMIT))

    rules: Mapping[str, Callable[..., Any]] | Sequence[tuple[str, Callable[..., Any]]] = ()
    """Your own, by name: a function from `Positions` to a mask, or a Numba function of one position. True drops."""

    def __init__(self, preset: str = "default", **changes: Any) -> None:
        values = {one.name: one.default for one in fields(self)}
        for name in changes.keys() - values.keys():
            raise TypeError(f"there is no skip rule {name!r}{checks.suggestion(name, values)}")
        for name, value in (values | PRESETS[checks.one_of("preset", preset, PRESETS)] | changes).items():
            object.__setattr__(self, name, value)
        self._check()

    @classmethod
    def from_viriformat(cls, path: PathLike) -> Self:
        """The rules that a TOML file of viriformat's `Filter` states. A key that it lacks has that crate's default."""
        try:
            return cls("none", **skip_options(read_toml(path, "a filter")))
        except (TypeError, ValueError, OverflowError) as error:
            raise DataError(f"{os.fspath(path)}: {error}") from None

    def _check(self) -> None:
        checked = {name: check(name, getattr(self, name)) for name, check in _CHECKS.items()}
        checked["rules"] = tuple(dict(self.rules).items())
        for name, function in checked["rules"]:
            if not isinstance(name, str) or name == NO_KEY or (name in RULES and RULES[name].setting(checked[name])):
                raise ValueError(f"{name!r} cannot name a rule of your own")
            if not callable(function):
                raise TypeError(f"the rule {name!r} must be a function, not {function!r}")
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        wdl_table(self)  # Refuses a model that gives no chances.


def wdl_table(skip: Skip) -> Int64Array:
    """The `material_table` of the rule `wdl_filtered`. It is empty if that is off."""
    if not skip.wdl_filtered:
        return np.empty(0, np.int64)
    limits = skip.material_min, skip.material_max
    if limits[0] > limits[1]:
        raise ValueError(f"material_min is {limits[0]}, which is above the material_max of {limits[1]}")
    a, b = skip.wdl_model_params_a, skip.wdl_model_params_b
    return material_table(a, b, skip.wdl_heuristic_scale, limits, skip.mom_target)


def viriformat_changes(skip: Skip) -> dict[str, Any]:
    """Those of viriformat's rules that are on, and what differs from the defaults in its model."""
    values = {name: getattr(skip, name) for name in _CHECKS if name not in NNUE_PYTORCH_RULES}
    return {name: value for name, value in values.items() if value != getattr(Skip, name)}


_CHECKS = {one.name: one.metadata["checked"] for one in fields(Skip) if one.metadata}
RULES: dict[str, Rule] = {one.name: one.metadata["rule"] for one in fields(Skip) if "rule" in one.metadata}
"""In the order in which they judge."""
VIRIFORMAT_RULES = [name for name in RULES if name in DEFAULTS]
NNUE_PYTORCH_RULES = [name for name in RULES if name not in DEFAULTS]
RANDOM_RULES = (
    "random",
    "result_mismatch",
    "opening",
    "random_fen_skip_probability",
    "wdl_filtered",
    "material_count_probabilities",
)
PRESETS: dict[str, dict[str, Any]] = {
    "default": {},
    "heavy": {"early_ply": 16, "random": 10, "opening": "heavy"},
    "none": dict.fromkeys(RULES, False),
    "viriformat": dict.fromkeys(RULES, False) | skip_options({}),
}
"""What each preset changes in the defaults of `Skip`."""

_SWITCHES = {"true": True, "on": True, "false": False, "off": False}


def _value_of(text: str) -> Any:
    if text.isdecimal():
        return int(text)
    return float(text) if text.replace(".", "", 1).isdecimal() else _SWITCHES.get(text.lower(), text)


def _from_text(text: str) -> Skip:
    """A preset, single rules, or both: `heavy`, `capture,check,random=3` or `default,capture=off`.

    A filter's file may stand for the preset, as in `viriformat=filter.toml`.
    """
    items = [item.strip() for item in text.split(",")]
    if items[0].startswith("viriformat="):
        start = Skip.from_viriformat(os.path.expanduser(items.pop(0).partition("=")[2]))
    else:
        start = Skip(items.pop(0) if items[0] in PRESETS else "none")
    changes: dict[str, Any] = {}
    for item in items:
        name, has_value, value = (part.strip() for part in item.partition("="))
        if name in PRESETS:
            raise ValueError(f"the preset {name} must come first in skip, and without a value")
        name = checks.one_of("skip", name.replace("-", "_"), (*PRESETS, *_CHECKS))
        if name in changes:
            raise ValueError(f"skip names the rule {name} twice")
        changes[name] = _value_of(value) if has_value else True
    try:
        return replace(start, **changes)
    except TypeError as error:
        raise ValueError(f"{error}; write rules as in capture,check=off,random=3") from None


def as_skip(skip: Skip | str | None) -> Skip:
    if isinstance(skip, str):
        return _from_text(skip)
    return skip if isinstance(skip, Skip) else Skip(checks.one_of("skip", "none" if skip is None else skip, PRESETS))
