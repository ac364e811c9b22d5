"""Reading `--vary`, and the recipes that its values give."""

import contextlib
import copy
import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from datapipe.errors import DataError, UsageError
from datapipe.io.paths import PathLike
from datapipe.io.toml import read_toml
from datapipe.jobs.tune.tables import set_key
from datapipe.stream.recipe import Stream
from datapipe.stream.recipe_loading import recipe_options
from datapipe.stream.recipe_paths import folder_of

_RANGE_STEPS = 10  # Games could not tell finer steps apart.
_MOST_VALUES = 1000
_NUMBER = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}")
_SWITCHES = {"true": True, "on": True, "false": False, "off": False}


class VariedKey(NamedTuple):
    key: str
    values: list[Any]
    is_range: bool
    """Whether the values are steps from a lowest to a highest, so that neighbours are alike."""


def _split_at_commas(text: str) -> list[str]:
    """A comma inside brackets or quotes belongs to its value."""
    parts, depth = [""], 0
    for token in re.findall(r""""[^"]*"|'[^']*'|.""", text, re.DOTALL):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        if token == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts]


def _value_of(text: str) -> Any:
    """As TOML reads it, but text needs no quotes."""
    with contextlib.suppress(tomllib.TOMLDecodeError):
        return tomllib.loads(f"value = {text}")["value"]
    return float(text) if re.fullmatch(_NUMBER, text) else _SWITCHES.get(text.lower(), text)


class Variations:
    """The starting recipe and the keys to vary. Each of `vary` is "KEY=VALUES", or a key and its values."""

    def __init__(self, recipe: PathLike, vary: Sequence[Any]) -> None:
        self.start = Stream.load(recipe)
        self._table, self._folder = read_toml(recipe, "a recipe"), folder_of(recipe)
        self.keys: list[VariedKey] = []
        for given in vary:
            key, values = given.partition("=")[::2] if isinstance(given, str) else given
            try:
                self.keys.append(self._varied_key(key.strip(), values))
            except (TypeError, ValueError, OverflowError) as error:
                raise UsageError(f"--vary {key}: {error}") from None

    def _varied_key(self, key: str, given: Any) -> VariedKey:
        if key in (earlier.key for earlier in self.keys):
            raise ValueError("it is given twice; list all its values at once")
        if given == "":
            raise ValueError("it needs values, as in KEY=A,B,C or KEY=LOW..HIGH")
        limits = _RANGE.fullmatch(given) if isinstance(given, str) else None
        if limits:
            values = self._steps(key, float(limits[1]), float(limits[2]))
        else:
            values = [_value_of(text) for text in _split_at_commas(given)] if isinstance(given, str) else list(given)
        if not 1 <= len(values) <= _MOST_VALUES:
            raise ValueError(f"it needs from 1 to {_MOST_VALUES} values, not {len(values):,}")
        texts = dict.fromkeys(json.dumps(value, default=_plain, allow_nan=False) for value in values)
        values = [json.loads(text) for text in texts]
        for value in values:
            self.recipe_with({key: value})
        return VariedKey(key, values, bool(limits))

    def _steps(self, key: str, low: float, high: float) -> list[Any]:
        """They are whole numbers if the recipe takes no others for this key."""
        if not low < high:
            raise ValueError("a range goes from a lower number to a higher one")
        steps = [float(f"{step:.12g}") for step in np.linspace(low, high, _RANGE_STEPS + 1).round(12)]
        try:
            self.recipe_with({key: steps[1]})
        except (TypeError, DataError):
            if low.is_integer() and high.is_integer():
                return [round(step) for step in steps]
            raise
        return steps

    def changes(self, choice: Sequence[int]) -> dict[str, Any]:
        """A choice has the place of one value for each key. The empty choice stands for the starting recipe."""
        return {varied.key: varied.values[place] for varied, place in zip(self.keys, choice, strict=False)}

    def recipe_with(self, changes: Mapping[str, Any]) -> Stream:
        """A key of a match has no effect where the changes turn that match off."""
        table = copy.deepcopy(self._table)
        turned_off = tuple(f"{key}." for key, value in changes.items() if key.endswith("match") and value == "none")
        for key in sorted(changes, key=lambda key: key.count(".")):  # A whole table comes before the keys inside it.
            if not key.startswith(turned_off):
                set_key(table, key, copy.deepcopy(changes[key]))
        return Stream(**recipe_options(table, self._folder))


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"a value must be one that a recipe file can hold, not {value!r}")
