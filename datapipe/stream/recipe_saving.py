"""Writing a recipe file: the reverse of `recipe_loading`. Options at their defaults are left out."""

import os
from typing import Any

from datapipe.analysis.model import Model
from datapipe.atomic import whole_file
from datapipe.features.king_buckets import KingBuckets
from datapipe.features.own import FeatureSet
from datapipe.files.guard import Guard
from datapipe.io.paths import PathLike
from datapipe.rules.own import identity
from datapipe.rules.skip import PRESETS, Skip, as_skip
from datapipe.sampling.targets import TARGET_NAMES
from datapipe.stream.match import Match, as_match, key_of
from datapipe.stream.options import StreamOptions, sources_of, stage_streams
from datapipe.stream.recipe_loading import VERSION, option_fields
from datapipe.stream.recipe_paths import as_toml, folder_of, to_recipe


def _changes(options: Any, start: Any = None) -> dict[str, Any]:
    """The fields that differ from those of `start`, or else from their defaults."""
    return {
        name: getattr(options, name)
        for name, field in option_fields(options).items()
        if getattr(options, name) != (field.default if start is None else getattr(start, name))
    }


def _refusal(what: str, function: Any) -> ValueError:
    return ValueError(
        f"a recipe file holds no code, so it cannot hold the function {identity(function)} of {what}; "
        "use where= if it can say the same, or pickle the stream"
    )


class _Writer:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self.models: dict[str, Any] = {}  # By the path that the recipe gives them.

    def _model(self, what: str, model: Any) -> dict[str, str]:
        if not isinstance(model, Model):
            raise _refusal(what, model)
        name = f"{model.identity}.json"
        self.models[os.path.join(self._folder, name)] = model
        return {"model": name}

    def _sources(self, stream: StreamOptions) -> list[dict[str, Any]]:
        sources, weights = sources_of(stream)
        return [
            {"path": as_toml(to_recipe(os.fspath(source.path), self._folder))}
            | {name: value for name, value in _changes(source).items() if name != "path"}
            | ({"weight": weights[number]} if weights else {})
            for number, source in enumerate(sources)
        ]

    def _skip(self, skip: Skip) -> Any:
        """The nearest preset, and what differs from it."""
        preset = min(PRESETS, key=lambda name: len(_changes(skip, Skip(name))))
        table = {name: False if value is None else value for name, value in _changes(skip, Skip(preset)).items()}
        if skip.rules:
            table["rules"] = {name: self._model(f"the rule {name!r}", rule) for name, rule in dict(skip.rules).items()}
        return {"preset": preset, **table} if table else preset

    def _match(self, match: Match | None, start: Match | None = None) -> Any:
        if match is None:
            return "none"
        if callable(match.target):
            raise _refusal("the match's target", match.target)
        if match.target in TARGET_NAMES and _changes(match).keys() <= {"target"}:
            return match.target
        table = _changes(match, start) | {"target": match.target}
        if "key" in table:
            parts = key_of(match).parts
            named = [part if isinstance(part, str) else self._model("the match's key", part) for part in parts]
            table["key"] = named if len(named) > 1 else named[0]
        return table

    def _features(self, features: Any) -> Any:
        if isinstance(features, tuple):
            return [self._features(part) for part in features]
        if isinstance(features, FeatureSet):
            raise _refusal("the features", features.function)
        if isinstance(features, KingBuckets):
            return {"king_buckets": features.layout} | ({} if features.mirrored else {"mirrored": False})
        return "none" if features is None else features

    def _stages(self, stream: StreamOptions) -> list[dict[str, Any]]:
        tables = []
        for stage, (rows, changed) in zip(stream.stages, stage_streams(stream), strict=True):
            table: dict[str, Any] = {} if rows is None else {"rows": rows}
            if "where" in stage:
                table["where"] = changed.where or ""
            if "paths" in stage:
                table["sources"] = self._sources(changed)
            if "skip" in stage:
                table["skip"] = self._skip(as_skip(changed.skip))
            if "match" in stage:
                table["match"] = self._match(as_match(changed.match), as_match(stream.match))
            tables.append(table)
        return tables

    def recipe(self, stream: StreamOptions) -> dict[str, Any]:
        table = {"version": VERSION, "batch_size": stream.batch_size, **_changes(stream)}
        del table["paths"]
        table.pop("format", None)  # The sources that it applies to carry it.
        table["features"] = self._features(stream.features)
        table["sources"] = self._sources(stream)
        table["skip"] = self._skip(as_skip(stream.skip))
        table["match"] = self._match(as_match(stream.match))
        if table.pop("stages", None):
            table["stages"] = self._stages(stream)
        return table


def write_recipe(stream: StreamOptions, path: PathLike) -> None:
    """Fitted models are saved beside the recipe, under names made from their contents."""
    import tomlkit  # Here, so that a stream's start does not wait for it.

    sources = [source for _, stage in stage_streams(stream) for source in sources_of(stage)[0]]
    Guard(sources, force=True, clash=ValueError).check(os.fspath(path))
    writer = _Writer(folder_of(path))
    text = tomlkit.dumps(writer.recipe(stream)).encode()
    with whole_file(path) as file:
        for model_path, model in writer.models.items():
            model.save(model_path)
        file.write(text)
