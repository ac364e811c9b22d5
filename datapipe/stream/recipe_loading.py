"""Reading a recipe file. Its keys are the fields of the options' dataclasses, which check their own values."""

import contextlib
import dataclasses
import difflib
import os
from collections.abc import Collection, Iterator
from typing import Any

from datapipe import analysis, checks
from datapipe.analysis.model import read_model
from datapipe.errors import DataError
from datapipe.features.king_buckets import KingBuckets
from datapipe.files.read import read
from datapipe.files.source import Source
from datapipe.io.paths import PathLike
from datapipe.io.toml import read_toml
from datapipe.io.urls import without_tokens
from datapipe.rules.skip import Skip, as_skip
from datapipe.sampling.targets import spline_target
from datapipe.stream.match import Match, as_match
from datapipe.stream.options import STAGE_OPTIONS, StreamOptions, with_weights
from datapipe.stream.recipe_paths import folder_of, from_recipe, unescaped

VERSION = 1

_KINDS = {bool: "true or false", str: "a string", list: "a list", dict: "a table"}
_PLAIN_TYPES: dict[Any, type] = {bool: bool, str: str, str | None: str}


@contextlib.contextmanager
def errors_in(place: PathLike) -> Iterator[None]:
    """Say in which file, or in which part of it, an option was refused."""
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        raise DataError(without_tokens(f"{os.fspath(place)}: {error}")) from None


def option_fields(options: Any) -> dict[str, dataclasses.Field[Any]]:
    """What a dataclass of options takes, by name."""
    return {field.name: field for field in dataclasses.fields(options) if field.init}


def _expect(name: str, value: Any, *kinds: type) -> Any:
    if not isinstance(value, kinds):
        raise TypeError(
            f"{name} must be {' or '.join(_KINDS[kind] for kind in kinds)}, not {without_tokens(repr(value)):.80}"
        )
    return value


def _check_keys(table: dict[str, Any], known: Collection[str]) -> None:
    for key in table:
        if key not in known:
            nearest = difflib.get_close_matches(key[:100].lower(), known, n=1, cutoff=0)[0]
            hint = ""
            if key in ("version", *option_fields(StreamOptions)):
                hint = f". An option of the whole stream, as {key} is, goes above the file's first table"
            raise ValueError(f"unknown key {key!r}; the nearest is {nearest!r}, of {', '.join(known)}{hint}")


def _checked(table: dict[str, Any], options: type, *others: str) -> dict[str, Any]:
    """A copy of a table whose keys are fields of `options`, or one of the others."""
    fields = option_fields(options)
    _check_keys(table, [*fields, *others])
    for key in table.keys() & fields.keys():
        if kind := _PLAIN_TYPES.get(fields[key].type):
            _expect(key, table[key], kind)
    return dict(table)


def _named_file(table: dict[str, Any], key: str, folder: str) -> str:
    """The path in `{ key = "path" }`."""
    _check_keys(table, [key])
    return os.path.expanduser(from_recipe(_expect(key, table.get(key), str), folder))


def _model(name: str, table: Any, folder: str, *, rule: bool) -> Any:
    if not isinstance(table, dict):
        raise TypeError(
            f'{name} must name a fitted model, as in {{ model = "audit.json" }}, not {without_tokens(repr(table)):.80}'
        )
    path = _named_file(table, "model", folder)
    model: Any = read_model(path, [analysis.AuditModel, analysis.ClusterModel, analysis.SurvivalModel])
    if hasattr(model, "bins") == rule:
        raise ValueError(f"the {model.kind} model in {path} cannot be {'a skip rule' if rule else 'a key'}")
    return model


def _source(given: Any, folder: str, format: str | None) -> tuple[Source, float | None]:
    table = {"path": given} if isinstance(_expect("a source", given, dict, str), str) else given
    options: dict[str, Any] = {"format": format} | _checked(table, Source, "weight")
    if isinstance(options.get("path"), dict):
        _check_keys(options["path"], ["escaped"])
        options["path"] = unescaped(_expect("escaped", options["path"].get("escaped"), str))
    if not _expect("path", options.get("path", ""), str):
        raise ValueError("it needs a path")
    weight = checks.number("weight", options.pop("weight"), 0) if "weight" in options else None
    return Source(from_recipe(options.pop("path"), folder), **options), weight


def _sources(given: Any, folder: str, format: str | None) -> Any:
    sources, weights = [], []
    for number, one in enumerate(given if isinstance(given, list) else [given], 1):
        with errors_in(f"source {number}"):
            source, weight = _source(one, folder, format)
        sources.append(source)
        weights.append(weight)
    if all(weight is None for weight in weights):
        return sources
    if None in weights:
        raise ValueError(f"source {weights.index(None) + 1} has no weight; give every source a weight, or none")
    return with_weights(sources, weights)


def _skip(given: Any, folder: str, start: Any) -> Skip:
    if isinstance(_expect("skip", given, str, dict), str):
        return as_skip(given)
    with errors_in("[skip]"):
        changes = _checked(given, Skip, "preset", "viriformat")
        if "viriformat" in changes:
            if "preset" in changes:
                raise ValueError("preset and viriformat each say which rules to start from; give one of them")
            start = Skip.from_viriformat(_named_file({"viriformat": changes.pop("viriformat")}, "viriformat", folder))
        if "rules" in changes:
            named = _expect("rules", changes["rules"], dict)
            changes["rules"] = {name: _model(name, table, folder, rule=True) for name, table in named.items()}
        return Skip(**changes) if "preset" in changes else dataclasses.replace(as_skip(start), **changes)


def _target(table: dict[str, Any], folder: str) -> Any:
    _check_keys(table, ["file", "spline"])
    if len(table) != 1:
        raise ValueError("a target's table needs either a file or a spline")
    if "file" in table:
        return read(_named_file(table, "file", folder))
    if len(_expect("spline", table["spline"], list)) != 5:
        raise ValueError("a spline has five numbers: its weights at 0, 8, 16, 24 and 32 pieces")
    return spline_target([checks.number("a spline's weight", weight, -1e6, 1e6) for weight in table["spline"]])


def _match(given: Any, folder: str, start: Any) -> Match | None:
    if isinstance(_expect("match", given, str, dict), str):
        return as_match(given)
    with errors_in("[match]"):
        changes = _checked(given, Match)
        if "key" in changes:
            key = _expect("key", changes["key"], str, dict, list)
            changes["key"] = [
                part if isinstance(part, str) else _model("key", part, folder, rule=False)
                for part in (key if isinstance(key, list) else [key])
            ]
        if isinstance(_expect("target", changes.get("target", ""), str, list, dict), dict):
            changes["target"] = _target(changes["target"], folder)
        return dataclasses.replace(as_match(start) or Match(), **changes)


def _features(given: Any) -> Any:
    if isinstance(_expect("features", given, str, dict, list), list):
        return [_features(_expect("each of the features", part, str, dict)) for part in given]
    if isinstance(given, str):
        return None if given == "none" else given
    with errors_in("[features]"):
        _check_keys(given, ["king_buckets", "mirrored"])
        return KingBuckets(_expect("king_buckets", given.get("king_buckets"), list), mirrored=given.get("mirrored"))


def _options(table: dict[str, Any], folder: str, above: dict[str, Any]) -> dict[str, Any]:
    """The arguments that a table stands for. A stage's `[skip]` and `[match]` start from those of the recipe above."""
    options = dict(table)
    if "sources" in options:
        if "paths" in options:
            raise ValueError("sources and paths mean the same; give one of them")
        options["paths"] = options.pop("sources")
    if "paths" in options:
        options["paths"] = _sources(options["paths"], folder, (above | options).get("format"))
    if "skip" in options:
        options["skip"] = _skip(options["skip"], folder, above.get("skip", "default"))
    if "match" in options:
        options["match"] = _match(options["match"], folder, above.get("match", "default"))
    if "features" in options:
        options["features"] = _features(options["features"])
    return options


def _stages(given: Any, folder: str, above: dict[str, Any]) -> list[dict[str, Any]]:
    if not isinstance(given, list):
        raise TypeError("stages must be a list of tables: begin each with [[stages]]")
    stages = []
    for number, table in enumerate(given, 1):
        with errors_in(f"stage {number}"):
            _check_keys(_expect("a stage", table, dict), ["rows", "sources", "weights", *STAGE_OPTIONS])
            stages.append(_options(table, folder, above))
    return stages


def recipe_options(table: dict[str, Any], folder: str, defaults: dict[str, Any] | None = None) -> dict[str, Any]:
    """The arguments for `Stream` that a recipe's table gives. They lack `paths` if it names no sources.

    Where the recipe has no `[skip]` or `[match]` above its stages, a stage's changes start from those in `defaults`.
    """
    if checks.whole_number("version", table.get("version", VERSION), 1) > VERSION:
        raise ValueError(f"the recipe has version {table['version']}, and this datapipe reads only {VERSION}")
    table = _checked(table, StreamOptions, "version", "sources")
    table.pop("version", None)
    options = _options(table, folder, {})
    options["stages"] = stages = _stages(options.get("stages", []), folder, (defaults or {}) | options)
    if "paths" not in options and stages and all("paths" in stage for stage in stages):
        options["paths"] = stages[0]["paths"]
    return options


def read_recipe(path: PathLike, defaults: dict[str, Any] | None = None) -> dict[str, Any]:
    """The `recipe_options` of a file."""
    with errors_in(path):
        return recipe_options(read_toml(path, "a recipe"), folder_of(path), defaults)


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _strings(item)
    elif isinstance(value, str) and value not in ("", "-"):
        yield value


def files_named(path: PathLike) -> list[str]:
    """Every string in the recipe, taken as a path. So its sources, models and targets are all among these."""
    with errors_in(path):
        return (
            [from_recipe(text, folder_of(path)) for text in _strings(read_toml(path, "a recipe"))]
            if os.path.isfile(path)
            else []
        )
