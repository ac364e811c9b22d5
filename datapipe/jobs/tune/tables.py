"""Setting one key of a recipe's table by its path, such as `sources.2.weight`."""

import dataclasses
from typing import Any

from datapipe.rules.skip import PRESETS, as_skip
from datapipe.sampling.targets import PIECE_COUNT_TARGETS

_SPLINE_TARGETS = ("default", "heavy")
_PIECES_BETWEEN_KNOTS = 8


def _skip_table(text: str) -> dict[str, Any]:
    if text in PRESETS:
        return {"preset": text}
    rules = {name: False if value is None else value for name, value in dataclasses.asdict(as_skip(text)).items()}
    return {"preset": "none"} | rules | {"rules": {}}


def _long_form(name: str, value: Any, inner: str) -> Any:
    """The table or list that a missing or short value stands for, so that its part `inner` can be set."""
    if name == "sources" and value is not None:
        sources = value if isinstance(value, list) else [value]
        return [{"path": source} if isinstance(source, str) else source for source in sources]
    if name == "skip" and isinstance(value, str):
        return _skip_table(value)
    if name == "match" and isinstance(value, str):
        return {} if value == "none" else {"target": value}
    if name == "target" and inner == "spline" and value in (None, *_SPLINE_TARGETS):
        return {"spline": PIECE_COUNT_TARGETS[value or "default"][::_PIECES_BETWEEN_KNOTS].tolist()}
    return {} if value is None and not inner.isdecimal() else value


def _place(container: Any, part: str, path: list[str]) -> Any:
    """The index or key that `part` stands for in what lies at `path`."""
    name = ".".join(path)
    if isinstance(container, list):
        if not part.isdecimal() or not 1 <= int(part) <= len(container):
            raise ValueError(f"{name} is a list, whose items are counted from 1 to {len(container)}; not {part!r}")
        return int(part) - 1
    if not isinstance(container, dict):
        raise ValueError(f"the recipe has no table or list {name} in which to set {part!r}")
    return "paths" if part == "sources" and "paths" in container else part


def set_key(table: dict[str, Any], key: str, value: Any) -> None:
    """Lists count from 1. When a source gets a weight, the sources that have none get 1."""
    parts = key.split(".")
    container: Any = table
    for depth, part in enumerate(parts[:-1]):
        place = _place(container, part, parts[:depth])
        present = container[place] if isinstance(container, list) else container.get(place)
        container[place] = _long_form(part, present, parts[depth + 1])
        container = container[place]
        if part == "sources" and parts[-1] == "weight":
            for source in container or ():
                source.setdefault("weight", 1)
    container[_place(container, parts[-1], parts[:-1])] = value
