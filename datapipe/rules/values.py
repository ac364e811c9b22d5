"""Checking what a user gives for a skip rule. Each function returns the value in its one stored form."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from datapipe import checks
from datapipe.board.record import MAX_PLY

Curve: TypeAlias = Sequence[tuple[float, float]]
CURVES = {
    "default": ((0.0, 0.1), (6.0, 0.15), (10.0, 0.25), (18.0, 0.75), (20.0, 1.0)),
    "heavy": ((0.0, 0.025), (22.0, 0.05), (25.5, 0.2), (28.0, 0.75), (32.0, 1.0)),
}


def checked_curve(opening: Any) -> Curve | None:
    if opening is None or opening is False:
        return None
    if opening is True or isinstance(opening, str):
        return CURVES["default" if opening is True else checks.one_of("opening", opening, CURVES)]
    if np.array(opening, object).shape[1:] != (2,):
        raise TypeError(f"opening must be a list of (ply, chance to keep), a preset's name or False, not {opening!r}")
    points = tuple(
        (checks.number("an opening ply", ply, 0, MAX_PLY), checks.number("a chance to keep", keep, 0, 1))
        for ply, keep in opening
    )
    if any(earlier[0] > later[0] for earlier, later in itertools.pairwise(points)):
        raise ValueError("the opening curve's plies must not fall")
    return points


def checked_switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def number_up_to(most: int, off: int | None) -> Callable[[str, Any], int | None]:
    return lambda name, value: off if value is None or value is False else checks.whole_number(name, value, 0, most)


def checked_chance(name: str, value: Any) -> float:
    return 0.0 if value is None or value is False else checks.number(name, value, 0, 1)


def _checked_numbers(name: str, values: Any, count: int, least: float, most: float) -> tuple[float, ...]:
    if np.array(values, object).shape != (count,):
        raise TypeError(f"{name} must be a list of {count} numbers, not {values!r:.80}")
    return tuple(checks.number(f"each of {name}", value, least, most) for value in values)


def checked_piece_chances(name: str, chances: Any) -> tuple[float, ...] | None:
    return None if chances is None or chances is False else _checked_numbers(name, chances, 33, 0, 1)


def checked_terms(name: str, terms: Any) -> tuple[float, ...]:
    return _checked_numbers(name, terms, 4, -1e9, 1e9)
