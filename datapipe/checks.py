"""Checks that options run on themselves."""

import difflib
import math
import numbers
from collections.abc import Collection
from typing import Any


def whole_number(name: str, value: Any, least: float, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    return int(_within(name, int(value), least, most))


def number(name: str, value: Any, least: float, most: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value}")
    return _within(name, float(value), least, most)


def _within(name: str, value: float, least: float, most: float) -> float:
    if not least <= value <= most:
        bounds = f"at least {least}" if most == math.inf else f"from {least} to {most}"
        raise ValueError(f"{name} must be {bounds}, not {value}")
    return value


def one_of(name: str, value: Any, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; not {value!r}{suggestion(value, choices)}")
    return value


def suggestion(wrong: Any, choices: Collection[str]) -> str:
    """The end of a message, which names the choice nearest to a misspelt name; empty if none is near."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    near = difflib.get_close_matches(str(wrong)[:100].lower(), by_lower_case, n=1, cutoff=0.55)
    return f" (did you mean {by_lower_case[near[0]]!r}?)" if near else ""
